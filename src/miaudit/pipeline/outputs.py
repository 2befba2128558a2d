"""What users ask for: the metrics, tables, figures and report.

Each is written under a key of all that it is made from, and copied from there to its fixed name.
"""

import shutil
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from miaudit.pipeline.digests import report_code
from miaudit.pipeline.jobs import Job
from miaudit.pipeline.plan import Plan
from miaudit.specs import ReportSpec
from miaudit.store.keys import make_key

# For each kind: the module of `report` that writes it, and its fixed names in results/.
KINDS = {
    "metrics": ("results", ["metrics.csv"]),
    "table": ("tables", ["tables/{}.csv", "tables/{}.md", "tables/{}.tex"]),
    "figure": ("figures", ["figures/{}.png", "figures/{}.pdf"]),
    "report": ("study_page", ["report.html", "summary.txt"]),
}


@dataclass(frozen=True, eq=False)
class Output:
    """The files of the metrics, a table, a figure or the report, and the jobs they wait for."""

    kind: str
    name: str
    key: str
    spec: ReportSpec
    after: list[Job]
    figures: dict[str, Path]
    """The keyed PNG files that the report embeds."""

    @property
    def fixed(self) -> list[Path]:
        return [Path("results", name.format(self.name)) for name in KINDS[self.kind][1]]

    @property
    def keyed(self) -> list[Path]:
        return [Path("results/keyed", self.kind, self.key, path.name) for path in self.fixed]

    def is_current(self) -> bool:
        """Return whether the files under the fixed names hold this output.

        The bytes decide, because `--touch` rewrites both the files' times and Snakemake's records.
        """
        pairs = zip(self.keyed, self.fixed, strict=True)
        try:
            return all(keyed.read_bytes() == fixed.read_bytes() for keyed, fixed in pairs)
        except FileNotFoundError:
            return False

    def replace_copies(self) -> None:
        """Put this output under its fixed names, or remove them if it is not written yet."""
        for keyed, fixed in zip(self.keyed, self.fixed, strict=True):
            fixed.unlink(missing_ok=True)
            if keyed.exists():
                fixed.parent.mkdir(exist_ok=True)
                shutil.copyfile(keyed, fixed)


@cache
def output_of(plan: Plan, kind: str, name: str) -> Output:
    """Return one of the plan's outputs. The metrics and the report have their kind as `name`."""
    figures = {}
    if kind == "table":
        spec = plan.table_spec(name)
    elif kind == "figure":
        spec = plan.figure_spec(name)
    else:
        spec = plan.report_spec(with_displays=kind == "report")
        figures = {each: output_of(plan, "figure", each).keyed[0] for each in spec.figures}
    after = plan.jobs_behind(spec)
    code = report_code(f"miaudit.report.{KINDS[kind][0]}")
    # The jobs' names hold each `min_accuracy`, which has to be checked before a table is shown.
    jobs = [job.name for job in after]
    # Two stores can hold different numbers under one key, since a GPU does not repeat its bits.
    key = make_key(spec, jobs, plan.store.root, figures, code, _assets())
    return Output(kind, name, key, spec, after, figures)


def all_outputs(plan: Plan) -> list[Output]:
    names = {"table": list(plan.tables), "figure": list(plan.figures)}
    return [output_of(plan, kind, name) for kind in KINDS for name in names.get(kind, [kind])]


@cache
def _assets() -> str:
    """Return a key of the templates, the papers' figures and the version that the page prints."""
    assets = sorted(files("miaudit.report").joinpath("assets").iterdir(), key=lambda f: f.name)
    return make_key([file.read_text("utf-8") for file in assets], version("miaudit"))
