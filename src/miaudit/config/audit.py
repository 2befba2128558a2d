"""Settings of an audit of a user's own model."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from miaudit.config.base import Settings
from miaudit.config.tasks import TaskName

MAX_REFERENCES = 4_096

Release = Literal["file", "answers", "labels"]


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    return [given] if isinstance(given, int | float) else [str(each) for each in given]


def _joined(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list | tuple) else given


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed)]


class AuditSettings(Settings):
    """`miaudit audit --help` and docs/audit-options.md describe each."""

    format_version: int = Field(1, ge=1, le=1)
    label: Annotated[str | None, BeforeValidator(_joined)] = None
    task: TaskName | None = None
    id: str | None = None
    person: str | None = None
    group: str | None = None
    weight: str | None = None
    text: Names = Field((), max_length=2)
    image: str | None = None
    drop: Names = ()
    columns: Names = ()
    classes: Names = ()
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    image_size: PositiveInt | None = None
    mean: Numbers = (0.0,)
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_listed)] = (1.0,)
    outputs: str | None = None
    trust_pickle: bool = False
    definitions: str | None = None
    endpoint: str | None = None
    model_version: str | None = Field(None, min_length=1)
    train_version: str | None = Field(None, min_length=1)
    query_budget: PositiveInt | None = None
    rate: PositiveFloat = 10.0
    batch_size: PositiveInt = 256
    timeout: PositiveFloat = 30.0
    release: Release | None = None
    attacks: Names = ()
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)
    references: int | None = Field(None, ge=0, le=MAX_REFERENCES)
    seed: NonNegativeInt = 0
    base_rate: float = Field(0.1, gt=0, lt=1)
    fail_above: float | None = Field(None, ge=0, lt=1)
    cores: PositiveInt | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workflow_profile: Path | None = None
    fresh: bool = False

    @property
    def id_columns(self) -> tuple[str, ...]:
        """The columns that name records or people. Records are never compared by them."""
        return tuple(filter(None, (self.id, self.person)))
