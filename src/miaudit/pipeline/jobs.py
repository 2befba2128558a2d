"""Packing results into jobs. Each job starts an interpreter, so small results share one."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

from miaudit.attacks.registry import attack_class
from miaudit.config.queries import OF_THE_FILE, HopSkipJump
from miaudit.pipeline.graph import Graph
from miaudit.specs import (
    AttackSpec,
    DataSpec,
    EvaluationSpec,
    ModelSpec,
    Role,
    ScoreSpec,
    Spec,
    SplitSpec,
    SurrogateSpec,
    VerdictSpec,
)
from miaudit.store.entries import Store
from miaudit.store.keys import make_key

STAGES: dict[type[Spec], str] = {
    DataSpec: "load",
    SplitSpec: "split",
    ModelSpec: "train",
    SurrogateSpec: "extract",
    ScoreSpec: "score",
    AttackSpec: "attack",
    EvaluationSpec: "evaluate",
    VerdictSpec: "judge",
}
Audiences = dict[str, frozenset[str]]
ATTACKS_A_JOB = {True: 4, False: 32}  # by whether they train a network


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    name: str
    """Ends in a key of all that the job makes and waits for."""
    specs: list[Spec]
    after: list["Job"]

    @cached_property
    def rule(self) -> str:
        """Snakemake's name for it. Estimators have rules of their own, which ask for no GPU."""
        first = self.specs[0]
        if isinstance(first, ModelSpec) and first.recipe.estimator:
            return "fit"
        if self.stage == "score" and any(job.rule == "fit" for job in self.after):
            return "predict"
        return self.stage

    def is_stored(self, store: Store) -> bool:
        """Whether all that it makes is whole in the store."""
        return all(store.has(shelf, spec.key) for spec in self.specs for shelf in spec.shelves)


class JobPlan:
    """The jobs that make a graph's results. `audiences` says which tables and figures need each."""

    data_dir = Path("data")

    def __init__(
        self, graph: Graph, store: Store, device: str, audiences: Audiences | None = None
    ) -> None:
        self.graph, self.store, self.device = graph, store, device
        self._audience_of = defaultdict(frozenset, audiences or {})
        self.job_of = pack(graph, self._audience_of)
        self.jobs = {job.name: job for job in self.job_of.values()}
        """By name, in an order in which they can run."""

    def head_start(self, job: Job) -> list[ScoreSpec]:
        """The score tables that a training job makes too, since it has the models at hand."""
        return [
            table
            for model in job.specs
            for table in self._made_from[model.key]
            if isinstance(table, ScoreSpec) and table.query.kind in _made_in_training(model)
            if self._audience_of[table.key] == self._audience_of[model.key]
        ]

    def needed_again(self, job: Job) -> set[str]:
        """The job's models that a later job queries, distils or extracts."""
        done = {table.key for table in self.head_start(job)}
        return {
            model.key
            for model in job.specs
            if any(each.key not in done for each in self._made_from[model.key])
        }

    @cached_property
    def _made_from(self) -> dict[str, list[Spec]]:
        """For each key, the score tables and the models that are made from it."""
        found = defaultdict(list)
        for key, spec in self.graph.specs.items():
            for source in (
                set(self.graph.sources[key]) if isinstance(spec, ScoreSpec | ModelSpec) else ()
            ):
                found[source].append(spec)
        return found


def _made_in_training(model: Spec) -> tuple[str, ...]:
    """Return the kinds of table to make at once. An audit's references are not stored."""
    is_stored = isinstance(model, ModelSpec) and not model.function
    return ("logits",) if is_stored else ("logits", *OF_THE_FILE)


def pack(graph: Graph, audiences: Audiences) -> dict[str, Job]:
    """The job of each key, in an order in which they can run.

    Results share a job only if the same tables and figures, their `audiences`, need them. So
    asking for one table runs nothing that it does not need.
    """
    jobs: dict[str, Job] = {}
    for kind, stage in STAGES.items():
        specs = [spec for spec in graph.specs.values() if type(spec) is kind]
        groups = defaultdict(list)
        for spec in sorted(specs, key=_order):
            # Two jobs on one query log would ask the target the same things.
            audience = None if kind is SurrogateSpec else audiences[spec.key]
            groups[_family(spec, graph, jobs), audience].append(spec)
        for group in groups.values():
            for part in _parts(group):
                keys = [spec.key for spec in part]
                after = {jobs[key].name: jobs[key] for own in keys for key in graph.sources[own]}
                # The floor is no part of a model's key, but a new one has to be checked.
                floors = [s.recipe.min_accuracy for s in part if isinstance(s, ModelSpec)]
                key = make_key(stage, sorted(keys), floors, sorted(after))
                name = f"{graph.labels[keys[0]]}-{key}"
                job = Job(stage, name, part, [after[name] for name in sorted(after)])
                jobs |= dict.fromkeys(keys, job)
    return jobs


def _order(spec: Spec) -> tuple[int, int]:
    """Order specs so that each follows its sources. Further references go last in their kind."""
    if isinstance(spec, AttackSpec):
        return len(spec.parts), 0
    return (get_args(Role).index(spec.role), spec.index) if isinstance(spec, ModelSpec) else (0, 0)


def _family(spec: Spec, graph: Graph, jobs: dict[str, Job]) -> Hashable:
    """What the specs of one job have in common."""
    match spec:
        case SurrogateSpec():
            return spec.log
        case ModelSpec():
            return spec.split, spec.recipe, spec.teacher, spec.watch
        case ScoreSpec(query=HopSkipJump()):
            return spec.key
        case ScoreSpec(crafted_on=()):
            return jobs[spec.model]
        case ScoreSpec():
            return spec.crafted_on, spec.pool, spec.query, spec.augmentation
        case AttackSpec():
            is_slow = attack_class(spec.name).trains_a_network
            return graph.labels[spec.key], is_slow, bool(spec.parts)
        case EvaluationSpec():
            return spec.split
        case VerdictSpec():
            return graph.labels[spec.key].rpartition("-seed")[0]
    return spec.key


def _parts(group: list[Spec]) -> Iterator[list[Spec]]:
    size = len(group)
    if type(group[0]) is ModelSpec:
        size = group[0].recipe.shard_size
    elif isinstance(group[0], AttackSpec):
        size = ATTACKS_A_JOB[attack_class(group[0].name).trains_a_network]
    return (group[start : start + size] for start in range(0, len(group), size))
