"""A causal model's signals on each scored token, in float32 and within bounded memory.

Sequences of similar length share a batch, so there is little padding. Only the scored places go
through the output layer, and only so many at once that their logits stay small.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.overrides import TorchFunctionMode

from miaudit.arrays import Floats
from miaudit.data.tokens import SIGNALS
from miaudit.errors import AuditError
from miaudit.models.causal.encoding import Encoded
from miaudit.models.network import evaluating
from miaudit.progress import Progress

TOKENS_A_BATCH = 1_024  # a longer sequence is a batch by itself
MOST_LOGITS = 2**26  # 256 MiB
LOGITS_IN_CACHE = 2**19
LEAST_LOGIT = -80.0  # relative to the greatest; lower ones add nothing, and are slow as denormals
MOST_COPIED_WEIGHTS = 2**24  # oneDNN may copy a matrix into its own layout


def score(module: Any, sequences: Sequence[Encoded]) -> list[Floats]:
    """Return for each sequence a row of `SIGNALS` for each of its scored tokens."""
    signals: list[Floats] = [np.empty(0)] * len(sequences)
    progress = Progress("Scoring", sum(len(each.ids) for each in sequences))
    places = max(1, MOST_LOGITS // module.config.get_text_config().vocab_size)
    products = _ThroughOneDnn() if uses_onednn(module.device) else nullcontext()
    with torch.inference_mode(), evaluating(module), fused_activations(module), products:
        for rows in batches(sequences):
            batch = [sequences[i] for i in rows]
            parts: list[Tensor] = []
            for logits, ids in scored_logits(module, batch, places):
                size = max(1, LOGITS_IN_CACHE // logits.shape[1])
                parts += map(_signals, logits.split(size), ids.split(size))
                del logits  # before the next ones are made
            ends = np.cumsum([each.scored.sum() for each in batch])
            for i, own in zip(rows, np.split(torch.cat(parts).cpu().numpy(), ends), strict=False):
                signals[i] = own
            progress.advance(sum(len(each.ids) for each in batch))
    return signals


def batches(sequences: Sequence[Encoded]) -> Iterator[list[int]]:
    """Yield the indices of sequences of similar length, the longest first."""
    order = np.argsort([-len(each.ids) for each in sequences], kind="stable").tolist()
    start = 0
    while start < len(order):
        size = max(1, TOKENS_A_BATCH // len(sequences[order[start]].ids))
        yield order[start : start + size]
        start += size


def scored_logits(
    module: Any, batch: Sequence[Encoded], places: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the logits of up to `places` scored tokens at a time, with those tokens' ids.

    A hook chooses what the output layer gets, so that whatever the model does to its logits, such
    as capping them, still happens. Further places need only a pass of one token to reach the hook.
    """
    # The padding is on the right, where no real token attends to it.
    ids, scored = (
        pad_sequence([torch.tensor(each) for each in field], batch_first=True).to(module.device)
        for field in zip(*batch, strict=True)
    )
    inputs, scored = ids[:, :-1], scored[:, 1:]
    waiting: deque[Tensor] = deque()

    def choose(_: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
        if not waiting:  # an adapter may have put virtual tokens first
            waiting.extend(given[0][:, -scored.shape[1] :][scored].split(places))
        return waiting.popleft()[None]

    with module.get_output_embeddings().register_forward_pre_hook(choose):
        for wanted in ids[:, 1:][scored].split(places):
            logits = module(input_ids=inputs.contiguous(), use_cache=False).logits
            if logits.shape[:2] != (1, len(wanted)):
                raise AuditError("The model does not make its logits with its output layer.")
            inputs = ids[:1, :1]
            yield logits[0], wanted
            del logits


@contextmanager
def fused_activations(module: nn.Module) -> Iterator[None]:
    """Compute GPT-2's GELU in one pass over its input, where transformers takes eight."""
    from transformers.activations import NewGELUActivation

    parts = [part for part in module.modules() if type(part) is NewGELUActivation]
    for part in parts:
        vars(part)["forward"] = partial(F.gelu, approximate="tanh")
    try:
        yield
    finally:
        for part in parts:
            del vars(part)["forward"]


def uses_onednn(device: torch.device) -> bool:
    """Return whether oneDNN's products are the faster ones. MKL leaves AMD's AVX-512 unused."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and has_avx512 and torch.backends.mkldnn.is_available()


def _signals(logits: Tensor, ids: Tensor) -> Tensor:
    """Return a row of `SIGNALS` for each row of logits, which are overwritten."""
    logits -= logits.amax(1, keepdim=True)
    own = logits.gather(1, ids[:, None])[:, 0]
    weights = logits.clamp_(min=LEAST_LOGIT).exp()
    total = weights.sum(1)
    mean = weights.mul_(logits).sum(1) / total
    variance = weights.mul_(logits).sum(1) / total - mean.square()
    top = -total.log()
    named = {
        "log_p": own + top,
        "top_log_p": top,
        "mean_log_p": mean + top,
        "std_log_p": variance.clamp(min=0).sqrt(),
    }
    return torch.stack([named[name] for name in SIGNALS], 1)


class _ThroughOneDnn(TorchFunctionMode):
    """Runs linear layers on oneDNN, and also GPT-2's, which keep their weights transposed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.linear and not kwargs:
            return _linear(*args)
        if func is torch.addmm and not kwargs:
            bias, inputs, weight = args
            return _linear(inputs, weight.T, bias)
        return func(*args, **(kwargs or {}))


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    converted = inputs.to_mkldnn()
    blocks = weight.split(max(1, MOST_COPIED_WEIGHTS // weight.shape[1]))
    parts = [F.linear(converted, block.contiguous()).to_dense() for block in blocks]
    outputs = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
    return outputs if bias is None else outputs.add_(bias)
