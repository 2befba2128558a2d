"""What an attack is: its settings, what it needs, and how it scores."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from pydantic import PositiveInt

from miaudit.arrays import Floats
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.config.base import Settings
from miaudit.config.data import Modality, SplitSettings
from miaudit.config.extraction import Extraction
from miaudit.config.queries import Query
from miaudit.config.recipe import Recipe

Scorer = Callable[[Trial], Floats]
"""A function that gives each record of a trial a score. Higher means member."""

Source = Literal[
    "offline",  # trained on the attacker's own data
    "online",  # trained on complementary halves of the records under attack
    "rotated",  # offline, and for the target the shadow is one more of them
    "all_candidates",  # one model, trained on every record under attack
    "distilled",  # students of the model under attack
    "traced",  # one such student, watched after each epoch
]


@dataclass(frozen=True)
class Allowance:
    """The design's numbers of views and references. An attack's settings may ask for others."""

    views: int
    references: int
    online_references: int
    base: bool = False
    """Whether it has the model that the target was fine-tuned from."""


FOR_ANY_TASK = {"logits", "leaves", "contents"}  # kinds of query

ANY_ALLOWANCE = Allowance(views=1, references=4, online_references=8)
"""For asking an attack what kind of thing it needs, before the counts are settled."""


@dataclass(frozen=True)
class Needs:
    """The queries and models that an attack needs. The planner derives its jobs and its cost."""

    of_model: tuple[Query, ...]
    """The queries to put to the attacked model."""
    of_references: tuple[Query, ...] = ()
    references: int = 0
    """How many reference models."""
    source: Source = "offline"
    learns: bool = False
    """Whether the scores depend on the shadow model. If not, that only sets thresholds."""
    population: bool = False
    """Whether trials have a population of other records to compare with."""
    every_record: bool = False
    """Whether trials hold the records' inputs and, if offline, the attacker's records too."""
    extraction: Extraction | None = None
    """If given, a surrogate made with `budget` queries is attacked in place of the model."""
    budget: int | None = None
    candidates: int | None = None
    """How many of the candidates to attack, if not all."""
    random_inputs: int = 0
    """How many made-up records form the trial's population."""
    access: Literal["labels", "confidences", "weights"] = "confidences"
    data: tuple[Modality, ...] = ("table", "images", "text")
    reads_logits: bool = False
    """Whether it reads the class logits themselves, and not only the task's signal."""
    reads_tokens: bool = False
    """Whether it reads a language model's signals for each token."""
    base: bool = False
    """Whether trials have the model that the others were fine-tuned from."""
    combines: bool = False
    """Whether its input is the scores of the other attacks on the same model."""
    proviso: str = ""
    """Anything more that the attack assumes."""

    @property
    def online(self) -> bool:
        return self.source in ("online", "all_candidates")

    @property
    def calibrated(self) -> bool:
        """Whether its references have the target's recipe."""
        return bool(self.references) and self.source in ("offline", "online", "rotated")

    @property
    def queries(self) -> set[str]:
        return {query.kind for query in (*self.of_model, *self.of_references)}

    @property
    def needs_classes(self) -> bool:
        is_derived = self.extraction or (self.references and not self.calibrated)
        return bool(self.reads_logits or is_derived or self.queries - FOR_ANY_TASK)

    @property
    def is_costly(self) -> bool:
        """Whether attacking a further model takes more than that model's logits."""
        return self.needs_classes or self.access == "weights"

    @property
    def assumes(self) -> str:
        similar = self.extraction or (not self.online and (self.references or self.learns))
        parts = [self.access, similar and "similar data", self.online and "known candidates"]
        parts += [self.base and "base model", self.proviso]
        return ", ".join(part for part in parts if isinstance(part, str) and part)


class BaseAttack(Settings):
    """A membership inference attack. Its fields are its settings."""

    title: ClassVar[str]
    """Its name in tables."""
    trains_a_network: ClassVar[bool] = False
    """Whether it trains a scorer. Such an attack is slow, and shares its job with few others."""
    learns_direction: ClassVar[bool] = False
    """Whether it finds out by itself which way training moves the signal."""
    gives_log_odds: ClassVar[bool] = False
    """Whether its scores are the log-odds of membership."""
    one_record_suffices: ClassVar[bool] = False
    """Whether a person's score is the highest of their records' scores, and not a sum."""

    @abstractmethod
    def needs(self, allowance: Allowance) -> Needs: ...

    def runs(self) -> list[Self]:
        """Return this attack, or one attack for each of its query budgets."""
        return [self]

    def without_shadow(self) -> Self | None:
        """The attack with settings under which it learns nothing, if there are such."""
        return None

    def objection(self, recipe: Recipe, split: SplitSettings) -> str | None:
        """Why it does not apply to such a target, if it does not."""
        return None

    def columns(self) -> dict[str, str]:
        """Settings that belong in `metrics.csv`."""
        return {}


class Attack(BaseAttack):
    """An attack that is fitted on a shadow model, whose members it knows."""

    @abstractmethod
    def fit(self, rehearsal: Rehearsal) -> Scorer:
        """Learn from the shadow model, and return the scorer. Only that meets the target."""


class ShadowFreeAttack(BaseAttack):
    """An attack that knows no model's members, and so sets its own threshold."""

    @abstractmethod
    def score(self, trial: Trial) -> Floats: ...

    @abstractmethod
    def threshold(self, trial: Trial) -> float:
        """Return the score above which a record is called a member."""


class ReferenceAttack(Attack):
    """An attack that compares the model with reference models."""

    references: PositiveInt | None = None
    """How many reference models. By default the study's."""

    def count(self, allowance: Allowance, source: Source = "offline") -> int:
        default = allowance.online_references if source == "online" else allowance.references
        return self.references or default
