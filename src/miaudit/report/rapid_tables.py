"""The layouts of the RAPID paper's tables."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from miaudit.attacks.registry import ATTACKS
from miaudit.config.displays import TableSettings
from miaudit.errors import AuditError
from miaudit.report.formatting import attack_title, column_title, format_metric, study_titles
from miaudit.report.over_seeds import format_cell, rows_of, summarise
from miaudit.report.results import measured_utilities
from miaudit.report.text_table import TextTable
from miaudit.store.entries import Store

Table = tuple[pd.DataFrame, TextTable]
Position = Callable[[pd.Series, str], tuple[str, tuple[str, ...]]]
"""Maps a summarised row and a metric to the row label and the column headings of their cell."""

ALWAYS_IN_CSV = ("auc", "balanced_accuracy", "tpr_at_fpr_0.01", "tpr_at_fpr_0.001")


def _pivot(cells: list[tuple[pd.Series, str]], position: Position, corner: str) -> TextTable:
    """Put each cell at its position. `corner` is the heading of the row labels."""
    texts = {position(row, metric): format_cell(row, metric) for row, metric in cells}
    if len(texts) < len(cells):
        raise AuditError("Two studies fall in the same cell of this layout. Try `layout: studies`.")
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*texts, strict=True))
    blanks = [""] * (len(columns[0]) - 1)
    lines = [[row, *(texts.get((row, column), "–") for column in columns)] for row in rows]
    return TextTable("", [(*blanks, corner), *columns], lines)


def attacks(_store: Store, results: pd.DataFrame, name: str, settings: TableSettings) -> Table:
    """Lay out a row for each attack, and a column for each metric and study."""
    metrics = settings.metrics
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS_IN_CSV])), name)
    titles = study_titles(results)
    rows = rows_of(summary)
    table = _pivot(
        [(row, metric) for metric in metrics for row in rows],
        lambda row, metric: (attack_title(row), (column_title(metric), titles[row["study"]])),
        "Attack",
    )
    rank = {attack_title(row): list(ATTACKS).index(row["attack"]) for row in rows}
    assumes = {attack_title(row): row["assumes"] for row in rows}
    lines = [
        [title, assumes[title], *cells]
        for title, *cells in sorted(table.rows, key=lambda line: rank[line[0]])
    ]
    header = [table.header[0], ("", "Assumes"), *table.header[1:]]
    return summary, TextTable("", header, lines, label_columns=2)


def studies(_store: Store, results: pd.DataFrame, name: str, settings: TableSettings) -> Table:
    """Lay out a row for each study and attack, and a column for each metric."""
    metrics = settings.metrics
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS_IN_CSV])), name)
    rows = [
        [row["study"], attack_title(row), *(format_cell(row, metric) for metric in metrics)]
        for row in rows_of(summary)
    ]
    header = [(title,) for title in ("Study", "Attack", *map(column_title, metrics))]
    return summary, TextTable("", header, rows, label_columns=2)


def accuracy(_store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out each target's utility, with a row for each model and columns for each data set."""
    metrics = measured_utilities(results)
    summary = summarise(results, metrics, name, by_attack=False)
    alike = summary.duplicated(["dataset", "model"], keep=False)
    labels = summary["model"].where(~alike, summary["model"] + " (" + summary["study"] + ")")
    return summary, _pivot(
        [
            (row, metric)
            for row in rows_of(summary)
            for metric in metrics
            if pd.notna(row[f"{metric}_mean"])
        ],
        lambda row, metric: (labels[row.name], (row["dataset"], column_title(metric))),
        "Model",
    )


def time(_store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out the hours that each attack took, with a column for each attack."""
    # The paper charges an online attack for half its references again for every record.
    candidates = results["members"] + results["nonmembers"]
    fresh = results["seconds"] + (candidates - 1) * results["training_seconds"] / 2
    results = results.assign(
        hours=results["seconds"] / 3600,
        hours_with_fresh_models=fresh.where(results["online"]) / 3600,
    )
    metrics = ["hours", "hours_with_fresh_models"] if results["online"].any() else ["hours"]
    summary = summarise(results, metrics, name)
    titles = study_titles(results)
    table = _pivot(
        [(row, metric) for metric in metrics for row in rows_of(summary)],
        lambda row, metric: (
            f"{column_title(metric)}: {titles[row['study']]}",
            (attack_title(row),),
        ),
        "Time",
    )
    remark = (
        "Each attack is charged for all the training, querying and fitting that its scores need, "
        "cached or not, and not for the target's training."
    )
    return summary, replace(table, remarks=(remark,))


def signals(_store: Store, results: pd.DataFrame, name: str, settings: TableSettings) -> Table:
    """Lay out a row for each kind of reference, and columns by signal, metric and attack."""
    metrics = settings.metrics
    if "signal" not in results or results["signal"].isna().any():
        raise AuditError(f"{name} compares signals, so its attacks can only be watson and rapid.")
    summary = summarise(results, metrics, name)
    rows = rows_of(summary)
    return summary, _pivot(
        [
            (row, metric)
            for signal in summary["signal"].unique()
            for metric in metrics
            for row in rows
            if row["signal"] == signal
        ],
        lambda row, metric: (
            row["reference_source"].capitalize(),
            (column_title(row["signal"]), column_title(metric), attack_title(row)),
        ),
        "References",
    )


def splits(_store: Store, results: pd.DataFrame, name: str, _settings: TableSettings) -> Table:
    """Lay out the sizes of each data set's pools."""
    summary = summarise(
        results, ["members", "nonmembers", "attacker_size", "duplicates"], name, by_attack=False
    )
    halves = [
        (pool, half) for pool in ("Target", "Shadow", "Reference") for half in ("Train", "Test")
    ]
    rows = [
        [
            row["dataset"],
            format_cell(row, "members"),
            format_metric("members", row["nonmembers_mean"]),
            *[format_metric("members", row["attacker_size_mean"])] * 4,
            format_cell(row, "duplicates"),
        ]
        for row in rows_of(summary.drop_duplicates(["dataset", "members_mean"]))
    ]
    return summary, TextTable("", [("", "Data set"), *halves, ("", "Duplicates found")], rows)
