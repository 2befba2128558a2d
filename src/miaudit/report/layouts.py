"""The shapes of RAPID's tables."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from miaudit.attacks.registry import ATTACKS
from miaudit.config.displays import TableSettings
from miaudit.errors import AuditError
from miaudit.report.grid import Grid
from miaudit.report.results import measured_utilities
from miaudit.report.summary import cell, summarise
from miaudit.report.words import attack_title, number, study_titles, title_of
from miaudit.store.entries import Store

Table = tuple[pd.DataFrame, Grid]
Place = Callable[[pd.Series, str], tuple[str, tuple[str, ...]]]
"""From a summary's row and a metric, to the row and the column of its cell."""

ALWAYS = ("auc", "balanced_accuracy", "tpr_at_fpr_0.01", "tpr_at_fpr_0.001")


def _pivot(cells: list[tuple[pd.Series, str]], place: Place, corner: str) -> Grid:
    texts = {place(row, metric): cell(row, metric) for row, metric in cells}
    if len(texts) < len(cells):
        raise AuditError("Two studies fall in the same cell of this layout. Try `layout: studies`.")
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*texts, strict=True))
    header = [(*[""] * (len(columns[0]) - 1), corner), *columns]
    return Grid("", header, [[row, *(texts.get((row, c), "–") for c in columns)] for row in rows])


def rows_of(summary: pd.DataFrame) -> list[pd.Series]:
    return [row for _, row in summary.iterrows()]


def attacks(_store: Store, results: pd.DataFrame, name: str, view: TableSettings) -> Table:
    metrics = view.metrics
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS])), name)
    titles, rows = study_titles(results), rows_of(summary)
    grid = _pivot(
        [(row, metric) for metric in metrics for row in rows],
        lambda row, metric: (attack_title(row), (title_of(metric), titles[row["study"]])),
        "Attack",
    )
    rank = {attack_title(row): list(ATTACKS).index(row["attack"]) for row in rows}
    assumes = {attack_title(row): row["assumes"] for row in rows}
    lines = [
        [title, assumes[title], *cells]
        for title, *cells in sorted(grid.rows, key=lambda line: rank[line[0]])
    ]
    header = [grid.header[0], ("", "Assumes"), *grid.header[1:]]
    return summary, Grid("", header, lines, labels=2)


def studies(_store: Store, results: pd.DataFrame, name: str, view: TableSettings) -> Table:
    metrics = view.metrics
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS])), name)
    rows = [
        [row["study"], attack_title(row), *(cell(row, metric) for metric in metrics)]
        for row in rows_of(summary)
    ]
    header = [(title,) for title in ("Study", "Attack", *map(title_of, metrics))]
    return summary, Grid("", header, rows, labels=2)


def accuracy(_store: Store, results: pd.DataFrame, name: str, _view: TableSettings) -> Table:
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
        lambda row, metric: (labels[row.name], (row["dataset"], title_of(metric))),
        "Model",
    )


def time(_store: Store, results: pd.DataFrame, name: str, _view: TableSettings) -> Table:
    # The paper charges an online attack for half its references again for every record.
    candidates = results["members"] + results["nonmembers"]
    fresh = results["seconds"] + (candidates - 1) * results["training_seconds"] / 2
    results = results.assign(
        hours=results["seconds"] / 3600,
        hours_with_fresh_models=fresh.where(results["online"]) / 3600,
    )
    metrics = ["hours", *(["hours_with_fresh_models"] if results["online"].any() else [])]
    summary, titles = summarise(results, metrics, name), study_titles(results)
    grid = _pivot(
        [(row, metric) for metric in metrics for row in rows_of(summary)],
        lambda row, metric: (f"{title_of(metric)}: {titles[row['study']]}", (attack_title(row),)),
        "Time",
    )
    remark = (
        "Each attack is charged for all the training, querying and fitting that its scores need, "
        "cached or not, and not for the target's training."
    )
    return summary, replace(grid, remarks=(remark,))


def signals(_store: Store, results: pd.DataFrame, name: str, view: TableSettings) -> Table:
    metrics = view.metrics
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
            (title_of(row["signal"]), title_of(metric), attack_title(row)),
        ),
        "References",
    )


def splits(_store: Store, results: pd.DataFrame, name: str, _view: TableSettings) -> Table:
    summary = summarise(
        results, ["members", "nonmembers", "attacker_size", "duplicates"], name, by_attack=False
    )
    halves = [
        (pool, half) for pool in ("Target", "Shadow", "Reference") for half in ("Train", "Test")
    ]
    rows = [
        [
            row["dataset"],
            cell(row, "members"),
            number("members", row["nonmembers_mean"]),
            *[number("members", row["attacker_size_mean"])] * 4,
            cell(row, "duplicates"),
        ]
        for row in rows_of(summary.drop_duplicates(["dataset", "members_mean"]))
    ]
    return summary, Grid("", [("", "Data set"), *halves, ("", "Duplicates found")], rows)
