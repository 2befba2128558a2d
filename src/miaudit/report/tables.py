"""The papers' tables: a CSV in long form, and Markdown and LaTeX in the paper's shape."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from miaudit.config.displays import TableSettings
from miaudit.report import label_only_layouts, layouts
from miaudit.report.layouts import Table
from miaudit.report.results import load_results, write_csv
from miaudit.report.words import provenance
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import write_text

LAYOUTS = {
    "attacks": layouts.attacks,
    "studies": layouts.studies,
    "accuracy": layouts.accuracy,
    "time": layouts.time,
    "signals": layouts.signals,
    "splits": layouts.splits,
    "datasets": label_only_layouts.datasets,
    "extraction": label_only_layouts.extraction,
    "defenses": label_only_layouts.defenses,
}


def write_table(store: Store, spec: ReportSpec, csv: Path, markdown: Path, latex: Path) -> None:
    ((name, view),) = spec.tables.items()
    summary, grid = build_table(store, load_results(store, spec), name, view)
    write_csv(csv, summary)
    write_text(markdown, grid.markdown())
    write_text(latex, grid.latex())


def build_table(store: Store, results: pd.DataFrame, name: str, view: TableSettings) -> Table:
    summary, grid = LAYOUTS[view.layout](store, results, name, view)
    return summary, replace(grid, title=view.title, remarks=(provenance(results), *grid.remarks))
