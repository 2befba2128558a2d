"""Fine-tuning a causal model as transformers' Trainer does, with a checkpoint to resume from."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from transformers import get_scheduler

from miaudit.config.fine_tuning import FineTuning
from miaudit.errors import AuditError
from miaudit.models.causal.encoding import Encoded
from miaudit.models.causal.scoring import batches, fused_activations, scored_logits
from miaudit.progress import Progress
from miaudit.seeds import derive_seed, generator
from miaudit.store.files import atomic

log = logging.getLogger(__name__)

SECONDS_BETWEEN_SAVES = 60.0
TRAINING_A_SAVE = 30  # a large model trains for this many times as long as it takes to save
SCHEDULERS = {"linear": "linear", "cosine": "cosine", "constant": "constant_with_warmup"}


def trainable(module: Any) -> dict[str, torch.nn.Parameter]:
    return {name: each for name, each in module.named_parameters() if each.requires_grad}


def fine_tune(
    module: Any,
    sequences: Sequence[Encoded],
    recipe: FineTuning,
    seed: int,
    checkpoint: Path | None = None,
) -> None:
    """Train the module in place. Each step has its own random stream, so resuming is exact."""
    weights = trainable(module)
    groups: list[dict[str, Any]] = [
        {"params": [each for each in weights.values() if each.ndim > 1]},
        {"params": [each for each in weights.values() if each.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(
        groups, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
    )
    steps_an_epoch = math.ceil(len(sequences) / recipe.batch_size)
    planned = math.ceil(recipe.epochs * steps_an_epoch)
    warmup, last = round(recipe.warmup * planned), max(1, round(recipe.stop_at * planned))
    schedule = get_scheduler(SCHEDULERS[recipe.schedule], optimizer, warmup, planned)
    if checkpoint and checkpoint.exists():
        _restore(checkpoint, module, optimizer, schedule)
    progress = Progress("Fine-tuning one model", last - schedule.last_epoch)
    next_save = time.monotonic() + SECONDS_BETWEEN_SAVES
    devices = [module.device] if module.device.type == "cuda" else []
    with torch.random.fork_rng(devices), torch.enable_grad(), fused_activations(module.train()):
        for step in range(schedule.last_epoch, last):
            epoch, place = divmod(step, steps_an_epoch)
            order = generator("order", seed, epoch).permutation(len(sequences))
            rows = order[place * recipe.batch_size :][: recipe.batch_size]
            torch.manual_seed(derive_seed("dropout", seed, step))
            _add_gradients(module, [sequences[i] for i in rows], recipe)
            if recipe.max_grad_norm:
                torch.nn.utils.clip_grad_norm_(weights.values(), recipe.max_grad_norm)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            progress.advance()
            if checkpoint and (started := time.monotonic()) >= next_save:
                with atomic(checkpoint) as path:
                    torch.save([weights, optimizer.state_dict(), schedule.state_dict()], path)
                cost = time.monotonic() - started
                next_save = started + max(SECONDS_BETWEEN_SAVES, TRAINING_A_SAVE * cost)
    module.eval()


def _add_gradients(module: Any, sequences: Sequence[Encoded], recipe: FineTuning) -> None:
    """Backpropagate the mean loss of all scored tokens, a few sequences at a time."""
    count = sum(int(each.scored.sum()) for each in sequences)
    for rows in batches(sequences):
        with torch.autocast(module.device.type, torch.bfloat16, recipe.precision == "bfloat16"):
            ((logits, ids),) = scored_logits(module, [sequences[i] for i in rows], count)
        loss = F.cross_entropy(logits.float(), ids, reduction="sum") / count
        if not loss.isfinite():
            raise AuditError("Fine-tuning diverged. Is the recipe's learning_rate too high?")
        loss.backward()


def _restore(checkpoint: Path, module: Any, optimizer: Any, schedule: Any) -> None:
    try:
        weights, moments, place = torch.load(checkpoint, "cpu", weights_only=True)
    except Exception:  # a damaged file may raise anything
        log.warning("The checkpoint %s is damaged; starting over", checkpoint)
        return
    module.load_state_dict(weights, strict=False)
    optimizer.load_state_dict(moments)
    schedule.load_state_dict(place)
    log.info("Resuming after step %d", schedule.last_epoch)
