import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import model_key, plan_of, run_stages, specs_of, tiny
from torchvision.transforms.v2 import functional as vision

from miaudit.config.recipe import Augmentation, Mlp, Recipe
from miaudit.errors import AuditError
from miaudit.specs import ModelSpec
from miaudit.training import checkpoints
from miaudit.training.build import build_network
from miaudit.training.entries import load_array
from miaudit.training.feed import Feed, ImageFeed, make_picks
from miaudit.training.loop import train
from miaudit.training.networks.mlp import mlp
from miaudit.training.stack import Stack
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

CPU = torch.device("cpu")
CNN = {"network": {"kind": "cnn", "channels": [4]}, "augmentation": {"pad": 1}, "min_accuracy": 0}
RNG = np.random.default_rng(0)
FEATURES, LABELS = (
    RNG.normal(size=(300, 21)).astype(np.float32),
    torch.tensor(RNG.integers(30, size=300)),
)


def trainer_of(recipe, seeds, stacked=True, records=150):
    config = TrainingConfig(Feed(FEATURES, CPU), lambda _, rows: LABELS[rows], recipe)
    replicas = [
        Replica(build_network(recipe, (21,), 30, s), np.arange(records) + s, s) for s in seeds
    ]
    return Trainer(config, replicas, stacked=stacked)


def weights(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def stored_weights(plan):
    return {
        spec.key: plan.store.file("models", spec.key, "weights.safetensors").read_bytes()
        for spec in specs_of(plan, ModelSpec)
    }


@pytest.mark.parametrize("precision", ["float32", "auto"])
@pytest.mark.parametrize(("optimizer", "activation"), [("sgd", "relu"), ("adamw", "tanh")])
def test_a_model_does_not_depend_on_its_stack(precision, optimizer, activation):
    network = Mlp(hidden=(130, 35), activation=activation)
    recipe = Recipe(
        network=network, epochs=3, batch_size=64, precision=precision, optimizer=optimizer
    )
    trained = []
    for seeds in ([7], [1, 7], [7, 2, 3], [4, 5, 6, 8, 7]):
        trainer = trainer_of(recipe, seeds)
        train([trainer])
        trained.append(weights(trainer.replicas[seeds.index(7)].network))
    assert all(torch.equal(trained[0], other) for other in trained[1:])


@pytest.mark.parametrize("stacked", [True, False])
@pytest.mark.parametrize(
    ("optimizer", "schedule"), [("sgd", "cosine"), ("adam", "steps"), ("adamw", "constant")]
)
def test_the_loop_matches_plain_pytorch(stacked, optimizer, schedule):
    recipe = Recipe(
        network=Mlp(hidden=(16,), dropout=0),
        epochs=4,
        batch_size=64,
        precision="float32",
        learning_rate=0.01,
        weight_decay=0.05,
        optimizer=optimizer,
        schedule=schedule,
    )
    trainer = trainer_of(recipe, [0, 1] if stacked else [0], stacked)
    plain, planner = copy.deepcopy(trainer.replicas[0].network), trainer_of(recipe, [0])
    train([trainer])
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer]
    extra = {"momentum": 0.9} if optimizer == "sgd" else {}
    reference = kind(plain.parameters(), lr=0.01, weight_decay=0.05, **extra)
    scheduler = {
        "cosine": lambda: torch.optim.lr_scheduler.CosineAnnealingLR(reference, 4),
        "steps": lambda: torch.optim.lr_scheduler.MultiStepLR(reference, [2, 3]),
        "constant": lambda: torch.optim.lr_scheduler.MultiStepLR(reference, []),
    }[schedule]()
    for planner.epochs_done in range(4):
        for rows in (picks[:, 0] for picks in planner.begin_epoch()):
            reference.zero_grad()
            F.cross_entropy(plain(torch.tensor(FEATURES)[rows]), LABELS[rows]).backward()
            reference.step()
        scheduler.step()
    torch.testing.assert_close(weights(trainer.replicas[0].network), weights(plain))


@pytest.mark.parametrize(("records", "sizes"), [(150, [64, 64, 22]), (129, [64, 65]), (9, [9])])
def test_an_epoch_shows_every_record_once(records, sizes):
    batches = trainer_of(Recipe(batch_size=64), [0], records=records).begin_epoch()
    assert [len(batch) for batch in batches] == sizes
    assert sorted(torch.cat(batches)[:, 0].tolist()) == list(range(records))


def test_stacked_dropout_has_the_rate_and_keeps_the_mean():
    members = [mlp([1, 501, 501], [0.3]) for _ in range(2)]
    for member in members:
        ones = {"1.weight": torch.ones(501, 1), "1.bias": torch.zeros(501)}
        member.load_state_dict(ones | {"4.weight": torch.eye(501), "4.bias": torch.zeros(501)})
    stack = Stack(members)
    stack.seed_dropout([0, 1])
    first, second = stack(torch.ones(2 * 399, 1)).detach().chunk(2)
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.004)
    assert first.mean() == pytest.approx(1, abs=0.006)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.09, abs=0.004)


def test_augmentation_matches_torchvision():
    images = RNG.integers(256, size=(20, 6, 9, 3), dtype=np.uint8)
    feed = ImageFeed(images, CPU, Augmentation(pad=2))
    picks = make_picks(np.arange(20).repeat(20), Augmentation(pad=2), np.random.default_rng(0))
    assert set(picks[:, 1]) == {-2, -1, 0, 1, 2}
    assert set(picks[:, 3]) == {0, 1}
    batch = feed(torch.tensor(picks))
    assert batch.is_contiguous(memory_format=torch.channels_last)
    mean, spread = images.mean((0, 1, 2)).tolist(), images.std((0, 1, 2)).tolist()
    for got, (row, down, right, flip) in zip(batch, picks.tolist(), strict=True):
        image = vision.pad(torch.tensor(images[row]).permute(2, 0, 1).float(), [2])
        image = vision.crop(image, down + 2, right + 2, 6, 9)
        image = vision.horizontal_flip(image) if flip else image
        torch.testing.assert_close(got, vision.normalize(image, mean, spread))


@pytest.mark.parametrize("recipe", [{}, CNN], ids=["mlp", "cnn"])
def test_a_stored_model_does_not_depend_on_its_shard(tmp_path, recipe):
    stored = []
    for size in (1, 3):
        plan = plan_of(tmp_path / str(size), tiny(recipe=recipe | {"shard_size": size}))
        run_stages(plan, "load", "split", "train")
        stored.append(stored_weights(plan))
    assert stored[0] == stored[1]


def test_divergence_stops_the_run_and_stores_nothing(tmp_path):
    plan = plan_of(tmp_path, tiny(recipe={"learning_rate": 1e12}))
    with pytest.raises(AuditError, match=r"not finite.*learning_rate"):
        run_stages(plan, "load", "split", "train")
    assert not (plan.store.root / "models").exists()


def test_a_model_under_its_floor_stops_every_run_until_the_floor_changes(tmp_path):
    weak = {"epochs": 1, "learning_rate": 0.01}
    for _ in range(2):
        plan = plan_of(tmp_path, tiny(recipe=weak | {"min_accuracy": 0.9}))
        with pytest.raises(AuditError, match=r"min_accuracy of 90\.0%"):
            run_stages(plan, "load", "split", "train")
    lowered = plan_of(tmp_path, tiny(recipe=weak | {"min_accuracy": 0}))
    assert lowered.store.has("models", model_key(lowered, "target"))
    run_stages(lowered, "train")


def test_by_default_a_model_must_beat_guessing(tmp_path):
    plan = plan_of(tmp_path, tiny(recipe={"weight_decay": 5.0, "epochs": 30}))
    with pytest.raises(AuditError, match="always guessing"):
        run_stages(plan, "load", "split", "train")


class PowerCutError(Exception):
    pass


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        {"recipe": {"optimizer": "adam", "learning_rate": 0.01}},
        {"recipe": CNN | {"keep": "best"}},
        {"recipe": {"privacy": {"noise_multiplier": 0.1, "clip": 1}, "min_accuracy": 0}},
        {"attacks": ["trajectory"]},
    ],
    ids=["stack", "best_cnn", "private", "tracer"],
)
def test_an_interrupted_job_resumes_to_the_same_models(tmp_path, monkeypatch, changes, damaged):
    whole, broken = (plan_of(tmp_path / name, tiny(**changes)) for name in ("whole", "broken"))
    run_stages(whole, "load", "split", "train")
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    begin_epoch, begun, cuts = Trainer.begin_epoch, [], []

    def unreliable(trainer):
        begun.append(trainer.epochs_done)
        if (
            trainer.epochs_done == 2
            and (seed := (trainer.replicas[0].seed, len(stored()))) not in cuts
        ):
            cuts.append(seed)
            raise PowerCutError
        return begin_epoch(trainer)

    def stored():
        return list(broken.store.root.glob("models/*"))

    monkeypatch.setattr(Trainer, "begin_epoch", unreliable)
    while len(stored()) < len(specs_of(broken, ModelSpec)):
        try:
            run_stages(broken, "load", "split", "train")
        except PowerCutError:
            for path in broken.store.root.glob("checkpoints/*.safetensors") if damaged else []:
                path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert begun == ([0, 1, 2, 0, 1, 2, 3] if damaged else [0, 1, 2, 2, 3]) * len(cuts)
    assert stored_weights(broken) == stored_weights(whole)
    assert not list(broken.store.root.glob("checkpoints/*"))
    for spec in specs_of(whole, ModelSpec):
        np.testing.assert_equal(
            *(load_array(p.store, spec.key, "trajectory") for p in (whole, broken))
        )


def test_l2_is_a_penalty_in_the_loss():
    plain = {
        "network": Mlp(hidden=(8,)),
        "epochs": 3,
        "precision": "float32",
        "learning_rate": 0.01,
    }
    penalised = Recipe(optimizer="adamw", weight_decay=0, l2=0.05, **plain)
    coupled = Recipe(optimizer="adam", weight_decay=0.1, **plain)
    trainers = [trainer_of(recipe, [0]) for recipe in (penalised, coupled)]
    train(trainers)
    torch.testing.assert_close(*(weights(each.replicas[0].network) for each in trainers))
