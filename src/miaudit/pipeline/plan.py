"""A config's plan: its results, the jobs that make them, and the views that show them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property
from typing import TypeVar

from miaudit.config.views import View
from miaudit.errors import AuditError, unknown
from miaudit.pipeline.graph import Graph
from miaudit.pipeline.jobs import Job, pack
from miaudit.pipeline.schema import Config, matching
from miaudit.pipeline.sources import plan_data, recipe_contents
from miaudit.pipeline.trials import StudyPlanner
from miaudit.specs import Result, ScoreSpec, Sheet
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

AnyView = TypeVar("AnyView", bound=View)


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config.store_dir)
        self.graph = Graph()
        self._results = self._plan_results()
        self.tables, self.figures = self._filled(config.tables), self._filled(config.figures)
        self._audience_of = self._audiences()
        self._job_of = pack(self.graph, self._audience_of)
        self.jobs = {job.name: job for job in self._job_of.values()}
        """By name, in an order in which they can run."""

    def sheet(self, with_views: bool = True) -> Sheet:
        """Every result, and every view that has some."""
        results = tuple(result for study in self._results.values() for result in study)
        if not with_views:
            return Sheet(results=results)
        return Sheet(results=results, tables=self.tables, figures=self.figures)

    def table_sheet(self, name: str) -> Sheet:
        self._require("table", name, self.config.tables)
        return Sheet(results=self._shown_in(self.tables[name]), tables={name: self.tables[name]})

    def figure_sheet(self, name: str) -> Sheet:
        self._require("figure", name, self.config.figures)
        return Sheet(results=self._shown_in(self.figures[name]), figures={name: self.figures[name]})

    def jobs_behind(self, sheet: Sheet) -> list[Job]:
        return list(dict.fromkeys(self._job_of[result.evaluation] for result in sheet.results))

    def head_start(self, job: Job) -> list[ScoreSpec]:
        """Score tables that a training job may as well make, since it has torch loaded."""
        return [
            table
            for model in job.specs
            for table in self._logits_of[model.key]
            if self._audience_of[table.key] == self._audience_of[model.key]
        ]

    @cached_property
    def _logits_of(self) -> dict[str, list[ScoreSpec]]:
        tables = defaultdict(list)
        for spec in self.graph.specs.values():
            if isinstance(spec, ScoreSpec) and spec.query.kind == "logits":
                tables[spec.model].append(spec)
        return tables

    def _plan_results(self) -> dict[str, list[Result]]:
        config, graph = self.config, self.graph
        data_key = cache(lambda name: graph.add(plan_data(config, name), [], name).key)
        recipe_key = cache(lambda recipe: make_key(recipe_contents(recipe)))
        results: dict[str, list[Result]] = defaultdict(list)
        for name in config.selected:
            study = config.studies[name]
            for seed in config.seeds:
                planner = StudyPlanner(graph, study, seed, data_key, recipe_key)
                for attack in dict.fromkeys(study.attacks):
                    results[name] += (
                        result.model_copy(update={"columns": {"study": name} | result.columns})
                        for result in planner.results(attack, config.all_fprs)
                    )
        return results

    def _filled(self, views: Mapping[str, AnyView]) -> dict[str, AnyView]:
        """The views that have results, with their studies named in place of patterns."""
        filled = {}
        for name, view in views.items():
            if studies := dict.fromkeys(result.columns["study"] for result in self._shown_in(view)):
                filled[name] = view.model_copy(update={"studies": tuple(studies)})
        return filled

    def _shown_in(self, view: View) -> tuple[Result, ...]:
        return tuple(
            result
            for study in matching(self._results, view.studies)
            for result in self._results[study]
            if not view.attacks or result.columns["attack"] in view.attacks
        )

    def _audiences(self) -> dict[str, frozenset[str]]:
        audiences: dict[str, frozenset[str]] = defaultdict(frozenset)
        for name, view in [*self.tables.items(), *self.figures.items()]:
            for key in self.graph.ancestry(result.evaluation for result in self._shown_in(view)):
                audiences[key] |= {name}
        return audiences

    def _require(self, what: str, name: str, defined: Mapping[str, View]) -> None:
        if (view := defined.get(name)) is None:
            raise AuditError(unknown(what, name, defined))
        if not self._shown_in(view):
            options = " or ".join(f"--configfile {overlay}" for overlay in view.overlays)
            advice = f"Add {options}" if options else f"List one under {what}s.{name}.studies"
            raise AuditError(f"None of the selected studies belongs to {name}. {advice}")
