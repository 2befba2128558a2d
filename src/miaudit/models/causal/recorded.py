"""What a model's folder records of its recipe. Only JSON is read, never `training_args.bin`."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from miaudit.arrays import Floats
from miaudit.models.pretrained_folder import reading

ARGUMENT_FILES = ("training_args.json", "args.json")
STATE_FILE = "trainer_state.json"
# The recipe's name for each of the arguments of transformers' Trainer, TRL and ms-swift.
ARGUMENTS = {
    "model_name_or_path": "base",
    "num_train_epochs": "epochs",
    "learning_rate": "learning_rate",
    "warmup_ratio": "warmup",
    "weight_decay": "weight_decay",
    "max_seq_length": "max_tokens",
    "max_length": "max_tokens",
}
SCHEDULES = {
    "linear": "linear",
    "cosine": "cosine",
    "constant": "constant",
    "constant_with_warmup": "constant",
}
WARMUPS_TRIED = 500
RATE_TOLERANCE = 0.05  # of a schedule's misfit to the logged rates, as a share of their size
ROUNDING = 1e-6


def recorded_settings(folder: Path, records: int) -> dict[str, Any]:
    """Return the recipe's settings that the folder states. The model trained on `records` texts."""
    settings: dict[str, Any] = {}
    with reading(folder):
        for path in (folder / name for name in ARGUMENT_FILES):
            if path.is_file():
                settings |= _from_arguments(json.loads(path.read_bytes()))
        # The Trainer leaves its state in the checkpoints, and not beside the final model.
        own = [*folder.glob(STATE_FILE)]
        paths = own or folder.glob(f"checkpoint-*/{STATE_FILE}")
        states = [json.loads(path.read_bytes()) for path in paths]
        if states := [each for each in states if each.get("global_step") and each.get("epoch")]:
            state = max(states, key=lambda each: each["global_step"])
            settings = _logged_schedule(state) | settings | _from_state(state, records, bool(own))
    return settings


def _from_arguments(stated: dict[str, Any]) -> dict[str, Any]:
    settings = {ours: stated[name] for name, ours in ARGUMENTS.items() if stated.get(name)}
    if stated.get("max_steps", 0) > 0:  # which overrules the epochs
        settings.pop("epochs", None)
    if 0 < (stated.get("warmup_steps") or 0) < 1:
        settings["warmup"] = stated["warmup_steps"]
    if size := stated.get("per_device_train_batch_size"):
        settings["batch_size"] = size * stated.get("gradient_accumulation_steps", 1)
    if stated.get("lr_scheduler_type") in SCHEDULES:
        settings["schedule"] = SCHEDULES[stated["lr_scheduler_type"]]
    if "max_grad_norm" in stated:
        settings["max_grad_norm"] = stated["max_grad_norm"] or None
    return settings


def _from_state(state: dict[str, Any], records: int, is_own: bool) -> dict[str, Any]:
    """`is_own` says that the state is of this very model, which may then be a checkpoint."""
    done = state["global_step"]
    planned, steps_an_epoch = max(done, state.get("max_steps") or 0), done / state["epoch"]
    # The state's batch size leaves out accumulation and further devices, which its steps show.
    size = state.get("train_batch_size") or 1
    return {
        "epochs": round(planned / steps_an_epoch, 6),
        "batch_size": size * max(1, int(np.ceil(records / steps_an_epoch / size - ROUNDING))),
        "stop_at": done / planned if is_own else 1.0,
    }


def _logged_schedule(state: dict[str, Any]) -> dict[str, Any]:
    """Return the rate, schedule and warm-up that fit the logged rates, if those decide them."""
    logged = {each["step"]: each.get("learning_rate") for each in state.get("log_history", ())}
    logged = {step: rate for step, rate in logged.items() if rate is not None}
    if len(logged) < 2 or not any(logged.values()):
        return {}
    planned = max(state["global_step"], state.get("max_steps") or 0)
    steps, rates = np.array([*logged]) - 1, np.array([*logged.values()])
    fits: list[tuple[float, int, str, float]] = []
    for warmup in np.unique(np.linspace(0, planned // 2, WARMUPS_TRIED).astype(int)).tolist():
        for schedule, shares in _schedules(steps, warmup, planned).items():
            peak = shares @ rates / (shares @ shares or 1)
            misfit = float(np.linalg.norm(rates - peak * shares) / np.linalg.norm(rates))
            fits.append((max(misfit, ROUNDING), warmup, schedule, peak))
    misfit, warmup, schedule, peak = min(fits)
    if misfit > RATE_TOLERANCE:
        return {}
    return {"learning_rate": float(f"{peak:.4g}"), "schedule": schedule, "warmup": warmup / planned}


def _schedules(steps: Floats, warmup: int, planned: int) -> dict[str, Floats]:
    """Return each schedule's learning rate at the steps, as a share of the highest."""
    progress = (steps - warmup) / (planned - warmup)
    later = {"linear": 1 - progress, "cosine": (1 + np.cos(np.pi * progress)) / 2, "constant": 1}
    return {
        name: np.where(steps < warmup, steps / max(1, warmup), shares)
        for name, shares in later.items()
    }
