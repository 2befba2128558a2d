"""Saving a trained network in the store, and loading any stored model as a network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from miaudit.arrays import Array
from miaudit.config.recipe import STUDENT, Recipe
from miaudit.data.dataset import Dataset
from miaudit.specs import ModelSpec
from miaudit.store.entries import Store, check_format
from miaudit.training.build import build_network
from miaudit.training.entries import FORMAT_VERSION, is_network

WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """A frozen network in evaluation mode, and the recipe that says how to feed it."""

    network: nn.Module
    recipe: Recipe


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    """Write a safetensors file, which takes only contiguous tensors that share no memory."""
    layout = torch.contiguous_format
    save_file({n: t.to("cpu", copy=True, memory_format=layout) for n, t in tensors.items()}, path)


def save_model(
    store: Store,
    spec: ModelSpec,
    network: nn.Module,
    dataset: Dataset,
    arrays: dict[str, Array],
    facts: dict[str, Any],
) -> None:
    """Store the network's weights, with `arrays` as .npy files and `facts` in the manifest."""
    with store.create("models", spec.key) as entry:
        save_tensors(network.state_dict(), entry.folder / WEIGHTS)
        for name, array in arrays.items():
            np.save(entry.folder / f"{name}.npy", array)
        entry.facts |= facts | {
            "format_version": FORMAT_VERSION,
            "role": spec.role,
            "index": spec.index,
            "recipe": spec.recipe.identity(),
            "record_shape": dataset.record_shape,
            "classes": len(dataset.class_names),
            "arrays": list(arrays),
        }


def load_model(store: Store, key: str, device: torch.device) -> SavedModel:
    """Load a model onto `device`. An estimator, or a user's model, is wrapped as a network."""
    if not is_network(store, key):
        from miaudit.training.fitting import load_fitted
        from miaudit.training.wrapped import as_network

        network = as_network(load_fitted(store, key))
        return SavedModel(network.to(device).eval().requires_grad_(False), STUDENT)
    facts = store.facts("models", key)
    check_format(facts["format_version"], FORMAT_VERSION, store.folder("models", key))
    recipe = Recipe.model_validate(facts["recipe"])
    network = build_network(recipe, tuple(facts["record_shape"]), facts["classes"], seed=0)
    network.load_state_dict(load_file(store.file("models", key, WEIGHTS)))
    return SavedModel(network.to(device).eval().requires_grad_(False), recipe)
