"""Pretrained text classifiers from transformers, and their tokens."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from torch import Tensor, nn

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
        return self.model(**fields).logits


def tokenize(settings: Transformer, texts: Array) -> Array:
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
