"""An audit's rows of `metrics.csv`."""

import numpy as np
import pandas as pd

from miaudit.auditing.attacking import Outcome
from miaudit.auditing.case import Case
from miaudit.auditing.evidence import is_right
from miaudit.auditing.staging import needs_of
from miaudit.evaluation.metrics import measure
from miaudit.report.results import FIRST

FPRS = (0.01, 0.001)


def metrics_of(case: Case, outcomes: dict[str, Outcome], headline: str, seed: int) -> pd.DataFrame:
    member, rows = case.truth.member, []
    right = is_right(case.evidence.target["logits"])
    for name, outcome in outcomes.items():
        # With no model to rehearse on, the attacker names the declared share of the candidates.
        guide = outcome.threshold
        if guide is None:
            guide = float(np.quantile(outcome.scores, 1 - case.evidence.share))
        rows.append(
            {"study": "audit", "dataset": "own", "model": case.model.strip("<>"), "seed": seed}
            | {"attack": name, "headline": name == headline, "online": outcome.online}
            | {"access": "labels" if case.evidence.labels_only else needs_of(name).access}
            | {"models_trained": outcome.models, "target_queries": outcome.queries}
            | measure(member, outcome.scores, guide, FPRS)
            | {"train_accuracy": right[member].mean(), "test_accuracy": right[~member].mean()}
        )
    frame = pd.DataFrame(rows)
    return frame[[*FIRST, *frame.columns.drop(FIRST)]]
