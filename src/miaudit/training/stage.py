"""The training stage: make the models that the store lacks, and check them all."""

import logging
from collections.abc import Callable

from miaudit.data.splits import load_split
from miaudit.errors import AuditError
from miaudit.specs import ModelSpec
from miaudit.store.entries import Store
from miaudit.training.roles import training_rows

log = logging.getLogger(__name__)


def train_models(
    store: Store,
    specs: list[ModelSpec],
    device: str,
    then: Callable[[list[ModelSpec]], None] = lambda trained: None,
    cores: int = 1,
) -> None:
    """`specs` share a split, a recipe and a teacher. `then` gets the new models as they finish."""
    lacking = [spec for spec in specs if not store.has("models", spec.key)]
    log.debug("%d of %d models are already in the store", len(specs) - len(lacking), len(specs))
    # The libraries take seconds to import, which a job with nothing to do should not pay.
    if lacking and (lacking[0].function or not lacking[0].recipe.is_network):
        from miaudit.training.fitting import fit_models

        split = load_split(store, lacking[0].split)
        rows = {spec: training_rows(store, split, spec) for spec in lacking}
        rows |= {spec: rows[spec][:0] for spec in lacking if spec.role == "base"}
        fit_models(store, split.data, rows, lambda spec: then([spec]), cores, device)
        lacking = []
    elif lacking:
        from miaudit.training.hardware import choose_device
        from miaudit.training.shard import Shard

        title = f"Training {len(lacking)} × {lacking[0].recipe.name}"
        log.debug(title)
        Shard(store, lacking, choose_device(device)).train(title)
    for spec in specs:
        # An audit's controls check its references, and a language model has no accuracy.
        if not (spec.function or spec.recipe.fine_tuning):
            _check_accuracy(store, spec)
    then(lacking)


def _check_accuracy(store: Store, spec: ModelSpec) -> None:
    """A model that learnt nothing leaks nothing, and would make the audit look clean."""
    facts = store.facts("models", spec.key)
    if "train_accuracy" not in facts:  # bare outputs have no utility
        return
    reached, floor = facts["train_accuracy"], spec.recipe.min_accuracy
    name = f"{spec.role} {spec.index} of seed {spec.seed} ({spec.recipe.name})"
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
