"""The extraction stage: make the surrogates that the store lacks."""

import logging

from miaudit.specs import SurrogateSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)


def extract(store: Store, specs: list[SurrogateSpec], device: str) -> None:
    """Make the missing surrogates of `specs`, which share a query log."""
    if lacking := [spec for spec in specs if not store.has("models", spec.key)]:
        from miaudit.extraction.surrogates import make_surrogates
        from miaudit.training.hardware import choose_device

        make_surrogates(store, lacking, choose_device(device))
    for spec in specs:
        spent = store.facts("models", spec.key)["queries"]
        level = logging.INFO if spent < spec.budget else logging.DEBUG
        log.log(level, "A surrogate from %d queries, of a budget of %d", spent, spec.budget)
