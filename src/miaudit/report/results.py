"""Loading the results as a data frame, and writing `metrics.csv`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from miaudit.attacks.registry import ATTACKS
from miaudit.config.displays import other_metrics, utility_metrics
from miaudit.errors import AuditError, unknown
from miaudit.evaluation.roc import Roc
from miaudit.evaluation.stage import load_metrics, load_outcome
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import write_text

FIRST_COLUMNS = [
    *("study", "dataset", "model", "seed", "attack", "auc", "balanced_accuracy"),
    *("tpr_at_fpr_0.01", "tpr_at_fpr_0.001", "models_trained", "target_queries"),
]
# Prefixes of the columns that only some studies have.
OPTIONAL_COLUMNS = (
    *("noise_multiplier", "epsilon", "threshold_tpr", "threshold_fpr"),
    *("query_budget", "fidelity", "surrogate_accuracy", "auxiliary", "perturbation"),
)
# Left out of metrics.csv, so that the same seed gives the same file.
PARTICULAR_TO_THE_RUN = ["seconds", "training_seconds", "evaluation"]


def load_results(store: Store, spec: ReportSpec) -> pd.DataFrame:
    """Return a row for each study, seed and attack, unless the attack stepped aside."""
    frame = pd.DataFrame(
        result.columns | metrics | {"evaluation": result.evaluation}
        for result in spec.results
        if (metrics := load_metrics(store, result.evaluation))
    )
    if frame.empty:
        raise AuditError("No attack applies. The logs of the attack jobs say why.")
    if "epsilon" in frame:
        frame["epsilon"] = frame["epsilon"].astype(float)
    if "query_budget" in frame:
        frame["query_budget"] = frame["query_budget"].astype("Int64")
    return frame[[*FIRST_COLUMNS, *frame.columns.drop(FIRST_COLUMNS)]]


def load_curves(store: Store, results: pd.DataFrame) -> list[Roc]:
    """Return each result's ROC curve."""
    return [Roc.of(*load_outcome(store, key)) for key in results["evaluation"]]


def in_table_order(results: pd.DataFrame) -> pd.DataFrame:
    """Sort studies as the config lists them, and attacks as the papers do."""
    ranks = {"study": list(results["study"].unique()), "attack": list(ATTACKS)}
    return results.sort_values(
        ["study", "attack"], key=lambda column: column.map(ranks[column.name].index), kind="stable"
    )


def with_columns(results: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Add the missing optional columns as NaN, and raise an error for any other missing one."""
    absent = [name for name in names if name not in results]
    for name in absent:
        if not name.startswith((*OPTIONAL_COLUMNS, *utility_metrics(), *other_metrics())):
            raise AuditError(f"A table or figure has an {unknown('column', name, results)}")
    return results.assign(**dict.fromkeys(absent, float("nan")))


def measured_utilities(results: pd.DataFrame) -> list[str]:
    """Return the utility columns that these results have a value in."""
    return [name for name in utility_metrics() if name in results and results[name].notna().any()]


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    write_text(path, frame.to_csv(index=False, float_format="%.10g", lineterminator="\n"))


def write_metrics(store: Store, spec: ReportSpec, path: Path) -> None:
    write_csv(path, load_results(store, spec).drop(columns=PARTICULAR_TO_THE_RUN))
