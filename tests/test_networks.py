"""The large networks, a user's own, text, and DP-SGD on each."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY_BERT, model_key, plan_of, run_stages, tiny
from opacus.accountants import RDPAccountant

from miaudit.config.recipe import Recipe
from miaudit.data.dataset import Dataset
from miaudit.data.published.made_up import make_reviews
from miaudit.errors import AuditError
from miaudit.pipeline.direct import run
from miaudit.training.build import build_feed, build_network
from miaudit.training.feed import make_picks
from miaudit.training.loop import train
from miaudit.training.predict import predict
from miaudit.training.privacy import PrivateTrainer
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

RNG = np.random.default_rng(0)
PHOTOS = Dataset.labelled(RNG.integers(256, size=(10, 32, 32, 3), dtype=np.uint8), np.arange(10))
TEXT = {"kind": "transformer", "pretrained": TINY_BERT}
# The last figure is torchvision's count for 1,000 classes, less what the stem and head save.
PARAMETERS = {
    "vgg16": 14_728_266,
    "resnet50": 25_557_032 - 990 * 2049 - 40 * 3 * 64,
    "densenet121": 7_978_856 - 990 * 1025 - 40 * 3 * 64,
    "mobilenet_v2": 3_504_872 - 990 * 1281,
}
OWN_NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.conv, self.head = nn.Conv2d(1, 4, 3), nn.Linear(4 * 6 * 6, classes)

    def forward(self, x):
        return self.head(self.conv(x).relu_().view(len(x), -1))

def build(shape, classes):
    return Net(classes)

def too_few(shape, classes):
    return Net(1)
"""


def trainer_of(dataset, rows, **settings):
    recipe = Recipe.model_validate({"epochs": 1, "learning_rate": 0.01} | settings)
    feed = build_feed(dataset, recipe, recipe.augmentation, torch.device("cpu"))
    labels = torch.tensor(dataset.labels)
    config = TrainingConfig(feed, lambda _, rows: labels[rows], recipe, recipe.augmentation)
    replica = Replica(
        build_network(recipe, dataset.record_shape, len(dataset.class_names), 0), rows, 0
    )
    if recipe.privacy:
        return PrivateTrainer(config, replica, recipe.privacy)
    return Trainer(config, [replica], stacked=False)


@pytest.mark.parametrize("privacy", [None, {"noise_multiplier": 0}], ids=["plain", "private"])
@pytest.mark.parametrize("kind", PARAMETERS)
def test_each_image_network_takes_real_steps(kind, privacy):
    settings = {
        "network": {"kind": kind},
        "augmentation": {},
        "privacy": privacy,
        "weight_decay": 0,
    }
    trainer = trainer_of(PHOTOS, np.arange(6), batch_size=3, **settings)
    network = trainer.replicas[0].network
    assert sum(parameter.numel() for parameter in network.parameters()) == PARAMETERS[kind]
    kernels = {name: p.detach().clone() for name, p in network.named_parameters() if p.ndim > 1}
    train([trainer])
    assert not any(torch.equal(network.get_parameter(name), old) for name, old in kernels.items())
    has_batch_norm = any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    assert has_batch_norm == (privacy is None)


@pytest.mark.parametrize(
    ("kind", "side"), [("resnet50", 2), ("densenet121", 2), ("mobilenet_v2", 4)]
)
def test_small_images_are_not_shrunk_as_imagenets_are(kind, side):
    network = build_network(Recipe(network={"kind": kind}), (3, 32, 32), 10, 0).eval()
    shapes = []
    last = network.layer4 if kind == "resnet50" else network.features
    last.register_forward_hook(lambda _, __, output: shapes.append(output.shape[-1]))
    network(torch.zeros(1, 3, 32, 32))
    assert shapes == [side]


@pytest.mark.parametrize(
    ("dataset", "network"),
    [(PHOTOS, {"kind": "cnn"}), (PHOTOS, {"kind": "mlp", "dropout": 0}), (make_reviews([]), TEXT)],
    ids=["cnn", "mlp", "text"],
)
def test_each_records_gradient_is_clipped(dataset, network):
    privacy = {"noise_multiplier": 0, "clip": 0.05}
    trainer = trainer_of(dataset, np.arange(8), network=network, privacy=privacy, batch_size=8)
    for layer in trainer.module.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = 0.0
    plain = copy.deepcopy(trainer.replicas[0].network).eval()
    picks = torch.tensor(make_picks(np.arange(5)))
    trainer.module.train()
    trainer.backward(picks)
    expected = 0
    for pick in picks[:, None]:
        label = torch.tensor(dataset.labels[pick[0, 0]])[None]
        loss = F.cross_entropy(plain(trainer.config.feed(pick)), label)
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(loss, plain.parameters())])
        expected += gradient * min(1, 0.05 / gradient.norm()) / 8
    got = torch.cat([p.grad.flatten() for p in trainer.replicas[0].network.parameters()])
    assert (got - expected).norm() < 1e-3 * expected.norm()


def test_an_empty_batch_is_a_step_of_pure_noise():
    privacy = {"noise_multiplier": 2, "clip": 3}
    trainer = trainer_of(PHOTOS, np.arange(8), privacy=privacy, batch_size=4)
    trainer.backward(torch.zeros((0, 4), dtype=torch.long))
    assert next(trainer.replicas[0].network.parameters()).grad.std() == pytest.approx(
        6 / 4, rel=0.01
    )


def test_the_noise_follows_the_epoch_and_no_global_generator():
    def noise(epoch, global_seed):
        trainer = trainer_of(PHOTOS, np.arange(8), privacy={"noise_multiplier": 1}, batch_size=4)
        trainer.epochs_done = epoch
        trainer.begin_epoch()
        torch.manual_seed(global_seed)  # as a resumed job finds a GPU's
        trainer.backward(torch.zeros((0, 4), dtype=torch.long))
        return next(trainer.replicas[0].network.parameters()).grad

    assert torch.equal(noise(0, 0), noise(0, 1))
    assert not torch.equal(noise(0, 0), noise(1, 0))


def test_a_target_epsilon_is_spent_and_reported(tmp_path):
    plan = plan_of(tmp_path, tiny(recipe={"privacy": {"epsilon": 8, "clip": 1}, "min_accuracy": 0}))
    row = run(plan).iloc[0]
    accountant = RDPAccountant()
    accountant.history = [(row["noise_multiplier"], 1 / 4, 16)]  # 100 records, batches of 32
    assert row["epsilon"] == pytest.approx(accountant.get_epsilon(1e-5))
    assert 7.9 < row["epsilon"] <= 8
    assert plan.store.facts("models", model_key(plan, "reference"))["epsilon"] == row["epsilon"]


@pytest.mark.parametrize("privacy", [None, {"noise_multiplier": 0.01}], ids=["plain", "private"])
def test_a_users_network_trains(tmp_path, monkeypatch, privacy):
    (tmp_path / "my_nets.py").write_text(OWN_NETWORK)
    monkeypatch.syspath_prepend(tmp_path)
    network = {"kind": "custom", "factory": "my_nets:build"}
    overlay = tiny(recipe={"network": network, "privacy": privacy}, attacks=["loss"])
    assert run(plan_of(tmp_path, overlay))["test_accuracy"].item() > 0.5


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("bad_nets:too_few", "10 logits"),
        ("bad_nets:absent", "Cannot import"),
        ("no_such:f", "no_such"),
    ],
)
def test_a_wrong_factory_is_named(tmp_path, monkeypatch, factory, message):
    (tmp_path / "bad_nets.py").write_text(OWN_NETWORK)
    monkeypatch.syspath_prepend(tmp_path)
    overlay = tiny(recipe={"network": {"kind": "custom", "factory": factory}})
    with pytest.raises(AuditError, match=message):
        run_stages(plan_of(tmp_path, overlay), "load", "split", "train")


def test_a_fine_tuned_text_model_from_a_folder_learns(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    for kind in (AutoModel, AutoTokenizer):
        kind.from_pretrained(TINY_BERT).save_pretrained(tmp_path / "bert")
    recipe = {
        "network": TEXT | {"pretrained": str(tmp_path / "bert")},
        "optimizer": "adamw",
        "learning_rate": 2e-3,
        "epochs": 15,
    }
    overlay = tiny(dataset="made_up_reviews", recipe=recipe, attacks=["loss"])
    row = run(plan_of(tmp_path, overlay)).iloc[0]
    assert row["train_accuracy"] > row["test_accuracy"] > 0.6


def test_a_texts_logits_do_not_depend_on_its_batch():
    texts = Dataset.labelled(
        np.array([["short", "one"], ["a far longer text", "and its pair"]]), [0, 1]
    )
    trainer = trainer_of(texts, np.arange(2), network=TEXT)
    picks, network = torch.tensor(make_picks(np.arange(2))), trainer.replicas[0].network.eval()
    together, alone = (network(trainer.config.feed(batch))[0] for batch in (picks, picks[:1]))
    torch.testing.assert_close(together, alone)
    np.testing.assert_allclose(
        predict(network, trainer.config.feed, picks.numpy())[0], alone.detach(), atol=1e-5
    )
