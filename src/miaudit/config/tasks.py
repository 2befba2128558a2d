"""Every task by name."""

import re
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from miaudit.errors import unknown

if TYPE_CHECKING:
    from miaudit.tasks.base import Task

DEFAULT_TASK = "classification"
TASKS = {
    "classification": "miaudit.tasks.classification:Classification",
    "regression": "miaudit.tasks.regression:Regression",
    "causal_lm": "miaudit.tasks.causal_lm:CausalLm",
    "multilabel": "miaudit.tasks.multilabel:Multilabel",
    "multioutput": "miaudit.tasks.multioutput:Multioutput",
    "outputs": "miaudit.tasks.outputs:BareOutputs",
    "survival": "miaudit.tasks.survival:Survival",
}
WITH_SEVERAL_LABELS = {"classification": "multilabel", "regression": "multioutput"}
# Other names that users may type. Case, spaces, hyphens and underscores do not count.
SPELLINGS = {
    "classification": ("classifier", "binary", "multiclass"),
    "regression": ("regressor",),
    "multilabel": ("multilabel classification", "multioutput classification"),
    "multioutput": ("multioutput regression", "multitarget", "multitarget regression"),
    "outputs": ("output", "bare", "bare outputs", "score", "scores", "anomaly", "quantile"),
    "survival": ("cox", "time to event"),
}


def task_class(name: str) -> "type[Task]":
    return resolve_name(TASKS[name])


def is_kind_of(name: str, general: str | None) -> bool:
    """Whether a task is `general` or a subclass of it. None stands for any task."""
    return general is None or issubclass(task_class(name), task_class(general))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _known(name: str) -> str:
    for task in TASKS:
        if _plain(name) in map(_plain, (task, *SPELLINGS.get(task, ()))):
            return task
    raise ValueError(unknown("task", name, TASKS))


TaskName = Annotated[str, AfterValidator(_known)]
