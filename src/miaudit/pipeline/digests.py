"""Which code each kind of result depends on.

A digest follows every import from its roots, so new code is covered unless it is excused here.
"""

from miaudit.config.queries import Query
from miaudit.config.recipe import Custom, Recipe
from miaudit.specs import Role
from miaudit.store.code import code_digest

# These decide no result, or decide it through values that are in the key already.
_PLUMBING = ("config", "errors", "progress", "specs", "store", "models.checkpoints", "models.slots")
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
    *(f"models.networks.{name}" for name in [*_NETWORKS.values(), "vision"]),
    *("models.privacy", "models.distillation", "models.best_epoch"),
}


def _digest(*roots: str, without: set[str] | None = None) -> str:
    excused = sorted(f"miaudit.{name}" for name in {*_PLUMBING, *(without or ())})
    return code_digest(*roots, without=tuple(excused))


def reader_code(reader: str) -> str:
    return _digest(reader.partition(":")[0])


def split_code() -> str:
    return _digest("miaudit.data.splits", "miaudit.data.membership")


def training_code(recipe: Recipe, role: Role) -> str:
    used = {
        f"models.networks.{_NETWORKS.get(recipe.network.kind, 'vision')}": True,
        "models.privacy": recipe.privacy is not None,
        "models.distillation": role in ("student", "tracer"),
        "models.best_epoch": recipe.keep == "best",
    }
    unused = {name for name in _OPTIONAL_IN_TRAINING if not used.get(name)}
    own = [recipe.network.factory.partition(":")[0]] if isinstance(recipe.network, Custom) else []
    root = "miaudit.extraction.surrogates" if role == "surrogate" else "miaudit.models.shard"
    return _digest(root, *own, without=unused)


def scoring_code(query: Query) -> str:
    """The network's code is in the model's key, and so in the table's."""
    unused = set().union(*_QUERIES.values()) - _QUERIES.get(query.kind, set())
    return _digest("miaudit.signals.examiner", without=unused | _OPTIONAL_IN_TRAINING)


def attack_code(attack: type) -> str:
    return _digest("miaudit.attacks.stage", attack.__module__, without={"attacks.registry"})


def evaluation_code() -> str:
    return _digest("miaudit.evaluation.stage")


def report_code(module: str) -> str:
    return _digest(module, without={"evaluation.stage"})
