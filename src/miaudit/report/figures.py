"""The papers' figures, as PNG and PDF."""

from pathlib import Path
from textwrap import fill

from miaudit.report import ablations, curves
from miaudit.report.results import load_results, with_columns
from miaudit.report.words import in_table_order, provenance
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import atomic

LAYOUTS = {
    "roc": curves.roc,
    "calibration": curves.calibration,
    "scores": curves.scores,
    "lines": ablations.lines,
    "bars": ablations.bars,
    "matrix": ablations.matrix,
}
LETTERS_AN_INCH = 12


def write_figure(store: Store, spec: ReportSpec, *paths: Path) -> None:
    (view,) = spec.figures.values()
    results = in_table_order(load_results(store, spec))
    results = with_columns(results, [view.x, view.by, *view.metrics])
    figure = LAYOUTS[view.layout](store, results, view)
    width = int(LETTERS_AN_INCH * figure.get_figwidth())
    heading = "\n".join(fill(line, width) for line in (view.title, provenance(results)))
    figure.suptitle(heading, fontsize="medium", parse_math=False)
    for path in paths:
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=130)
