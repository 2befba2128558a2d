"""Job specs: what to make, and the key to store it under.

The planner writes them and the stages read them. They refer to each other by key.
"""

from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from miaudit.config.audit import Release
from miaudit.config.base import Settings
from miaudit.config.data import SplitSettings, UserData
from miaudit.config.displays import FigureSettings, TableSettings
from miaudit.config.extraction import Extraction
from miaudit.config.queries import Query
from miaudit.config.recipe import Augmentation, Recipe
from miaudit.store.entries import Shelf

Pool = str
"""The name of some rows of a split.

A study has `candidates`, `shadow`, `reference` and `unknown_members`, which are the target's
members that are not candidates. `random` stands for made-up inputs. An audit's design adds others.
"""

Role = Literal[
    "target",  # the members: a secret half of the candidates
    "decoy",  # is the target in a control, and has seen no candidate
    "base",  # none of the data: the model that the others were fine-tuned from
    "shadow",  # a half of the shadow's pool
    "stand_in",  # a half of the candidates that the attacker draws: the online shadow
    "reference",  # a fresh half of the reference pool
    "fixed_reference",  # always the same half of the reference pool
    "online",  # complementary halves of the candidates
    "shadow_online",  # complementary halves of the shadow's pool
    "all_candidates",  # every candidate
    "student",  # a teacher's outputs on a half of the reference pool
    "tracer",  # a teacher's outputs on the whole reference pool, watched after each epoch
    "surrogate",  # a teacher's labels for made-up queries
]
TARGET_ROLES = ("target", "decoy")  # their training rows are secret, and are not stored


class Spec(Settings):
    shelves: ClassVar[tuple[Shelf, ...]]
    key: str


class DataSpec(Spec):
    shelves = ("data",)
    name: str
    file: UserData | None
    """None for a named data set."""
    local_files: dict[Path, str]
    """The checksums of files that have no published one."""


class SplitSpec(Spec):
    shelves = ("splits", "membership")
    data: str
    attacker_data: str | None
    settings: SplitSettings
    seed: int


class ModelSpec(Spec):
    shelves = ("models",)
    split: str
    role: Role
    index: int
    seed: int
    recipe: Recipe
    teacher: str | None = None
    watch: Pool | None = None
    """The pool on which a tracer is watched."""
    function: str | None = None
    """In place of the recipe, the key under which the store holds a training function."""


class SurrogateSpec(ModelSpec):
    """`seed` is the attacker's."""

    extraction: Extraction
    log: str
    """The key of the query log, which all budgets share."""
    budget: int


class ScoreSpec(Spec):
    shelves = ("scores",)
    split: str
    model: str
    pool: Pool
    query: Query
    augmentation: Augmentation | None
    view_seed: int
    crafted_on: tuple[str, ...] = ()
    """The references that crafted queries are optimised on."""
    prior: str | None = None
    """The model that influence is measured against."""
    limit: int | None = None
    """Ask about only the pool's first records, which are a random sample of it."""


Tables = dict[str, tuple[str, ...]]
"""One model's score tables by the kind of query: a key for each pool of the trial."""


class TrialSpec(Settings):
    model: Tables
    references: tuple[Tables, ...]
    population: "TrialSpec | None" = None
    base: Tables | None = None
    scored: int = 0
    """Which of the pools is to be scored."""

    def models(self) -> list[Tables]:
        return [
            self.model,
            *self.references,
            *filter(None, [self.base]),
            *(self.population.models() if self.population else ()),
        ]

    def tables(self) -> list[str]:
        return [key for model in self.models() for keys in model.values() for key in keys]


class JudgedAttack(Settings):
    key: str
    evaluation: str
    held_out: tuple[Pool, ...]
    """The pool on which each of its held-out models was attacked."""
    online: bool
    shows_expected_leak: bool
    """Whether it uses references, and its scorer did not train on the held-out models."""
    reads_file: bool
    combines: bool


class PeopleSpec(Settings):
    """Where to look up whose records an attack scores."""

    split: str
    held_out: tuple[Pool, ...]
    """The pool on which each held-out model is attacked."""


class AttackSpec(Spec):
    shelves = ("attacks",)
    name: str
    settings: dict[str, Any]
    seed: int
    """A stream of its own, never the split's seed."""
    target: TrialSpec
    shadow: TrialSpec | None
    """The shadow model that the attack is fitted on."""
    held_out: tuple[TrialSpec, ...] = ()
    """Models with known members that are attacked like the target. The first sets thresholds."""
    folds: tuple[TrialSpec, ...] = ()
    """Without a hold-out, the fold models, whose pooled scores stand for the target's."""
    data: tuple[str, ...] = ()
    """Where the records' inputs are, for an attack that needs them."""
    parts: dict[str, JudgedAttack] = Field(default_factory=dict)
    """The attacks whose scores it combines."""
    people: PeopleSpec | None = None
    """Given if the unit is the person."""

    def trials(self) -> list[TrialSpec]:
        return [self.target, *filter(None, [self.shadow]), *self.held_out, *self.folds]


class EvaluationSpec(Spec):
    shelves = ("evaluations",)
    attack: str
    split: str
    target: str
    target_logits: str
    folds: tuple[str, ...] = ()
    """The fold models' tables of logits, in an audit without a hold-out."""
    surrogate: str | None = None
    surrogate_logits: str | None = None
    fprs: tuple[float, ...]
    models: tuple[str, ...]
    """The attacker's models that the scores depend on."""
    threshold_models: tuple[str, ...]
    """Further models, which only set thresholds."""
    tables: tuple[str, ...]
    """The score tables that the scores depend on."""


class VerdictSpec(Spec):
    shelves = ("evaluations",)
    split: str
    attacks: dict[str, JudgedAttack]
    target: str
    """The target's score table on the candidates."""
    folds: tuple[str, ...] = ()
    """The fold models' tables, in an audit without a hold-out."""
    references: tuple[str, ...]
    """The references' tables on the candidates."""
    base: str | None = None
    """The base model's table on the candidates, if there is one."""
    online: bool
    """Whether those references trained on some candidates."""
    substitute: bool
    """Whether their recipe, data or size is not the target's."""
    release: Release
    contents: str | None
    """The table of a search of the target's file."""
    labels_only: bool = False
    chosen_attacks: bool = False
    """Whether the user chose the attacks, and so may have left out the strong ones."""
    fail_above: float | None = None


class Result(Settings):
    """A row of the metrics: what was run, and the key of its evaluation."""

    evaluation: str
    columns: dict[str, str | int | float | bool]


class ReportSpec(Settings):
    """Some results, and the tables and figures to make of them."""

    results: tuple[Result, ...]
    verdicts: dict[str, dict[int, str]] = Field(default_factory=dict)
    """The key of each verdict, by study and seed."""
    tables: dict[str, TableSettings] = Field(default_factory=dict)
    figures: dict[str, FigureSettings] = Field(default_factory=dict)
