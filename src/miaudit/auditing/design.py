"""An audit's design: folds of the candidates and, given a population, random parts of that."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import compress
from typing import Any
from uuid import uuid4

import numpy as np

from miaudit.arrays import Ints, Mask
from miaudit.attacks.base import Allowance, Needs
from miaudit.attacks.rotation.online import block_size
from miaudit.config.audit import MAX_REFERENCES
from miaudit.config.data import SplitSettings
from miaudit.config.recipe import STUDENT
from miaudit.data.splits import Split
from miaudit.errors import InapplicableError
from miaudit.pipeline.design import Columns, Design, Setup, Setups
from miaudit.pipeline.graph import Graph
from miaudit.specs import DataSpec, ModelSpec, Pool, Role, SplitSpec
from miaudit.store.entries import Store
from miaudit.store.keys import make_key
from miaudit.tasks.examples import Examples

FEWEST_TO_LEARN_FROM = 10  # members, and non-members
# Rotation's scorer trains on every reference but the first. With fewer candidates it memorises
# their members, and attacking them would overstate what the recipe leaks.
TOO_MANY_TO_MEMORISE = 5_000


class AuditDesign(Design):
    """The candidates are the first rows of the data.

    `online` says which candidates each online reference trained on, and `offline` which rows of the
    population each offline one did. The store holds the data and the split in memory.
    """

    label, recipe = "audit", STUDENT
    most_held_out = 1
    """How many references to attack like the target."""
    asks_about_population = False
    """Whether the target is queried on the population too."""

    def __init__(
        self, store: Store, seed: int, online: Mask, offline: Mask, population: Ints, name: str
    ) -> None:
        self.store, self.graph, self.seed, self.name = store, Graph(), seed, name
        self._online, self._offline, self._population = online, offline, population
        # The model may have changed since the last audit, so nothing of it is reused.
        self.split, self.target = uuid4().hex, uuid4().hex
        self.data = ("records",)  # never stored, and a reused reference refers to it
        self.pools = {"candidates": np.arange(online.shape[1]), "reference": population}
        self.pools |= dict.fromkeys(["shadow", "unknown_members"], population[:0])
        self.allowance = Allowance(1, len(offline) or len(online) or 1, len(online) or 1)
        self.graph.add(DataSpec(key=self.data[0], name="own", file=None, local_files={}), [], "own")
        settings = {"data": self.data[0], "attacker_data": None, "settings": SplitSettings()}
        self.graph.add(SplitSpec(key=self.split, seed=seed, **settings), self.data, self.label)
        self._add_model(self.target, "target", 0)

    def hold_split(
        self,
        size: int,
        share: float,
        class_names: list[str],
        examples: Examples,
        people: Ints | None,
    ) -> None:
        """`size` is the target's training size, and `share` the members' of the candidates."""
        self.by_person = people is not None
        about = {"class_names": class_names, "label_scales": examples.task.label_scales}
        self.store.hold("data", self.data[0], examples, about)
        facts = {"data": list(self.data), "size": size, "known": size, "share": share}
        self.store.hold("splits", self.split, Split(list(self.data), self.pools, people), facts)

    def hold_base(self, model: object, key: str | None = None) -> str:
        """Add the model that the target was fine-tuned from, and return its key."""
        self.base = self._add_model(key or uuid4().hex, "base", 0)
        self.store.hold("models", self.base, model, {"arrays": []})
        return self.base

    @abstractmethod
    def reference(self, role: Role, index: int) -> str:
        """The key of an `online` reference, or of an offline one, whose role is `reference`."""

    def code(self, digest: Callable[..., str], *arguments: Any) -> str:
        return ""  # only references outlast an audit, and their keys cover the code

    def columns(self) -> Columns:
        return {"study": "audit", "dataset": "own", "model": self.name.strip("<>")}

    def setups(self, needs: Needs) -> Setups:
        has_online, has_offline = bool(len(self._online)), bool(len(self._offline))
        if needs.source == "online" and needs.references and not has_online:
            raise InapplicableError("needs references that trained on some candidates.")
        if needs.source == "rotated" and len(self._offline) < 2:
            raise InapplicableError(
                "needs two references that trained on no candidate: give --population, or such "
                "score tables."
            )
        if needs.source in ("distilled", "traced") and len(self._population) < FEWEST_TO_LEARN_FROM:
            raise InapplicableError("needs records to distil the model on: give --population.")
        if needs.calibrated and not (has_online or has_offline):
            raise InapplicableError("needs references.")
        if has_offline and (not has_online or (needs.calibrated and not needs.online)):
            return self._offline_setups(needs)
        return self._online_setups(needs)

    def _online_setups(self, needs: Needs) -> Setups:
        inside = self._first(self._online, needs)
        keys = [self.reference("online", i) for i in range(len(inside) * needs.calibrated)]
        if needs.source == "online" and needs.calibrated and not inside.any(axis=0).all():
            raise InapplicableError(
                "needs references that did and did not train on each record. Give more, best in "
                "complementary pairs."
            )
        size = block_size(inside) or len(inside)
        has_blocks = 0 < 2 * size <= len(inside)
        if needs.every_record and not has_blocks:
            raise InapplicableError(
                "needs at least 4 references, in complementary pairs or blocks of folds."
            )
        # A reference's own block would give its members away.
        blocks, held_out = np.arange(len(inside)) // (size if has_blocks else 1), []
        for index in range(min(len(inside), self._held_out_count(needs))):
            others, rows = blocks != blocks[index], np.ones(inside.shape[1], bool)
            if keys:
                rows = ~inside[others].all(0) & (inside[others].any(0) | (not needs.online))
            if _can_learn_from(inside[index, rows]):
                model, pool = self.reference("online", index), self._pool(np.flatnonzero(rows))
                held_out.append(Setup(model, pool, tuple(compress(keys, others))))
        shadow = held_out[0] if held_out else None
        if needs.every_record:
            shadow = Setup(keys[0], references=tuple(keys))
        target = Setup(self.target, references=tuple(keys))
        return Setups(target, shadow, tuple(held_out), bool(keys) or needs.online)

    def _held_out_count(self, needs: Needs) -> int:
        """Only the first is held out if attacking more would be costly or misleading."""
        is_memorised = needs.every_record and self._online.shape[1] < TOO_MANY_TO_MEMORISE
        return 1 if is_memorised or needs.is_costly else max(1, self.most_held_out)

    def _offline_setups(self, needs: Needs) -> Setups:
        inside = self._first(self._offline, needs)
        keys = [self.reference("reference", i) for i in range(len(inside))]
        # The shadow is the one whose members the others have seen least.
        index = int(np.argmin([inside[:, own].mean() if own.any() else np.inf for own in inside]))
        others = tuple(key for i, key in enumerate(keys) if i != index and needs.calibrated)
        out, shadow, context = (~np.delete(inside, index, axis=0)).sum(axis=0), None, ()
        if inside[index].any() and (others or not needs.calibrated):
            enough = max(bool(others), np.quantile(out[inside[index]], 0.5, method="lower"))
            if _can_learn_from(inside[index, (usable := out >= enough)]):
                parts = [self._population[each] for each in (usable, ~usable) if each.any()]
                pools = ("candidates", *map(self._pool, parts))
                context = pools if needs.every_record else ()  # type: ignore[assignment]
                shadow = Setup(keys[index], pools[1], others, context)
        as_shadow = shadow and needs.learns and needs.source != "rotated"
        references = others if as_shadow or not needs.calibrated else tuple(keys)
        target = Setup(self.target, "candidates", references, context * self.asks_about_population)
        return Setups(target, shadow, (shadow,) if shadow else (), online=False)

    def _first(self, inside: Mask, needs: Needs) -> Mask:
        """The references that an attack uses, if its settings ask for fewer than there are."""
        if not needs.calibrated:
            return inside
        if needs.references > len(inside):
            raise InapplicableError(f"is set to use over the {len(inside)} references there are.")
        return inside[: needs.references]

    def _pool(self, rows: Ints) -> Pool:
        if np.array_equal(rows, self.pools["candidates"]):
            return "candidates"
        self.pools[name := make_key(rows.tobytes().hex())] = rows
        return name

    def _add_model(self, key: str, role: Role, index: int, function: str = "given") -> str:
        place = {"split": self.split, "role": role, "index": index, "seed": self.seed}
        spec = ModelSpec(key=key, recipe=self.job_recipe, function=function, **place)
        return self.graph.add(spec, [self.split], self.label).key

    job_recipe = STUDENT.model_copy(update={"shard_size": MAX_REFERENCES})
    """A training function's models have no recipe. This one puts them all into one job."""


def _can_learn_from(member: Mask) -> bool:
    return min(member.sum(), (~member).sum()) >= FEWEST_TO_LEARN_FROM
