"""Every task by name."""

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
}


def task_class(name: str) -> "type[Task]":
    return resolve_name(TASKS[name])


def is_kind_of(name: str, general: str | None) -> bool:
    """Whether a task is `general` or a subclass of it. None stands for any task."""
    return general is None or issubclass(task_class(name), task_class(general))


def _known(name: str) -> str:
    if name not in TASKS:
        raise ValueError(unknown("task", name, TASKS))
    return name


TaskName = Annotated[str, AfterValidator(_known)]
