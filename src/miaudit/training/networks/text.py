"""Pretrained text classifiers from transformers, and their tokens."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from miaudit.arrays import Array
from miaudit.config.recipe import Transformer
from miaudit.errors import AuditError

FIELDS = ("input_ids", "attention_mask", "token_type_ids")


class TextClassifier(nn.Module):
    """Takes tokens of shape (records, fields, length), and gives logits."""

    def __init__(self, settings: Transformer, classes: int) -> None:
        super().__init__()
        with _loading(settings):
            from transformers import AutoModelForSequenceClassification

            self.model = AutoModelForSequenceClassification.from_pretrained(
                settings.pretrained,
                revision=settings.revision,
                num_labels=classes,
                ignore_mismatched_sizes=True,
                use_safetensors=True,
                dtype="float32",
            )
            self.model.config.pad_token_id = _tokenizer(settings).pad_token_id

    def forward(self, tokens: Tensor) -> Tensor:
        longest = int(tokens[:, 1].sum(1).max())
        fields = dict(zip(FIELDS, tokens[:, :, :longest].long().unbind(1), strict=False))
        on_cpu = tokens.is_cpu and torch.backends.mkldnn.is_available()
        with _LinearThroughOneDnn() if on_cpu and not torch.is_grad_enabled() else nullcontext():
            return self.model(**fields).logits


class _LinearThroughOneDnn(TorchFunctionMode):
    """Runs float32 linear layers on oneDNN. torch would use MKL, which is slow on AMD's CPUs."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs:
            return func(args[0].to_mkldnn(), *args[1:]).to_dense()
        return func(*args, **(kwargs or {}))


def tokenize(settings: Transformer, texts: Array) -> Array:
    """Return the texts' tokens, of shape (records, fields, length)."""
    with _loading(settings):
        tokenizer = _tokenizer(settings)
    encoded = tokenizer(
        *texts.T.tolist(), truncation=True, max_length=settings.max_tokens, padding=True
    )
    return np.stack([encoded[field] for field in FIELDS if field in encoded], 1).astype(np.int32)


def _tokenizer(settings: Transformer):  # type: ignore[no-untyped-def]
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(
        settings.pretrained, revision=settings.revision, padding_side="right"
    )
    if tokenizer.pad_token is None:  # as in GPT-2
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


@contextmanager
def _loading(settings: Transformer) -> Iterator[None]:
    """Silence transformers, and explain a model or tokenizer that fails to load."""
    from transformers.utils import logging

    # It would report, for every model, that the classifier's head is new.
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise AuditError(
            f"Cannot load '{settings.pretrained}'. Without a network, set `pretrained` to a folder "
            f"with its config, tokenizer and safetensors weights. transformers says: {error}"
        ) from error
