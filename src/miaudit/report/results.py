"""The results as a frame, and `metrics.csv`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from miaudit.config.displays import utility_metrics
from miaudit.errors import AuditError, unknown
from miaudit.evaluation.stage import load_metrics
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import write_text

FIRST = [
    *("study", "dataset", "model", "seed", "attack", "auc", "balanced_accuracy"),
    *("tpr_at_fpr_0.01", "tpr_at_fpr_0.001", "models_trained", "target_queries"),
]
OPTIONAL = (
    *("noise_multiplier", "epsilon", "threshold_tpr", "threshold_fpr"),
    *("query_budget", "fidelity", "surrogate_accuracy", "auxiliary", "perturbation"),
)
# Left out of metrics.csv, so that the same seed gives the same file.
PARTICULAR_TO_THE_RUN = ["seconds", "training_seconds", "evaluation"]


def load_results(store: Store, spec: ReportSpec) -> pd.DataFrame:
    """A row for each study, seed and attack."""
    frame = pd.DataFrame(
        result.columns | load_metrics(store, result.evaluation) | {"evaluation": result.evaluation}
        for result in spec.results
    )
    if "epsilon" in frame:
        frame["epsilon"] = frame["epsilon"].astype(float)
    if "query_budget" in frame:
        frame["query_budget"] = frame["query_budget"].astype("Int64")
    return frame[[*FIRST, *(name for name in frame if name not in FIRST)]]


def with_columns(results: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Columns that only some studies have are added empty. Any other has to be there."""
    absent = [name for name in names if name not in results]
    for name in absent:
        if not name.startswith((*OPTIONAL, *utility_metrics())):
            raise AuditError(f"A table or figure has an {unknown('column', name, results)}")
    return results.assign(**dict.fromkeys(absent, float("nan")))


def measured_utilities(results: pd.DataFrame) -> list[str]:
    """Return the utility columns that these results have a value in."""
    return [name for name in utility_metrics() if name in results and results[name].notna().any()]


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    write_text(path, frame.to_csv(index=False, float_format="%.10g", lineterminator="\n"))


def write_metrics(store: Store, spec: ReportSpec, path: Path) -> None:
    write_csv(path, load_results(store, spec).drop(columns=PARTICULAR_TO_THE_RUN))
