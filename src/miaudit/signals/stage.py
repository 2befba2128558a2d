"""The scoring stage: make the score tables that the store lacks."""

import logging

from miaudit.progress import Progress
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store

log = logging.getLogger(__name__)


def score_models(store: Store, specs: list[ScoreSpec], device: str) -> None:
    """`specs` share a split. If their queries are crafted, they share those too."""
    lacking = [spec for spec in specs if not store.has("scores", spec.key)]
    log.debug("Making %d of %d score tables", len(lacking), len(specs))
    if not lacking:
        return
    from miaudit.models.hardware import choose_device
    from miaudit.signals.examiner import Examiner

    examiner = Examiner(store, lacking[0].split, choose_device(device))
    if lacking[0].crafted_on:
        examiner.score_crafted(lacking)
        return
    progress = Progress(f"Making {len(lacking)} score tables", len(lacking))
    for spec in sorted(lacking, key=lambda spec: spec.model):
        examiner.score(spec)
        progress.advance()
