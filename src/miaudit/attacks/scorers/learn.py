"""Training a scorer on shadow data, in the loop that trains every other model."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from miaudit.arrays import Floats, Mask
from miaudit.attacks.base import Scorer
from miaudit.attacks.evidence import Rehearsal, Trial
from miaudit.attacks.scorers.encoder import TokenEncoder
from miaudit.attacks.scorers.settings import ScorerSettings
from miaudit.progress import Progress
from miaudit.training.feed import Feed
from miaudit.training.hardware import choose_device
from miaudit.training.loop import train
from miaudit.training.networks.initial import xavier
from miaudit.training.networks.mlp import mlp
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

RECORDS_AT_ONCE = 256


def learn_scorer(
    describe: Callable[[Trial], Floats], rehearsal: Rehearsal, settings: ScorerSettings
) -> Scorer:
    """Train a scorer on the features that `describe` gives: (records, tokens[, features])."""
    classify = learn_classifier(describe(rehearsal.trial), rehearsal.member, settings, rehearsal)
    return lambda trial: classify(describe(trial))


def learn_classifier(
    features: Floats, is_member: Mask, settings: ScorerSettings, rehearsal: Rehearsal
) -> Callable[[Floats], Floats]:
    """Train a classifier with the rehearsal's seed and device. It gives log-odds of membership."""
    device = choose_device(rehearsal.device)
    examples = np.atleast_3d(features).astype(np.float32)
    member = torch.tensor(is_member[:, None], dtype=torch.float32, device=device)
    torch.manual_seed(rehearsal.seed)
    # Zero biases put each ReLU's kink at 0, where members' tiny losses have to be told apart.
    network = xavier(_build(settings, *examples.shape[1:]))
    config = TrainingConfig(
        Feed(examples, device),
        lambda _inputs, rows: member[rows],
        settings,
        loss=F.binary_cross_entropy_with_logits,
    )
    replica = Replica(network, np.arange(len(examples)), rehearsal.seed)
    trainer = Trainer(config, [replica], stacked=settings.kind == "mlp")
    train([trainer], Progress("Training a scorer", settings.epochs))
    # In float32, records with nearly the same tiny loss would tie.
    network.double().eval()

    @torch.no_grad()
    def classify(features: Floats) -> Floats:
        inputs = torch.tensor(np.atleast_3d(features), dtype=torch.float64, device=device)
        return (
            torch.cat([network(part) for part in inputs.split(RECORDS_AT_ONCE)])[:, 0].cpu().numpy()
        )

    return classify


def _build(settings: ScorerSettings, tokens: int, features: int) -> nn.Module:
    if settings.kind == "transformer":
        return TokenEncoder(tokens, features, settings)
    dropouts = [settings.dropout] * (len(settings.hidden) - 1) + [0.0]
    return mlp([tokens * features, *settings.hidden, 1], dropouts, settings.activation)
