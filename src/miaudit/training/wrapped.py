"""Any fitted model as a torch module, for the queries and the distillation that need one."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from miaudit.tasks.examples import Fitted
from miaudit.training.feed import channel_statistics

LOWEST_LOGIT = -80.0  # for a probability of 0


def as_network(fitted: Fitted) -> nn.Module:
    """Return a module that maps a feed of `fitted.examples.dataset` to the model's logits."""
    task = fitted.examples.task
    is_differentiable = fitted.model.has_gradients and task.has_classes and not task.labels_only
    return _WhiteBox(fitted) if is_differentiable else _BlackBox(fitted)


class _BlackBox(nn.Module):
    """Decodes each input to a record and queries the model, without gradients."""

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        self._fitted = fitted
        dataset = fitted.examples.dataset
        self._channels = (
            channel_statistics(dataset.inputs) if dataset.modality == "images" else None
        )

    def forward(self, inputs: Tensor) -> Tensor:
        flat = inputs.detach().cpu().numpy()
        if self._channels:  # the feed has standardised the pixels, and put the channels first
            flat = flat.transpose(0, 2, 3, 1) * self._channels[1] + self._channels[0]
        values = self._fitted.values(self._fitted.examples.decode(flat.reshape(len(flat), -1)))
        return torch.from_numpy(values).clamp(min=LOWEST_LOGIT).to(inputs.device)


class _WhiteBox(nn.Module):
    """A copy of the user's module, behind the inverse of the examples' encoding."""

    centre: Tensor
    spread: Tensor

    def __init__(self, fitted: Fitted) -> None:
        super().__init__()
        examples = fitted.examples
        self.module = copy.deepcopy(fitted.model.native).float()
        self._gives_logits = fitted.model.gives == "logits"
        self._shape = examples.inputs.shape[1:]
        self._classes = len(examples.task.class_names)
        for name in ("centre", "spread"):
            self.register_buffer(name, torch.tensor(getattr(examples.encoding, name)).float())

    def forward(self, flat: Tensor) -> Tensor:
        inputs = flat[:, : len(self.centre)] * self.spread + self.centre
        outputs = self.module(inputs.reshape(-1, *self._shape))
        outputs = getattr(outputs, "logits", outputs)
        outputs = (outputs if isinstance(outputs, Tensor) else outputs[0]).reshape(len(flat), -1)
        if outputs.shape[1] == 1:
            outputs = torch.cat([0 * outputs if self._gives_logits else 1 - outputs, outputs], 1)
        logits = outputs if self._gives_logits else outputs.clamp(min=1e-35).log()
        return F.pad(logits, (0, self._classes - logits.shape[1]), value=LOWEST_LOGIT)
