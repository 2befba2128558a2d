"""A training job: it trains models, and asks for their logits while they are in memory."""

from collections.abc import Collection

from miaudit.signals.stage import score_models
from miaudit.specs import ModelSpec, ScoreSpec
from miaudit.store.entries import Store
from miaudit.training.stage import train_models


def train_and_score(
    store: Store,
    specs: list[ModelSpec],
    tables: list[ScoreSpec],
    device: str,
    cores: int = 1,
    keep: Collection[str] = (),
) -> None:
    """The models in `keep` stay in memory for later jobs of this process."""

    def score(trained: list[ModelSpec]) -> None:
        keys = {spec.key for spec in trained}
        score_models(store, [table for table in tables if table.model in keys], device)
        for key in keys - set(keep):
            store.release("models", key)

    train_models(store, specs, device, score, cores)
