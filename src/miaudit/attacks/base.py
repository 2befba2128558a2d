"""What an attack is: its settings, what it needs, and how it scores."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import PositiveInt

from miaudit.arrays import Floats
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.config.base import Settings
from miaudit.config.data import Modality
from miaudit.config.queries import Query

Scorer = Callable[[Trial], Floats]
"""Gives each record a score. Higher means member."""

Source = Literal[
    "offline",  # trained on the attacker's own data
    "online",  # trained on complementary halves of the records under attack
    "distilled",  # students of the model under attack
    "traced",  # one such student, watched after each epoch
]


@dataclass(frozen=True)
class Allowance:
    """The study's counts, which hold unless an attack's settings give others."""

    views: int
    references: int
    online_references: int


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
    access: Literal["labels", "confidences", "weights"] = "confidences"
    data: tuple[Modality, ...] = ("table", "images", "text")


class Attack(Settings):
    """The fields are the attack's settings."""

    title: ClassVar[str]
    """Its name in tables."""
    trains_a_network: ClassVar[bool] = False
    """If so, it gets a job of its own."""

    @abstractmethod
    def needs(self, allowance: Allowance) -> Needs: ...

    @abstractmethod
    def fit(self, rehearsal: Rehearsal) -> Scorer:
        """The target's trial reaches the returned scorer, and nothing earlier."""

    def columns(self) -> dict[str, str]:
        """Settings that belong in `metrics.csv`."""
        return {}


class ReferenceAttack(Attack):
    references: PositiveInt | None = None
    """How many reference models. By default the study's."""

    def count(self, allowance: Allowance, source: Source = "offline") -> int:
        default = allowance.online_references if source == "online" else allowance.references
        return self.references or default
