"""Which code each kind of result depends on.

A digest follows every import from its roots, so new code is covered unless it is excused here.
"""

from collections.abc import Iterable

from miaudit.config.queries import Query
from miaudit.config.recipe import Custom, Recipe
from miaudit.config.tasks import TASKS
from miaudit.specs import Role
from miaudit.store.code import code_digest

# These decide no result, or decide it through values that are in the key already.
_PLUMBING = (
    "config",
    "errors",
    "progress",
    "specs",
    "threads",
    "store",
    "training.checkpoints",
    "training.slots",
)
# These serve only models that are not miaudit's own networks.
_FOR_ESTIMATORS = {
    *("models", "records", "tasks.classes", "tasks.examples", "tasks.probabilities"),
    *("training.fitting", "training.wrapped"),
}
_TASKS = tuple(path.partition(":")[0] for path in TASKS.values())
_NETWORKS = {"mlp": "mlp", "cnn": "cnn", "transformer": "text", "custom": "custom"}
_LABELS = {"extraction.distance.measure", "extraction.domain", "extraction.flat"}
_QUERIES = {
    "gradient_norm": {"signals.gradients"},
    "sensitivity": {"signals.sensitivity"},
    "crafted": {"signals.crafting"},
    "stationarity": {"signals.stationarity"},
    "influence": {"extraction.influence", "extraction.domain", "extraction.flat"},
    "prediction": _LABELS,
    "gradient": {*_LABELS, "extraction.distance.gradient"},
    "walks": {*_LABELS, "extraction.distance.walks"},
    "hopskipjump": {*_LABELS, "extraction.distance.hopskipjump"},
}
_OPTIONAL_IN_TRAINING = {
    *(f"training.networks.{name}" for name in [*_NETWORKS.values(), "vision"]),
    *("training.privacy", "training.distillation", "training.best_epoch"),
}


def _digest(*roots: str, without: Iterable[str] = (), estimators: bool = False) -> str:
    excused = {*_PLUMBING, *without, *(() if estimators else _FOR_ESTIMATORS)}
    excused_modules = sorted(f"miaudit.{name}" for name in excused)
    return code_digest(*roots, without=tuple(excused_modules))


def reader_code(reader: str) -> str:
    return _digest(reader.partition(":")[0])


def split_code() -> str:
    return _digest("miaudit.data.splits", "miaudit.data.membership")


def training_code(recipe: Recipe, role: Role) -> str:
    if recipe.estimator:
        roots = ("training.roles", "training.wrapped", "signals.predictions")
        unused = ("records", "models.network", "training.feed")
        return _digest(
            *(f"miaudit.{each}" for each in roots), *_TASKS, without=unused, estimators=True
        )
    used = {
        f"training.networks.{_NETWORKS.get(recipe.network.kind, 'vision')}": True,
        "training.privacy": recipe.privacy is not None,
        "training.distillation": role in ("student", "tracer"),
        "training.best_epoch": recipe.keep == "best",
    }
    optional = {name for name in _OPTIONAL_IN_TRAINING if not used.get(name)}
    own = [recipe.network.factory.partition(":")[0]] if isinstance(recipe.network, Custom) else []
    root = "miaudit.extraction.surrogates" if role == "surrogate" else "miaudit.training.shard"
    return _digest(root, *own, without=optional)


def scoring_code(query: Query) -> str:
    """The network's code is in the model's key, and so in the table's."""
    unused = set().union(*_QUERIES.values()) - _QUERIES.get(query.kind, set())
    return _digest("miaudit.signals.querier", *_TASKS, without=unused | _OPTIONAL_IN_TRAINING)


def attack_code(attack: type) -> str:
    roots = "miaudit.attacks.stage", attack.__module__, *_TASKS
    return _digest(*roots, without={"attacks.registry"})


def evaluation_code() -> str:
    return _digest("miaudit.evaluation.stage", *_TASKS, without={"attacks"})


def verdict_code() -> str:
    return _digest("miaudit.evaluation.summary", *_TASKS, without={"attacks"})


def report_code(module: str) -> str:
    return _digest(module, without={"evaluation.stage", "evaluation.summary"})
