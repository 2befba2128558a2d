"""What either kind of audit gathers, before any attack runs."""

from dataclasses import dataclass, field
from typing import Any

from miaudit.arrays import Floats
from miaudit.auditing.evidence import Evidence
from miaudit.auditing.truth import Truth


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    truth: Truth
    attacks: tuple[str, ...]
    class_names: list[str]
    model: str
    """Its kind."""
    target_size: int
    reference_sizes: list[int]
    recipe: str = "your score tables"
    """What the references are."""
    stands_in: bool = False
    features: Floats | None = None
    """Of the first candidates, for the blind control."""
    feature_names: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    hashes: dict[str, Any] = field(default_factory=dict)
