"""The papers' tables: a CSV in long form, and Markdown and LaTeX in the paper's shape."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from miaudit.attacks.registry import ATTACKS
from miaudit.config.views import TableView
from miaudit.errors import AuditError
from miaudit.report.grid import Grid
from miaudit.report.results import load_results, write_csv
from miaudit.report.summary import cell, summarise
from miaudit.report.words import attack_title, number, provenance, study_titles, title_of
from miaudit.specs import Sheet
from miaudit.store.entries import Store
from miaudit.store.files import write_text

Table = tuple[pd.DataFrame, Grid]
Place = Callable[[pd.Series, str], tuple[str, tuple[str, ...]]]
"""From a summary's row and a metric, to the row and the column of its cell."""

ALWAYS = ("auc", "balanced_accuracy", "tpr_at_fpr_0.01", "tpr_at_fpr_0.001")


def write_table(store: Store, sheet: Sheet, csv: Path, markdown: Path, latex: Path) -> None:
    ((name, view),) = sheet.tables.items()
    summary, grid = build_table(load_results(store, sheet), name, view)
    write_csv(csv, summary)
    write_text(markdown, grid.markdown())
    write_text(latex, grid.latex())


def build_table(results: pd.DataFrame, name: str, view: TableView) -> Table:
    summary, grid = LAYOUTS[view.layout](results, name, view.metrics)
    return summary, replace(grid, title=view.title, remarks=(provenance(results), *grid.remarks))


def _pivot(cells: list[tuple[pd.Series, str]], place: Place, corner: str) -> Grid:
    texts = {place(row, metric): cell(row, metric) for row, metric in cells}
    if len(texts) < len(cells):
        raise AuditError("Two studies fall in the same cell of this layout. Try `layout: studies`.")
    rows, columns = (list(dict.fromkeys(side)) for side in zip(*texts, strict=True))
    header = [(*[""] * (len(columns[0]) - 1), corner), *columns]
    return Grid("", header, [[row, *(texts.get((row, c), "–") for c in columns)] for row in rows])


def _rows(summary: pd.DataFrame) -> list[pd.Series]:
    return [row for _, row in summary.iterrows()]


def _attacks(results: pd.DataFrame, name: str, metrics: Sequence[str]) -> Table:
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS])), name)
    titles, rows = study_titles(results), _rows(summary)
    grid = _pivot(
        [(row, metric) for metric in metrics for row in rows],
        lambda row, metric: (attack_title(row), (title_of(metric), titles[row["study"]])),
        "Attack",
    )
    rank = {attack_title(row): list(ATTACKS).index(row["attack"]) for row in rows}
    return summary, replace(grid, rows=sorted(grid.rows, key=lambda line: rank[line[0]]))


def _studies(results: pd.DataFrame, name: str, metrics: Sequence[str]) -> Table:
    summary = summarise(results, list(dict.fromkeys([*metrics, *ALWAYS])), name)
    rows = [
        [row["study"], attack_title(row), *(cell(row, metric) for metric in metrics)]
        for row in _rows(summary)
    ]
    header = [(title,) for title in ("Study", "Attack", *map(title_of, metrics))]
    return summary, Grid("", header, rows, labels=2)


def _accuracy(results: pd.DataFrame, name: str, _metrics: Sequence[str]) -> Table:
    metrics = ("train_accuracy", "test_accuracy")
    summary = summarise(results, metrics, name, by_attack=False)
    alike = summary.duplicated(["dataset", "model"], keep=False)
    labels = summary["model"].where(~alike, summary["model"] + " (" + summary["study"] + ")")
    return summary, _pivot(
        [(row, metric) for row in _rows(summary) for metric in metrics],
        lambda row, metric: (labels[row.name], (row["dataset"], title_of(metric))),
        "Model",
    )


def _time(results: pd.DataFrame, name: str, _metrics: Sequence[str]) -> Table:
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
        [(row, metric) for metric in metrics for row in _rows(summary)],
        lambda row, metric: (f"{title_of(metric)}: {titles[row['study']]}", (attack_title(row),)),
        "Time",
    )
    remark = (
        "Each attack is charged for all the training, querying and fitting that its scores need, "
        "cached or not, and not for the target's training."
    )
    return summary, replace(grid, remarks=(remark,))


def _signals(results: pd.DataFrame, name: str, metrics: Sequence[str]) -> Table:
    if "signal" not in results or results["signal"].isna().any():
        raise AuditError(f"{name} compares signals, so its attacks can only be watson and rapid.")
    summary = summarise(results, metrics, name)
    rows = _rows(summary)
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


def _splits(results: pd.DataFrame, name: str, _metrics: Sequence[str]) -> Table:
    summary = summarise(results, ["members", "duplicates"], name, by_attack=False)
    halves = [
        (pool, half) for pool in ("Target", "Shadow", "Reference") for half in ("Train", "Test")
    ]
    rows = [
        [
            row["dataset"],
            cell(row, "members"),
            *[number("members", row["members_mean"])] * (len(halves) - 1),
            cell(row, "duplicates"),
        ]
        for row in _rows(summary.drop_duplicates(["dataset", "members_mean"]))
    ]
    return summary, Grid("", [("", "Data set"), *halves, ("", "Duplicates found")], rows)


LAYOUTS: dict[str, Callable[[pd.DataFrame, str, Sequence[str]], Table]] = {
    "attacks": _attacks,
    "studies": _studies,
    "accuracy": _accuracy,
    "time": _time,
    "signals": _signals,
    "splits": _splits,
}
