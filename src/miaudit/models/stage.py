"""The training stage: make the models that the store lacks, and check them all."""

import logging

from miaudit.config.recipe import network_name
from miaudit.errors import AuditError
from miaudit.specs import ModelSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)


def train_models(store: Store, specs: list[ModelSpec], device: str) -> None:
    """`specs` share a split, a recipe and a teacher."""
    lacking = [spec for spec in specs if not store.has("models", spec.key)]
    log.debug("%d of %d models are already in the store", len(specs) - len(lacking), len(specs))
    if lacking:
        # torch takes seconds to import, which a job with nothing to do should not pay.
        from miaudit.models.hardware import choose_device
        from miaudit.models.shard import Shard

        title = f"Training {len(lacking)} × {network_name(specs[0].recipe.network)}"
        log.debug(title)
        Shard(store, lacking, choose_device(device)).train(title)
    for spec in specs:
        _check_accuracy(store, spec)


def _check_accuracy(store: Store, spec: ModelSpec) -> None:
    """A model that learnt nothing leaks nothing, and would make the audit look clean."""
    facts = store.facts("models", spec.key)
    reached, floor = facts["train_accuracy"], spec.recipe.min_accuracy
    name = f"{spec.role} {spec.index} of seed {spec.seed} ({network_name(spec.recipe.network)})"
    log.debug("%s: %.1f%% on its training set", name, 100 * reached)
    if floor is not None and spec.teacher is None:
        failed, bar = reached < floor, f"under the recipe's min_accuracy of {floor:.1%}"
    else:
        # A student never sees labels, so the recipe's floor does not fit it; 0 still waives this.
        failed = reached <= facts["commonest_class"] and floor != 0
        bar = f"no better than always guessing one class ({facts['commonest_class']:.1%})"
    if failed:
        raise AuditError(
            f"The model {name} reached {reached:.1%} on its own training set, {bar}. Change the "
            "recipe's learning_rate or epochs or, if so weak a model is intended, its min_accuracy."
        )
