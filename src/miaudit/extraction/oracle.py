"""The label oracle: the only way from a label-only attack to its target."""

import math
from collections.abc import Callable

import numpy as np

from miaudit.arrays import Floats, Ints
from miaudit.errors import AuditError
from miaudit.extraction.domain import Domain
from miaudit.extraction.log import QueryLog

QUERIES_AT_ONCE = 4_096  # the most that an interruption can lose


class LabelOracle:
    """Returns the target's labels, and refuses queries past the budget or outside `domain`.

    Without a domain the target takes any numbers. With a log, earlier runs' queries count too.
    """

    def __init__(
        self,
        target: Callable[[Floats], Ints],
        domain: Domain | None,
        budget: float = math.inf,
        log: QueryLog | None = None,
    ) -> None:
        self._target, self._domain, self._budget, self._log = target, domain, budget, log
        self.queries = log.count if log else 0

    def __call__(self, records: Floats) -> Ints:
        if self.queries + len(records) > self._budget:
            raise AuditError(
                f"{len(records):,} more queries would pass the budget of {self._budget:,}, "
                f"of which {self.queries:,} are spent."
            )
        if self._domain and not self._domain.holds(records):
            raise AuditError("A query has values that the target does not accept.")
        labels: list[Ints] = [np.empty(0, np.int64)]
        for start in range(0, len(records), QUERIES_AT_ONCE):
            part = records[start : start + QUERIES_AT_ONCE]
            self.queries += len(part)
            labels.append(self._target(part))
            if self._log:
                self._log.append(part, labels[-1])
        return np.concatenate(labels)
