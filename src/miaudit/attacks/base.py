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
"""Gives each record a score. Higher means member."""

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
    """The study's counts, which hold unless an attack's settings give others."""

    views: int
    references: int
    online_references: int


ANY_ALLOWANCE = Allowance(views=1, references=4, online_references=8)
"""For asking an attack what kind of thing it needs, before the counts are settled."""


@dataclass(frozen=True)
class Needs:
    """The planner derives an attack's jobs and its cost from this."""

    of_model: tuple[Query, ...]
    of_references: tuple[Query, ...] = ()
    references: int = 0
    source: Source = "offline"
    learns: bool = False
    """Whether the scores depend on the rehearsal. If not, it only sets thresholds."""
    population: bool = False
    every_record: bool = False
    """Whether trials hold the records' inputs and, if offline, the attacker's records too."""
    extraction: Extraction | None = None
    """If given, a surrogate made with `budget` queries stands in for the model."""
    budget: int | None = None
    candidates: int | None = None
    """Attack only so many of them."""
    random_inputs: int = 0
    """So many made-up records form the trial's population."""
    access: Literal["labels", "confidences", "weights"] = "confidences"
    data: tuple[Modality, ...] = ("table", "images", "text")
    reads_logits: bool = False
    """Whether it reads the class logits themselves, and not only the task's signal."""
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
        return bool(self.reads_logits or is_derived or self.queries != {"logits"})

    @property
    def needs_shadow(self) -> bool:
        """Whether `fit` looks at its rehearsal. `kkt` checks there that it applies."""
        return self.learns or self.access == "weights"

    @property
    def assumes(self) -> str:
        similar = self.extraction or (not self.online and (self.references or self.learns))
        parts = [self.access, similar and "similar data", self.online and "known candidates"]
        return ", ".join(part for part in [*parts, self.proviso] if isinstance(part, str) and part)


class BaseAttack(Settings):
    """The fields are the attack's settings."""

    title: ClassVar[str]
    """Its name in tables."""
    trains_a_network: ClassVar[bool] = False
    """If so, it is slow, and shares its job with few others."""

    @abstractmethod
    def needs(self, allowance: Allowance) -> Needs: ...

    def runs(self) -> list[Self]:
        """Itself, or one attack for each of its budgets."""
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
    """An attack that has a model of its own to rehearse on."""

    @abstractmethod
    def fit(self, rehearsal: Rehearsal) -> Scorer:
        """The target's trial reaches the returned scorer, and nothing earlier."""


class UnrehearsedAttack(BaseAttack):
    """An attack that knows no model's members, and so sets its own threshold."""

    @abstractmethod
    def score(self, trial: Trial) -> Floats: ...

    @abstractmethod
    def threshold(self, trial: Trial) -> float:
        """Records that score above it are called members."""


class ReferenceAttack(Attack):
    references: PositiveInt | None = None
    """How many reference models. By default the study's."""

    def count(self, allowance: Allowance, source: Source = "offline") -> int:
        default = allowance.online_references if source == "online" else allowance.references
        return self.references or default
