"""Survival models: bare outputs, with an event and a time as labels and Harrell's C as utility."""

from typing import TYPE_CHECKING, Any

import numpy as np

from miaudit.arrays import Array, Floats, Ints
from miaudit.data.events import NOT_SURVIVAL, are_survival_labels, event_and_time, event_column
from miaudit.errors import AuditError
from miaudit.tasks.outputs import BareOutputs

if TYPE_CHECKING:
    from miaudit.records.labels import Labels
    from miaudit.records.records import Records


class Survival(BareOutputs):
    name = "survival"
    utility_name = "concordance"
    utility_title = "concordance index"
    needs_labels = True

    @staticmethod
    def utility(values: Floats, labels: Array) -> Floats:
        """A higher output is a higher risk. Each pair counts for the record that failed first."""
        event, time = event_and_time(labels)
        # A record that is censored at the time of an event has outlived it.
        order = 2 * np.unique(time, return_inverse=True)[1] + ~event
        risk = np.unique(values[:, 0].mean(axis=1), return_inverse=True)[1]
        later = len(order) - np.searchsorted(np.sort(order), order, "right")
        lead = _later_and_lower(order, risk) - _later_and_lower(order, risk.max() - risk)
        return 0.5 + event * lead / (2 * (event * later).mean() or 1)

    @staticmethod
    def constant_utility(labels: Array) -> float:
        return 0.5

    @classmethod
    def read_labels(cls, records: "Records", classes: Array | None) -> "Labels":
        labels = super().read_labels(records, classes)
        has_words = not labels.columns
        if has_words or not are_survival_labels(cls.of_labels(labels)[1]):
            raise AuditError(NOT_SURVIVAL)
        return labels

    def targets(self, labels: Array) -> Any:
        """A table's two columns become scikit-survival's structured array, with the event first."""
        given_as = np.dtype(self._labels.given_as if self._labels else None)
        if not (given_as.names and given_as.hasobject):
            return super().targets(labels)
        event = event_column(labels) or 0
        fields = [(given_as.names[event], bool), (given_as.names[1 - event], float)]
        return np.array(list(zip(*event_and_time(labels), strict=True)), fields)


def _later_and_lower(order: Ints, risk: Ints) -> Ints:
    """Count for each record the others with a higher `order` and a lower `risk`, in n log² n."""
    counts = np.zeros(len(order), int)
    for bit in range(int(order.max()).bit_length()):  # the first in which two orders differ
        is_later = (order >> bit) % 2 == 1
        starts = (order >> (bit + 1)) * len(order)
        later = np.sort((starts + risk)[is_later])
        lower = np.searchsorted(later, starts + risk) - np.searchsorted(later, starts)
        counts += lower * ~is_later
    return counts
