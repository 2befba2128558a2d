"""The scoring stage: make the score tables that the store lacks."""

import logging
from functools import cache

from miaudit.config.queries import OF_THE_FILE
from miaudit.progress import Progress
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store
from miaudit.training.entries import is_network

log = logging.getLogger(__name__)


def score_models(store: Store, specs: list[ScoreSpec], device: str) -> None:
    """Make the tables of `specs`, which share a split and any crafted queries."""
    lacking = [spec for spec in specs if not store.has("scores", spec.key)]
    log.debug("Making %d of %d score tables", len(lacking), len(specs))

    @cache
    def querier():  # type: ignore[no-untyped-def]
        # torch takes seconds to import, and an estimator's predictions do not need it.
        from miaudit.signals.querier import Querier
        from miaudit.training.hardware import choose_device

        return Querier(store, lacking[0].split, choose_device(device))

    if lacking and lacking[0].crafted_on:
        querier().score_crafted(lacking)
        return
    progress = Progress(f"Making {len(lacking)} score tables", len(lacking))
    for spec in sorted(lacking, key=lambda spec: spec.model):
        kind, is_own = spec.query.kind, is_network(store, spec.model)
        if kind in OF_THE_FILE and not (kind == "stationarity" and is_own):
            from miaudit.signals.inspection import inspect_file

            inspect_file(store, spec)
        elif kind in ("logits", "prediction") and not is_own:
            from miaudit.signals.predictions import score_fitted

            score_fitted(store, spec, device)
        else:
            querier().score(spec)
        progress.advance()
