"""The layouts of the LoMime paper's tables."""

import numpy as np
import pandas as pd

from miaudit.config.displays import TableSettings
from miaudit.errors import AuditError
from miaudit.evaluation.stage import load_predictions
from miaudit.report.formatting import attack_title, column_title, format_metric, study_titles
from miaudit.report.over_seeds import format_cell, rows_of, summarise
from miaudit.report.rapid_tables import Table
from miaudit.report.results import with_columns
from miaudit.report.text_table import TextTable
from miaudit.store.entries import Store

HEADINGS = {
    "model_accuracy": "Test accuracy",
    "balanced_accuracy": "Attack accuracy",
    "best_balanced_accuracy": "At the best threshold",
    "fidelity_to_undefended": "Fidelity to the undefended",
    "training_size": "Training records",
    "auxiliary": "Auxiliary records",
}


def datasets(_store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out a row for each data set and target."""
    metrics = [
        *("records", "features", "classes", "training_size"),
        *("auxiliary", "perturbation", "test_accuracy"),
    ]
    extraction_first = pd.concat([results[results["attack"] == "lomime"], results])
    summary = summarise(extraction_first.drop_duplicates(["study", "seed"]), metrics, name, False)
    distinct = summary.drop_duplicates(["dataset", "model", *(f"{each}_mean" for each in metrics)])
    rows = [
        [row["dataset"], *(format_cell(row, each) for each in metrics)] for row in rows_of(distinct)
    ]
    return summary, TextTable("", [("Data set",), *((_heading(each),) for each in metrics)], rows)


def extraction(_store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out a row for each target, attack and query budget."""
    results = _with_attacked_model(results)
    queries_per_candidate = results["target_queries"] / results["candidates"]
    direct = queries_per_candidate.where(results["attack"] == "boundary")
    direct = direct.groupby([results["study"], results["seed"]]).transform("max")
    break_even = np.ceil(results["target_queries"] / direct).where(results["fidelity"].notna())
    shown = [
        *("fidelity", "model_accuracy", "balanced_accuracy", "best_balanced_accuracy"),
        *("auc", "tpr_at_fpr_0.01", "break_even"),
    ]
    metrics = [*shown, "tpr_at_fpr_0.001", "candidates"]
    summary = summarise(results.assign(break_even=break_even), metrics, name)
    titles = study_titles(results)
    rows = [
        [
            *(
                titles[row["study"]],
                _detailed_title(row),
                row["assumes"],
                format_cell(row, "candidates"),
            ),
            format_metric("target_queries", row["target_queries"]),
            *(format_cell(row, metric) for metric in shown),
        ]
        for row in rows_of(summary)
    ]
    first = ("Target", "Attack", "Assumes", "Candidates", "Target queries")
    header = [(heading,) for heading in (*first, *map(_heading, shown))]
    remark = "Test accuracy is the surrogate's where there is one, and otherwise the target's."
    return summary, TextTable("", header, rows, (remark,), label_columns=3)


def defenses(store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out a row for each defense, at its largest budget. The first study is undefended."""
    results = _with_attacked_model(results).drop_duplicates(
        ["study", "seed", "attack"], keep="last"
    )
    baseline = results[results["study"] == results["study"].iloc[0]].groupby("seed").first()
    pairs = results.groupby(["study", "seed"])["attack"].agg(frozenset)
    alike = results.groupby("seed")[["dataset", "training_size"]].nunique().max(axis=None) == 1
    if not alike or set(pairs) != {frozenset({"boundary", "lomime"})}:
        raise AuditError(f"{name} needs boundary and lomime in each study, all on one split.")

    def fidelity_to_undefended(row: pd.Series) -> float:
        undefended = load_predictions(store, baseline.loc[row["seed"], "evaluation"], "target")
        is_surrogate = row["attack"] == "lomime"
        own = load_predictions(store, row["evaluation"], "surrogate" if is_surrogate else "target")
        return float((own == undefended).mean())

    on_surrogate = [
        "fidelity_to_undefended",
        "fidelity",
        "model_accuracy",
        "balanced_accuracy",
        "auc",
    ]
    on_target = [metric for metric in on_surrogate if metric != "fidelity"]
    results = results.assign(fidelity_to_undefended=results.apply(fidelity_to_undefended, axis=1))
    summary = summarise(results, [*on_surrogate, "best_balanced_accuracy"], name)
    direct, extracted = (
        rows_of(summary[summary["attack"] == each]) for each in ("boundary", "lomime")
    )
    rows = [
        [
            target["defense"],
            *(format_cell(target, metric) for metric in on_target),
            *(format_cell(surrogate, metric) for metric in on_surrogate),
        ]
        for target, surrogate in zip(direct, extracted, strict=True)
    ]
    header = [
        ("", "Defense"),
        *(("Target", _heading(metric)) for metric in on_target),
        *(("Surrogate", _heading(metric)) for metric in on_surrogate),
    ]
    remark = f"Target: {_detailed_title(direct[0])}. Surrogate: {_detailed_title(extracted[0])}."
    return summary, TextTable("", header, rows, (remark,))


def _with_attacked_model(results: pd.DataFrame) -> pd.DataFrame:
    """Add the number of candidates, and the accuracy of the surrogate, or else of the target."""
    results = with_columns(results, ["fidelity", "surrogate_accuracy"])
    return results.assign(
        model_accuracy=results["surrogate_accuracy"].fillna(results["test_accuracy"]),
        candidates=results["members"] + results["nonmembers"],
    )


def _detailed_title(row: pd.Series) -> str:
    details = [row.get(name) for name in ("selection", "distance")]
    known = ", ".join(detail for detail in details if isinstance(detail, str))
    return f"{attack_title(row)} ({known})" if known else attack_title(row)


def _heading(metric: str) -> str:
    return HEADINGS.get(metric) or column_title(metric)
