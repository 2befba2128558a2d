"""A design says which records each model trains on. Studies and audits differ in it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from miaudit.attacks.base import Allowance, Needs
from miaudit.config.audit import Release
from miaudit.config.data import Modality
from miaudit.config.recipe import Recipe
from miaudit.pipeline import digests
from miaudit.pipeline.graph import Graph
from miaudit.specs import TARGET_ROLES, ModelSpec, Pool, Role, ScoreSpec
from miaudit.store.keys import make_key

Columns = dict[str, str | int | float | bool]


@dataclass(frozen=True)
class Setup:
    """A model to attack, the records to score, and the references to compare it with."""

    model: str
    pool: Pool = "candidates"
    references: tuple[str, ...] = ()
    context: tuple[Pool, ...] = ()
    """Every pool that the models are asked about, where that is more than `pool`."""
    population: Pool | None = None
    """The records that RMIA compares with, where those are not `pool` itself."""


@dataclass(frozen=True)
class Setups:
    target: Setup
    shadow: Setup | None
    """The shadow model that the attack is fitted on."""
    held_out: tuple[Setup, ...]
    """Models with known members, which are attacked like the target."""
    online: bool
    """Whether the references train on some candidates."""
    folds: tuple[Setup, ...] = ()
    """Those of `Design.fold_models`."""


class Design(ABC):
    """Plans one target's models: it adds each to `graph` on request, and returns its key."""

    graph: Graph
    seed: int
    label: str
    """For the names of jobs and logs."""
    data: tuple[str, ...]
    split: str
    target: str
    base: str | None = None
    """The key of the model that the target was fine-tuned from, if the design has it."""
    recipe: Recipe
    """That of the attacker's networks, and of the references unless the design has another."""
    allowance: Allowance
    task: str
    modality: Modality
    gradients: frozenset[str]
    """Whose gradients are at hand: `target`, `references`, both or neither."""
    substitute = False
    """Whether the references differ from the target in recipe, data or size."""
    labels_only = False
    by_person = False
    """Whether the split keeps each person's records together, so that people are scored."""
    release: Release | None = None
    """What the attacker is given. None for as much as the attacks need."""
    has_file = True
    """Whether the target's file is at hand."""

    @abstractmethod
    def setups(self, needs: Needs) -> Setups:
        """Choose an attack's models. The planner adds those derived from the attacked one."""

    @abstractmethod
    def columns(self) -> Columns:
        """Return the columns of `metrics.csv` that describe the design."""

    def fold_models(self) -> tuple[str, ...]:
        """The models that are attacked in place of a target that has no non-members."""
        return ()

    def recipe_key(self, recipe: Recipe) -> str:
        return make_key(recipe.identity())

    def code(self, digest: Callable[..., str], *arguments: Any) -> str:
        """The part of a key that stands for the code."""
        return digest(*arguments)

    def add_table(self, spec: ScoreSpec, *helpers: str) -> str:
        return self.graph.add(spec, [self.split, spec.model, *helpers], self.label).key

    def model(
        self,
        role: Role,
        index: int = 0,
        teacher: str | None = None,
        watch: Pool | None = None,
        recipe: Recipe | None = None,
    ) -> str:
        """A model that miaudit trains by a recipe. A target or a base is given its own."""
        assert (recipe is not None) == (role in (*TARGET_ROLES, "base"))
        recipe = recipe or (self.recipe.undefended() if teacher else self.recipe)
        if role == "all_candidates" and recipe.estimator:  # its gradients are needed
            recipe = recipe.undefended()
        code = self.code(digests.training_code, recipe, role)
        spec = ModelSpec(
            key=make_key(self.split, role, index, self.recipe_key(recipe), teacher, watch, code),
            split=self.split,
            role=role,
            index=index,
            seed=self.seed,
            recipe=recipe,
            teacher=teacher,
            watch=watch,
        )
        return self.graph.add(spec, [self.split, teacher], self.label).key
