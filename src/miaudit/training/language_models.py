"""A study's language models. The store holds only the weights that were fine-tuned."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from miaudit.config.fine_tuning import FineTuning
from miaudit.models.base import Model
from miaudit.models.causal.fine_tuning import trainable
from miaudit.models.causal.model import Tuner
from miaudit.store.entries import Store
from miaudit.training.hardware import choose_device

WEIGHTS = "weights.safetensors"


def save_tuned(model: Model, folder: Path, is_base: bool) -> None:
    weights = {} if is_base else trainable(model.native)
    save_file(
        {name: each.detach().contiguous() for name, each in weights.items()}, folder / WEIGHTS
    )


def load_tuned(store: Store, key: str, device: str) -> Model:
    facts = store.facts("models", key)
    tuner = Tuner.of(FineTuning(**facts["recipe"]["fine_tuning"]))
    model = tuner.untrained(facts["seed"], choose_device(device))
    model.native.load_state_dict(load_file(store.file("models", key, WEIGHTS)), strict=False)
    return model
