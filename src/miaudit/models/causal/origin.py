"""Working out an audited model's base, tokenizer and recipe, from its folder and the options."""

import copy
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from miaudit.config.base import describe
from miaudit.config.fine_tuning import FineTuning
from miaudit.errors import AuditError
from miaudit.models.causal import loading
from miaudit.models.causal.encoding import Encoder
from miaudit.models.causal.loading import Base
from miaudit.models.causal.model import CausalModel, Tuner, is_peft
from miaudit.models.causal.recorded import recorded_settings

# Without either of these, a recipe says little about how much its models memorise.
DECISIVE = ("epochs", "learning_rate")
NOTED = (*DECISIVE, "batch_size", "schedule")
USUAL_ADAPTER_RATE = 2e-4
# These fields of an adapter's config do not affect training.
INCIDENTAL = {"base_model_name_or_path", "revision", "inference_mode", "auto_mapping"}


def set_up(
    model: CausalModel, base: Any, given: dict[str, Any], members: int, has_function: bool
) -> list[str]:
    """Load the model, give it its encoder, base and recipe, and return what had to be guessed.

    `base` and `given` are the user's --base and --recipe, which overrule what the folder records.
    With a training function, the recipe only says which tokens to score.
    """
    adapter = model.adapter()
    recorded = recorded_settings(model.folder, members) if model.folder else {}
    guessed: dict[str, Any] = {}
    if adapter is not None:
        recorded["adapter"] = {n: value for n, value in adapter.items() if n not in INCIDENTAL}
        recorded["base"] = adapter.get("base_model_name_or_path") or None
        recorded["revision"] = adapter.get("revision") or "main"
    stated = recorded | given
    if stated.get("adapter") is not None:
        guessed["learning_rate"] = USUAL_ADAPTER_RATE
    try:
        recipe = FineTuning.model_validate(guessed | stated)
    except ValidationError as error:
        raise AuditError(f"The recipe is not valid.\n{describe(error)}") from None
    model.base = _base(model, base or given.get("base"), recipe)
    tokenizer = _tokenizer(model)
    model.load_weights(model.base, len(tokenizer))
    model.name = f"Hugging Face {_inner(model.native).__class__.__name__}"
    model.encoder = Encoder.of(tokenizer, recipe, model.native.config)
    _check_parts(model)
    if has_function or not stated.keys() & {*DECISIVE, "adapter"}:
        return []
    if model.base is None:
        if given.keys() & {*DECISIVE, "adapter"}:
            raise AuditError("The recipe needs the model that fine-tuning started from: --base.")
        return ["The folder records a recipe, but not the model that it started from. Give --base."]
    is_guess = not stated.keys() >= {*DECISIVE}
    model.recipe = Tuner(model.base, model.encoder).function(is_guess)
    unknown = ", ".join(f"{name} {getattr(recipe, name)}" for name in NOTED if name not in stated)
    note = f"These settings of the references are guesses: {unknown}. State them in --recipe FILE."
    return [note] if unknown else []


def _base(model: CausalModel, named: Any, recipe: FineTuning) -> Base | None:
    """Return the base that the user names, or that is under a live adapter, or that is recorded."""
    if named is None and is_peft(model.native) and _leaves_base_alone(model.adapter() or {}):
        return Base(copy.deepcopy(model.native).unload())
    if (source := recipe.base if named is None else named) is None:
        return None
    if not isinstance(source, str | Path | torch.nn.Module):
        raise AuditError("`base` should be a Hugging Face name, a folder, or a live model.")
    return Base(source, recipe.revision, model.trust_pickle)


def _leaves_base_alone(adapter: dict[str, Any]) -> bool:
    """Return whether taking off the adapter gives back the base model."""
    trains_more = adapter.get("modules_to_save") or adapter.get("trainable_token_indices")
    is_plain = adapter.get("bias") == "none" and adapter.get("init_lora_weights") in (
        True,
        "gaussian",
    )
    return is_plain and not trains_more


def _inner(module: Any) -> Any:
    return module.get_base_model() if is_peft(module) else module


def _tokenizer(model: CausalModel) -> Any:
    """Return the model's own tokenizer, its base's, or that of the place it was loaded from."""
    tokenizer = model.tokenizer or loading.load_tokenizer(model.base.folder if model.base else None)
    if not tokenizer and (name := getattr(model.native, "name_or_path", None)):
        tokenizer = loading.load_tokenizer(Base(name).folder)
    if not tokenizer:
        raise AuditError(
            "The language model has no tokenizer. Save it into the model's folder, name the base "
            "model with --base or, in Python, give (model, tokenizer)."
        )
    return tokenizer


def _check_parts(model: CausalModel) -> None:
    """Refuse a base model that cannot be the one that the model was fine-tuned from."""
    if model.base is None:
        return
    ours, theirs = model.native.config, model.base.config
    original = loading.load_tokenizer(model.base.folder)
    renumbered = (
        original and original.get_vocab().items() - model.encoder.tokenizer.get_vocab().items()
    )
    if renumbered or any(
        getattr(ours, name, None) != getattr(theirs, name, None)
        for name in ("model_type", "hidden_size", "num_hidden_layers")
    ):
        raise AuditError(
            "The base model has another architecture or vocabulary than the audited one. --base "
            "should name the model that fine-tuning started from."
        )
    if model.adapter() is None and model.base.key == loading.weights_key(model.native):
        raise AuditError(
            "The base model has the audited model's own weights. --base should name the model "
            "from before the fine-tuning."
        )
