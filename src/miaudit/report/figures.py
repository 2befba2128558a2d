"""Writing a figure, as PNG and PDF."""

from pathlib import Path
from textwrap import fill

from miaudit.report import ablation_figures, score_figures
from miaudit.report.formatting import provenance
from miaudit.report.results import in_table_order, load_results, with_columns
from miaudit.specs import ReportSpec
from miaudit.store.entries import Store
from miaudit.store.files import atomic

LAYOUTS = {
    "roc": score_figures.roc,
    "calibration": score_figures.calibration,
    "scores": score_figures.scores,
    "lines": ablation_figures.lines,
    "bars": ablation_figures.bars,
    "matrix": ablation_figures.matrix,
}
CHARACTERS_PER_INCH = 12


def write_figure(store: Store, spec: ReportSpec, *paths: Path) -> None:
    (settings,) = spec.figures.values()
    results = in_table_order(load_results(store, spec))
    results = with_columns(results, [settings.x, settings.by, *settings.metrics])
    figure = LAYOUTS[settings.layout](store, results, settings)
    width = int(CHARACTERS_PER_INCH * figure.get_figwidth())
    heading = "\n".join(fill(line, width) for line in (settings.title, provenance(results)))
    figure.suptitle(heading, fontsize="medium", parse_math=False)
    for path in paths:
        with atomic(path) as scratch:
            figure.savefig(scratch, dpi=130)
