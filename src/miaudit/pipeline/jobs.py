"""Packing results into jobs. Each job starts an interpreter, so small results share one."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import get_args

from miaudit.attacks.registry import attack_class
from miaudit.config.queries import HopSkipJump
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
}
ATTACKS_A_JOB = {True: 4, False: 32}  # by whether they train a network


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    name: str
    """Ends in a key of all that the job makes and waits for."""
    specs: list[Spec]
    after: list["Job"]

    def is_stored(self, store: Store) -> bool:
        """Whether all that it makes is whole in the store."""
        return all(store.has(shelf, spec.key) for spec in self.specs for shelf in spec.shelves)


def pack(graph: Graph, audiences: dict[str, frozenset[str]]) -> dict[str, Job]:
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
    """Teachers come before students, and further references go to the end of their kind."""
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
            return graph.labels[spec.key], attack_class(spec.name).trains_a_network
        case EvaluationSpec():
            return spec.split
    return spec.key


def _parts(group: list[Spec]) -> Iterator[list[Spec]]:
    size = len(group)
    if type(group[0]) is ModelSpec:
        size = group[0].recipe.shard_size
    elif isinstance(group[0], AttackSpec):
        size = ATTACKS_A_JOB[attack_class(group[0].name).trains_a_network]
    return (group[start : start + size] for start in range(0, len(group), size))
