"""Settings of the tables and figures that show the studies' results."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from miaudit.config.base import Settings
from miaudit.config.tasks import TASKS, task_class

if TYPE_CHECKING:
    from miaudit.tasks.base import Task


def utility_metrics() -> "dict[str, type[Task]]":
    """Return every task's utility columns, such as `test_accuracy`, each with its task."""
    tasks = [task for task in map(task_class, TASKS) if task.utility_name]
    return {f"{part}_{task.utility_name}": task for task in tasks for part in ("train", "test")}


def other_metrics() -> dict[str, str]:
    """Return every task's further columns of quality, such as `test_rmse`, each with its title."""
    titles = [pair for task in map(task_class, TASKS) for pair in task.metric_titles.items()]
    return {f"{part}_{name}": title for name, title in titles for part in ("train", "test")}


def metric_names(fprs: Iterable[float]) -> list[str]:
    """Return the columns of `metrics.csv` that a table or figure can average over seeds."""
    at_fpr = ("tpr_at_fpr", "threshold_tpr", "threshold_fpr")
    return [
        *("auc", "balanced_accuracy", "best_balanced_accuracy"),
        *utility_metrics(),
        *other_metrics(),
        *("models_trained", "target_queries", "noise_multiplier", "epsilon"),
        *("fidelity", "surrogate_accuracy"),
        *(f"{name}_{fpr:g}" for fpr in fprs for name in at_fpr),
    ]


class Display(Settings):
    title: str
    """The caption."""
    studies: tuple[str, ...] = ()
    """Names or patterns such as `cifar10_*`. Only those selected by `run` appear."""
    attacks: tuple[str, ...] = ()
    """The attacks to show, and so to run. By default all of each study's."""
    metrics: tuple[str, ...] = ("tpr_at_fpr_0.001", "auc", "balanced_accuracy")
    """Columns of `metrics.csv` to show."""
    overlays: tuple[str, ...] = ()
    """Config files to suggest if no selected study belongs to this table or figure."""


class TableSettings(Display):
    """Written as CSV, Markdown and LaTeX."""

    layout: Literal[
        "attacks",
        "studies",
        "accuracy",
        "time",
        "signals",
        "splits",
        "datasets",
        "extraction",
        "defenses",
    ] = "attacks"
    """The shape of the Markdown and LaTeX."""


class FigureSettings(Display):
    """Written as PNG and PDF."""

    layout: Literal["roc", "lines", "bars", "matrix", "calibration", "scores"] = "roc"
    """The kind of plot."""
    x: str = "study"
    """For `lines`, `bars` and `matrix`: the column of `metrics.csv` along the horizontal axis."""
    by: str = "attack"
    """For `lines`, `bars` and `matrix`: the column that tells the series, or the rows, apart."""
