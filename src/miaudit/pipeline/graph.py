"""The results that a config asks for, each once, and what each is made from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from miaudit.specs import ModelSpec, Spec

AnySpec = TypeVar("AnySpec", bound=Spec)


@dataclass
class Graph:
    """Specs by key, and the keys of the specs that each is made from."""

    specs: dict[str, Spec] = field(default_factory=dict)
    """By key. Each comes after those that it is made from."""
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    """For the names of jobs and logs."""

    def add(self, spec: AnySpec, sources: Iterable[str | None], label: str) -> AnySpec:
        """Add a spec unless its key is known, and return it.

        Studies may share a model and differ in its `min_accuracy`. The strictest is kept.
        """
        known = self.specs.get(spec.key)
        if known is None:
            self.sources[spec.key] = tuple(source for source in sources if source)
            self.labels[spec.key] = label
        if known is None or _strictness(spec) > _strictness(known):
            self.specs[spec.key] = spec
        return spec

    def needed_for(self, keys: Iterable[str]) -> "Graph":
        """Return the part of the graph that `keys` are made from."""
        needed = self.ancestry(keys)
        specs = {key: spec for key, spec in self.specs.items() if key in needed}
        return Graph(specs, self.sources, self.labels)

    def ancestry(self, keys: Iterable[str]) -> set[str]:
        """Return the keys, and those of all that they are made from."""
        found = set(keys)
        waiting = list(found)
        while waiting:
            new = set(self.sources[waiting.pop()]) - found
            found |= new
            waiting += new
        return found


def _strictness(spec: Spec) -> tuple[float, bool]:
    """Return a sort key for how much accuracy a model's recipe demands."""
    floor = spec.recipe.min_accuracy if isinstance(spec, ModelSpec) else None
    return floor or 0, floor is None
