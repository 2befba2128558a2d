"""A config's plan: its results, the jobs that make them, and the displays that show them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import TypeVar

from miaudit.config.displays import Display
from miaudit.errors import AuditError, InapplicableError, unknown
from miaudit.pipeline.graph import Graph
from miaudit.pipeline.jobs import Job, JobPlan
from miaudit.pipeline.planner import Planner
from miaudit.pipeline.schema import Config, matching
from miaudit.pipeline.sources import plan_data, recipe_contents
from miaudit.pipeline.study_design import StudyDesign
from miaudit.specs import ReportSpec, Result
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

AnyDisplay = TypeVar("AnyDisplay", bound=Display)


class Plan(JobPlan):
    """The jobs of a config's selected studies, and the specs of its tables and figures."""

    def __init__(self, config: Config) -> None:
        self.config, self.data_dir, self.graph = config, config.data_dir, Graph()
        self._results: dict[str, list[Result]] = defaultdict(list)
        self._verdicts: dict[str, dict[int, str]] = defaultdict(dict)
        self._plan_studies()
        self.tables, self.figures = (
            self._with_results(config.tables),
            self._with_results(config.figures),
        )
        super().__init__(
            self.graph, Store(config.store_dir), config.device, self._displays_by_key()
        )

    def report_spec(self, with_displays: bool = True) -> ReportSpec:
        """Return the spec of every result, and of every display that has some."""
        results = tuple(result for study in self._results.values() for result in study)
        if not with_displays:
            return ReportSpec(results=results)
        displays = {"tables": self.tables, "figures": self.figures}
        return ReportSpec(results=results, verdicts=self._verdicts, **displays)

    def table_spec(self, name: str) -> ReportSpec:
        self._require("table", name, self.config.tables)
        return ReportSpec(
            results=self._shown_in(self.tables[name]), tables={name: self.tables[name]}
        )

    def figure_spec(self, name: str) -> ReportSpec:
        self._require("figure", name, self.config.figures)
        return ReportSpec(
            results=self._shown_in(self.figures[name]), figures={name: self.figures[name]}
        )

    def jobs_behind(self, spec: ReportSpec) -> list[Job]:
        """Return the jobs that make the evaluations and verdicts in `spec`."""
        keys = [result.evaluation for result in spec.results]
        keys += (key for by_seed in spec.verdicts.values() for key in by_seed.values())
        return list(dict.fromkeys(self.job_of[key] for key in keys))

    def _plan_studies(self) -> None:
        config, graph = self.config, self.graph
        data_key = cache(lambda name: graph.add(plan_data(config, name), [], name).key)
        recipe_key = cache(lambda recipe: make_key(recipe_contents(recipe)))
        for name, seed in product(config.selected, config.seeds):
            design = StudyDesign(graph, config, name, seed, data_key, recipe_key)
            planner, study = Planner(design, config.all_fprs), config.studies[name]
            try:
                for attack in dict.fromkeys(study.attacks):
                    self._results[name] += planner.results(attack, study.attack(attack))
            except InapplicableError as error:
                raise AuditError(f"studies.{name}: {error}") from None
            self._verdicts[name][seed] = planner.verdict()
        # A design offers some models that its attacks then turn out not to need.
        self.graph = graph.needed_for(self._wanted())

    def _wanted(self) -> list[str]:
        keys = [result.evaluation for results in self._results.values() for result in results]
        return keys + [key for by_seed in self._verdicts.values() for key in by_seed.values()]

    def _with_results(self, displays: Mapping[str, AnyDisplay]) -> dict[str, AnyDisplay]:
        """Return the displays that have results, with their studies named in place of patterns."""
        filled = {}
        for name, display in displays.items():
            if studies := dict.fromkeys(
                result.columns["study"] for result in self._shown_in(display)
            ):
                filled[name] = display.model_copy(update={"studies": tuple(studies)})
        return filled

    def _shown_in(self, display: Display) -> tuple[Result, ...]:
        return tuple(
            result
            for study in matching(self._results, display.studies)
            for result in self._results[study]
            if not display.attacks or result.columns["attack"] in display.attacks
        )

    def _displays_by_key(self) -> dict[str, frozenset[str]]:
        """Return, for each key, the names of the tables and figures that depend on it."""
        displays: dict[str, frozenset[str]] = defaultdict(frozenset)
        for name, display in [*self.tables.items(), *self.figures.items()]:
            for key in self.graph.ancestry(result.evaluation for result in self._shown_in(display)):
                displays[key] |= {name}
        return displays

    def _require(self, what: str, name: str, defined: Mapping[str, Display]) -> None:
        if (display := defined.get(name)) is None:
            raise AuditError(unknown(what, name, defined))
        if not self._shown_in(display):
            options = " or ".join(f"--configfile {overlay}" for overlay in display.overlays)
            advice = f"Add {options}" if options else f"List one under {what}s.{name}.studies"
            raise AuditError(f"None of the selected studies belongs to {name}. {advice}")
