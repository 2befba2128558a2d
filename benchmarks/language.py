"""Times the scoring of distilgpt2 beside the usual loop, and measures scoring's memory."""

import resource
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from news import news
from timing import Row, side_by_side
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

from miaudit.config.fine_tuning import FineTuning
from miaudit.models.causal.encoding import Encoded, Encoder
from miaudit.models.causal.scoring import score
from miaudit.training.hardware import choose_device

MODEL = "distilbert/distilgpt2"
TEXTS = 96
USUAL_BATCH = 16
VOCABULARY = 150_000
LONG_TEXT = 2_048


def usual_losses(module: Any, tokenizer: Any, texts: list[str], most: int) -> list[float]:
    """Pad each batch, and take each text's loss from the model's logits."""
    tokenizer.pad_token, losses = tokenizer.eos_token, []
    for start in range(0, len(texts), USUAL_BATCH):
        own = texts[start : start + USUAL_BATCH]
        batch = tokenizer(own, padding=True, truncation=True, max_length=most, return_tensors="pt")
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)[:, 1:]
        with torch.no_grad():
            logits = module(**batch).logits[:, :-1].flatten(0, 1)
        each = F.cross_entropy(logits, labels.flatten(), reduction="none").view_as(labels)
        losses += (each.sum(1) / (labels >= 0).sum(1)).tolist()
    return losses


def our_losses(module: Any, tokenizer: Any, texts: list[str], most: int) -> list[float]:
    choose_device("cpu")
    encoder = Encoder.of(tokenizer, FineTuning(max_tokens=most), module.config)
    signals = score(module, [each for text in texts for each in encoder.sequences(text)])
    return [-each[:, 0].mean() for each in signals]


def timed(method: Any, texts: list[str], most: int) -> tuple[float, list[float]]:
    torch.set_num_threads(1)
    parts = AutoModelForCausalLM.from_pretrained(MODEL), AutoTokenizer.from_pretrained(MODEL)
    started = time.process_time()
    losses = method(*parts, texts, most)
    return time.process_time() - started, losses


def extra_gigabytes() -> float:
    """Return by how much scoring two long texts raises the peak memory of this process."""
    choose_device("cpu")
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 4}
    module = LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=2, **sizes))
    ids = np.random.default_rng(0).integers(VOCABULARY, size=(2, LONG_TEXT))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    score(module, [Encoded(each, np.arange(LONG_TEXT) > 0) for each in ids])
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6


def rows(given: Namespace) -> Iterator[Row | str]:
    texts = news(given.data_dir)[:TEXTS]
    for work, most in (("whole news items", 1_024), ("news items cut to 48 tokens", 48)):
        calls = [(timed, method, texts, most) for method in (usual_losses, our_losses)]
        (usual, wanted), (ours, found) = side_by_side(calls)
        note = f"Losses differ by up to {np.abs(np.subtract(found, wanted)).max():.0e}"
        yield Row(f"Scoring {TEXTS} {work} with distilgpt2", usual, ours, 2, note)
    (extra,) = side_by_side([(extra_gigabytes,)])
    yield f"{VOCABULARY:,} tokens to choose from, texts of {LONG_TEXT:,}: {extra:.2f} GB to score"
