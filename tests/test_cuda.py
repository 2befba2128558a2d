"""The GPU path promises the CPU's statistics, not its bits."""

import numpy as np
import pytest
import torch
from helpers import plan_of, tiny
from language_models import ON_TOKENS

from miaudit.attacks.registry import ATTACKS
from miaudit.config.recipe import Recipe
from miaudit.pipeline.direct import run
from miaudit.training.build import build_network
from miaudit.training.feed import Feed
from miaudit.training.loop import train
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("stacked", [False, True])
def test_captured_steps_side_by_side_match_eager_ones(optimizer, stacked):
    rng = np.random.default_rng(0)
    feed = Feed(rng.normal(size=(300, 20)).astype(np.float32), torch.device("cuda"))
    labels = torch.tensor(rng.integers(5, size=300)).cuda()
    recipe = Recipe(
        network={"kind": "mlp", "dropout": 0, "activation": "tanh"},
        epochs=8,
        precision="float32",
        optimizer=optimizer,
        learning_rate=0.003,
    )
    config, trained = TrainingConfig(feed, lambda _, rows: labels[rows], recipe), []
    for capturable in (True, False):
        replicas = [
            Replica(build_network(recipe, (20,), 5, s), np.arange(300), s) for s in range(3)
        ]
        train(
            [Trainer(config, [each], stacked=stacked, capturable=capturable) for each in replicas]
        )
        trained.append([replica.network.state_dict() for replica in replicas])
    torch.testing.assert_close(*trained, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {
            "network": {"kind": "cnn"},
            "augmentation": {"pad": 1, "flip": False},
            "learning_rate": 0.02,
        },
    ],
    ids=["mlp", "cnn"],
)
def test_every_attack_finds_on_a_gpu_what_it_finds_on_a_cpu(tmp_path, recipe):
    attacks = [name for name in ATTACKS if name not in ON_TOKENS]
    study = {"recipe": recipe | {"epochs": 20}, "split": {"size": 299}, "attacks": attacks}
    cpu, gpu = (
        run(plan_of(tmp_path / on, tiny({"device": on}, **study))) for on in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cpu["test_accuracy"], gpu["test_accuracy"], atol=0.05)
    np.testing.assert_allclose(cpu["auc"], gpu["auc"], atol=0.08)
