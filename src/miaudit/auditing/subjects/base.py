"""What an audit needs of a model: the inputs that it takes, and its replies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from miaudit.arrays import Array
from miaudit.errors import AuditError

Inputs: TypeAlias = pd.DataFrame | np.ndarray

NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Expectation:
    """What a model says of its inputs."""

    columns: tuple[str, ...] = ()
    width: int | None = None
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """The values that it knows, by column; under "" those whose column it does not say."""
    numbers_only: bool = False
    wants_category_type: bool = False
    """Whether it tells its categorical columns by pandas' type for them."""


@dataclass(frozen=True)
class Trainer:
    """Makes references."""

    name: str
    train: Callable[[Inputs, Array, int], "Subject"]
    """From inputs, labels and a seed."""
    identity: Callable[[], object]
    """All that decides a model besides those."""
    in_threads: bool = False
    """Whether several may train at once."""
    stands_in: bool = False
    """Whether it is a guess at the target's recipe."""
    caveat: str = ""


class Subject(ABC):
    name: str
    """For the report: its kind, and nothing that it has learnt."""
    expects = Expectation()
    classes: Array | None = None
    """In the order of its outputs, if it names them."""
    column_names: Sequence[str] = ()
    """Names of its outputs, which may or may not be classes."""
    gives: Literal["labels", "probabilities", "logits"] | None = None
    """None where only its replies can tell."""
    numbers_at_once = NUMBERS_AT_ONCE

    def ask(self, inputs: Inputs) -> Array:
        size = max(1, self.numbers_at_once // int(np.prod(inputs.shape[1:])))
        batches = (take(inputs, slice(i, i + size)) for i in range(0, len(inputs), size))
        try:
            return np.concatenate([self._ask(self.prepare(batch)) for batch in batches])
        except (AuditError, OSError, MemoryError):
            raise
        except Exception as error:  # users' code may raise anything
            raise AuditError(
                f"The model ({self.name}) fails on the records, each of shape {inputs.shape[1:]}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def prepare(self, inputs: Inputs) -> Inputs:
        """The records in the form that the model takes."""
        return inputs

    def trainer(self) -> Trainer | None:
        """If the model carries its own recipe."""
        return None

    @abstractmethod
    def _ask(self, inputs: Any) -> Array: ...


def take(inputs: Inputs, rows: Array | slice) -> Inputs:
    return inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows]


def as_numbers(inputs: Inputs, kind: Any = None) -> Array:
    if isinstance(inputs, pd.DataFrame):
        return inputs.to_numpy(kind or float, na_value=np.nan)
    return inputs.astype(kind or inputs.dtype, copy=False)


def refuse_regressor(name: str) -> AuditError:
    return AuditError(
        f"The model ({name}) is a regressor, or otherwise predicts no class. miaudit audits "
        "classifiers only."
    )
