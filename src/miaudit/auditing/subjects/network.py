"""PyTorch modules."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from miaudit.arrays import Array
from miaudit.auditing.subjects.base import Expectation, Inputs, Subject, as_numbers
from miaudit.errors import AuditError


class Network(Subject):
    expects = Expectation(numbers_only=True)
    numbers_at_once = 2**19

    def __init__(self, module: nn.Module) -> None:
        self._module, self.name = module, f"PyTorch {type(module).__name__}"
        self._like = next(module.parameters(), torch.zeros(0))
        first = next((m for m in module.modules() if list(m.parameters(recurse=False))), None)
        self._channels = getattr(first, "in_channels", None)

    def prepare(self, inputs: Inputs) -> Array:
        is_tokens = isinstance(inputs, np.ndarray) and inputs.dtype == np.int64
        looks_up = any(isinstance(part, nn.Embedding) for part in self._module.modules())
        numbers = as_numbers(inputs, None if is_tokens and looks_up else np.float32)
        is_grey = numbers.ndim == 4 and numbers.shape[1] == 1
        return numbers.repeat(3, axis=1) if is_grey and self._channels == 3 else numbers

    @torch.no_grad()
    def _ask(self, inputs: Any) -> Array:
        batch = torch.tensor(inputs, device=self._like.device)
        modes = [(part, part.training) for part in self._module.modules()]
        try:
            # Dropout would blur the answers, and batch norm would learn from them.
            for part, _ in modes:
                part.training = False
            outputs = self._module(
                batch.to(self._like.dtype) if batch.is_floating_point() else batch
            )
        finally:
            for part, mode in modes:
                part.training = mode
        outputs = getattr(outputs, "logits", outputs)
        outputs = outputs[0] if isinstance(outputs, tuple | list) else outputs
        return (outputs.double() if outputs.is_floating_point() else outputs).cpu().numpy()


def load_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise AuditError(f"{path} is not a safetensors file: {error}") from error


def with_weights(network: Any, weights: dict[str, Any], path: Path) -> nn.Module:
    if network is None:
        raise AuditError(
            f"{path} holds weights alone. Name a function that returns the network they belong "
            "to, with --network MODULE:FUNCTION."
        )
    module = network if isinstance(network, nn.Module) else network()
    if not isinstance(module, nn.Module):
        raise AuditError(f"--network returned {type(module).__name__}, not a torch module.")
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise AuditError(f"{path} does not fit the network: {error}") from error
    return module
