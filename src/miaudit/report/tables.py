"""Writing a table: a CSV in long form, and Markdown and LaTeX in the paper's layout."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from miaudit.config.displays import TableSettings
from miaudit.report import lomime_tables, rapid_tables
from miaudit.report.formatting import provenance
from miaudit.report.rapid_tables import Table
from miaudit.report.results import load_results, write_csv
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import write_text

LAYOUTS = {
    "attacks": rapid_tables.attacks,
    "studies": rapid_tables.studies,
    "accuracy": rapid_tables.accuracy,
    "time": rapid_tables.time,
    "signals": rapid_tables.signals,
    "splits": rapid_tables.splits,
    "datasets": lomime_tables.datasets,
    "extraction": lomime_tables.extraction,
    "defenses": lomime_tables.defenses,
}


def write_table(store: Store, spec: ReportSpec, csv: Path, markdown: Path, latex: Path) -> None:
    ((name, settings),) = spec.tables.items()
    summary, table = build_table(store, load_results(store, spec), name, settings)
    write_csv(csv, summary)
    write_text(markdown, table.markdown())
    write_text(latex, table.latex())


def build_table(store: Store, results: pd.DataFrame, name: str, settings: TableSettings) -> Table:
    """Return the means over seeds, and the same laid out as text."""
    summary, table = LAYOUTS[settings.layout](store, results, name, settings)
    return summary, replace(
        table, title=settings.title, remarks=(provenance(results), *table.remarks)
    )
