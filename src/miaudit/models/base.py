"""What an audit needs of a model: the inputs that it takes, and its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import issparse

from miaudit.arrays import Array
from miaudit.config.tasks import DEFAULT_TASK
from miaudit.data.inputs import Inputs, take
from miaudit.errors import AuditError
from miaudit.models.named_outputs import Outputs, ReadingError, joined
from miaudit.models.reading import Gives, Reading, find_reading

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
    original_names: Callable[[Sequence[str]], tuple[str, ...]] | None = None
    """For a model whose exporter renamed its columns: from a table's names, those of `columns`."""


@dataclass(frozen=True)
class TrainingFunction:
    """Makes references."""

    name: str
    train: Callable[[Inputs, Array, int], "Model"]
    """From inputs, labels and a seed."""
    identity: Callable[[], object]
    """All that decides a model besides those."""
    in_threads: bool = False
    """Whether several may train at once."""
    is_substitute: bool = False
    """Whether it is a guess at the target's recipe."""
    caveat: str = ""


class Model(ABC):
    name: str
    """For the report: its kind, and nothing that it has learnt."""
    native: Any = None
    """The library's own object, where there is one."""
    task: str | None = None
    """The name of its task, if the model or the user says."""
    expects = Expectation()
    classes: Array | None = None
    """In the order of its outputs, if it names them."""
    column_names: Sequence[str] = ()
    """Names of its outputs, which may or may not be classes."""
    gives: Gives | None = None
    """None until its first predictions, where only those can tell."""
    outputs: Sequence[str] = ()
    """The words of --outputs, which settle an ambiguous reading."""
    is_target = False
    """An ambiguous target is refused, while a reference gets the likelier reading."""
    takes_sparse = False
    has_gradients = False
    numbers_at_once = NUMBERS_AT_ONCE
    _reading: Reading | None = None

    def predict(self, inputs: Inputs) -> Array:
        count, width = inputs.shape[0], int(np.prod(inputs.shape[1:]))
        if issparse(inputs) and self.takes_sparse:
            width = 1 + inputs.size // count
        size = max(1, self.numbers_at_once // width)
        batches = (take(inputs, slice(i, i + size)) for i in range(0, count, size))
        try:
            parts: list[Any] = [self._outputs(self.prepare(batch)) for batch in batches]
            whole = joined(parts) if isinstance(parts[0], dict) else np.concatenate(parts)
        except (AuditError, OSError, MemoryError):
            raise
        except Exception as error:  # users' code may raise anything
            raise AuditError(
                f"The model ({self.name}) fails on the records, each of shape {inputs.shape[1:]}: "
                f"{type(error).__name__}: {error}"
            ) from error
        for each in whole.values() if isinstance(whole, dict) else [whole]:
            if len(each) != count:
                raise AuditError(
                    f"The model ({self.name}) gives {len(each):,} predictions for "
                    f"{count:,} records."
                )
        return self._read(whole) if isinstance(whole, dict) else whole

    def prepare(self, inputs: Inputs) -> Inputs:
        """The records in the form that the model takes."""
        return inputs

    def training_function(self) -> TrainingFunction | None:
        """If the model carries its own recipe."""
        return None

    @abstractmethod
    def _outputs(self, inputs: Any) -> Array | Outputs:
        """An array is taken as it is. Named outputs get a reading, checked against their label."""

    def _read(self, outputs: Outputs) -> Array:
        if self.task not in (None, DEFAULT_TASK):  # only class scores need a reading
            if len(outputs) > 1:
                raise refuse_several_outputs(self.name)
            return next(iter(outputs.values()))
        try:
            if self._reading is None:
                self._reading = found = find_reading(
                    outputs, self.classes, self.gives, self.outputs, not self.is_target
                )
                self.gives, self.classes = found.gives, found.classes
                self.column_names = found.column_names
            return self._reading(outputs)
        except ReadingError as error:
            raise error.about(self.name) from None


def own_labels(predictions: Array) -> Array:
    """The labels among predictions that are labels, alone or each with its own score."""
    return predictions["label"] if predictions.dtype.names else predictions.ravel()


def refuse_regressor(name: str) -> AuditError:
    return AuditError(
        f"The model ({name}) is a regressor, or otherwise predicts no class. A regressor is "
        "audited as a scikit-learn estimator, or with --task regression as a function, a torch "
        "module or an endpoint."
    )


def refuse_several_outputs(name: str) -> AuditError:
    return AuditError(f"The model ({name}) has several outputs. Audit one at a time.")
