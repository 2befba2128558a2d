"""The HTML page, and the summary that `make run` prints."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from miaudit.config.displays import Display, utility_metrics
from miaudit.report.grid import Grid
from miaudit.report.results import load_results, measured_utilities, with_columns
from miaudit.report.summary import COSTS, cell, summarise
from miaudit.report.tables import build_table
from miaudit.report.templates import render
from miaudit.report.words import (
    TOO_FEW,
    attack_title,
    in_table_order,
    number,
    provenance,
    seed_count,
    study_titles,
    title_of,
)
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import write_text

HEADLINE = ("tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc", "balanced_accuracy")


def write_report(
    store: Store, spec: ReportSpec, page: Path, summary: Path, pngs: Mapping[str, str] | None = None
) -> None:
    """`pngs` gives each figure's file. By default they are in `figures/` beside the page."""
    pngs = pngs or {name: f"{page.parent}/figures/{name}.png" for name in spec.figures}
    results = in_table_order(load_results(store, spec))
    by_study = results.groupby("study", sort=False)
    titles = study_titles(results)
    studies = [
        {"name": name, "overview": _overview(rows, titles[name]), "seeds": _by_seed(rows)}
        for name, rows in by_study
    ]
    tables = {
        name: build_table(store, _shown_in(view, results), name, view)[1]
        for name, view in spec.tables.items()
    }
    figures = {
        name: (view.title, b64encode(Path(pngs[name]).read_bytes()).decode())
        for name, view in spec.figures.items()
    }
    html = render(
        "report.html.jinja",
        provenance=provenance(results),
        studies=studies,
        tables=tables,
        figures=figures,
        versions={name: version(name) for name in ("miaudit", "torch", "numpy")},
        seeds=results["seed"].unique().tolist(),
    )
    write_text(page, html)
    write_text(summary, _for_the_terminal([study["overview"] for study in studies]))


def _shown_in(view: Display, results: pd.DataFrame) -> pd.DataFrame:
    rows = pd.concat(results[results["study"] == study] for study in view.studies)
    return rows[rows["attack"].isin(view.attacks)] if view.attacks else rows


def _overview(rows: pd.DataFrame, title: str) -> Grid:
    first = rows.iloc[0]
    utilities = measured_utilities(rows)
    train, test = (number(name, rows[name].mean()) for name in utilities)
    measure = utility_metrics()[utilities[0]].utility_title
    about = (
        f"{first['members']:,} members and {first['nonmembers']:,} non-members; {measure} {train} "
        f"on the members and {test} on the rest; {seed_count(rows)}."
    )
    if first["duplicates"]:
        about += f" {first['duplicates']:,} records of the data set repeat another's input."
    if pd.notna(first.get("epsilon")):
        about += f" DP-SGD spent ε = {number('epsilon', first['epsilon'])}."
    lines = [
        [
            attack_title(row),
            row["assumes"],
            *(cell(row, metric) for metric in HEADLINE),
            *(number(cost, row[cost]) for cost in COSTS),
        ]
        for _, row in summarise(rows, HEADLINE, "").iterrows()
    ]
    header = [(name,) for name in ("Attack", "Assumes", *map(title_of, (*HEADLINE, *COSTS)))]
    return Grid(title, header, lines, (about,), labels=2)


def _by_seed(rows: pd.DataFrame) -> Grid:
    def with_interval(row: pd.Series, metric: str) -> str:
        value, low, high = (number(metric, row[metric + end]) for end in ("", "_low", "_high"))
        too_few = (
            metric.startswith("tpr") and row[metric.replace("tpr_at_fpr", "too_few_nonmembers")]
        )
        return f"{value} [{low}, {high}]" + f" {TOO_FEW}" * bool(too_few)

    reached = ("threshold_tpr_0.01", "threshold_fpr_0.01")
    lines = [
        [
            attack_title(row),
            str(row["seed"]),
            *(with_interval(row, metric) for metric in HEADLINE),
            *(number(metric, row[metric]) for metric in reached),
        ]
        for _, row in with_columns(rows, reached).iterrows()
    ]
    header = [
        *(("", name) for name in ("Attack", "Seed")),
        *(("With its 95% interval", title_of(metric)) for metric in HEADLINE),
        *(("Threshold set for 1% FPR", name) for name in ("TPR", "FPR")),
    ]
    remark = "Thresholds are set on the attacker's own model, and then applied to the target."
    return Grid("Each seed", header, lines, (remark,))


def _for_the_terminal(grids: list[Grid]) -> str:
    """To fit a screen: the assumptions are left out, and the marks explained once, at the end."""
    marks = dict.fromkeys(note for grid in grids for note in replace(grid, remarks=()).notes)
    return "\n".join([*(grid.without_column(1).plain() for grid in grids), *marks, ""])
