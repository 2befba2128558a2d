import numpy as np
import pytest
import torch
from helpers import config_of, plan_of, tiny, write_memorable_images
from scipy.optimize import nnls

from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.kkt import Kkt
from miaudit.errors import AuditError
from miaudit.pipeline.direct import run
from miaudit.signals import stationarity
from miaudit.signals.table import ScoreTable
from miaudit.training.networks.mlp import mlp


@pytest.mark.parametrize("hidden", [[], [7, 5]])
def test_the_normal_equations_are_those_of_the_explicit_gradients(hidden):
    torch.manual_seed(0)
    network = mlp([6, *hidden, 3], [0.5] * len(hidden)).eval()
    inputs, labels = torch.randn(9, 6), torch.arange(9) % 3
    gradients = []
    for record, label in zip(inputs, labels, strict=True):
        logits = network(record[None])[0]
        margin = logits[label] - logits[torch.arange(3) != label].logsumexp(0)
        gradients.append(
            torch.cat([g.flatten() for g in torch.autograd.grad(margin, network.parameters())])
        )
    gradients, weights = (
        torch.stack(gradients),
        torch.nn.utils.parameters_to_vector(network.parameters()),
    )
    layers, alignment = stationarity.gradients(network, inputs, labels)
    gram, vector = gradients @ gradients.T, torch.randn(9)
    torch.testing.assert_close(stationarity.gram_matrix(layers), gram)
    torch.testing.assert_close(stationarity.gram_product(layers, vector), gram @ vector)
    torch.testing.assert_close(alignment, gradients @ weights)


def test_the_solver_agrees_with_scipys():
    rng = np.random.default_rng(0)
    matrix, goal = rng.normal(size=(60, 25)), rng.normal(size=60)
    solution = stationarity._non_negative_solution(
        torch.tensor(matrix.T @ matrix).matmul, torch.tensor(matrix.T @ goal)
    )
    np.testing.assert_allclose(solution, nnls(matrix, goal)[0], atol=1e-5)


def test_it_reads_a_linear_model(tmp_path):
    images = {"kind": "images", "path": write_memorable_images(tmp_path / "images.parquet", 360)}
    recipe = {"network": {"hidden": []}, "epochs": 200, "weight_decay": 0.01}
    study = {"dataset": "noisy", "recipe": recipe, "split": {"size": 60}, "attacks": ["kkt"]}
    row = run(plan_of(tmp_path, tiny({"datasets": {"noisy": images}}, **study))).iloc[0]
    assert row["auc"] > 0.9
    assert (row["access"], row["models_trained"]) == ("weights", 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recipe": {"network": {"kind": "cnn"}}}, "only MLPs"),
        ({"recipe": {"augmentation": {}}}, "augmentation"),
        ({"recipe": {"privacy": {"epsilon": 1}}}, "DP-SGD"),
        ({"split": {"share_known": 0.25}}, "90% of the members"),
    ],
)
def test_where_it_cannot_apply_the_config_is_refused(changes, message):
    with pytest.raises(AuditError, match=f"kkt does not apply: .*{message}"):
        config_of(tiny(attacks=["kkt"], **changes))


def test_it_refuses_when_the_shadow_shows_it_missing_a_leak():
    member, labels = np.arange(100) < 50, np.zeros(100, int)
    leaking = ScoreTable(labels, labels, member, np.eye(2)[1 - member][:, None])
    blank = ScoreTable(labels, labels, member, np.zeros((100, 1, 1)), "stationarity")
    with pytest.raises(AuditError, match="does not apply to this recipe"):
        Kkt().fit(Rehearsal(Trial(Outputs([lambda: leaking, lambda: blank])), seed=0))
