import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

from miaudit.arrays import auc
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.attacks.rotation import neighbours
from miaudit.errors import AuditError
from miaudit.signals.table import ScoreTable, read_table

RECORDS = 600
LABELS = np.arange(RECORDS) % 2
DIFFICULTY = np.random.default_rng(0).normal(0, 3, (RECORDS, 1))


def table(rng, member, views=1, boost=2.0):
    """Membership shows only against the record's difficulty."""
    margins = DIFFICULTY + boost * member[:, None] + rng.normal(0, 0.5, (RECORDS, views))
    logits = margins[:, :, None] * (LABELS[:, None, None] == np.arange(2))
    return ScoreTable(np.arange(RECORDS), LABELS, member, logits.astype(np.float32))


def outputs(table):
    return Outputs([lambda: table])


def folds(rng, size):
    fold = rng.permutation(RECORDS) % size
    return [fold != i for i in range(size)]


def attack_auc(name, masks, member, wrap=outputs, **how):
    rng = np.random.default_rng(1)
    models = [wrap(table(rng, mask, **how)) for mask in masks]
    references = models if name.endswith("online") else models[1:]
    scorer = attack_class(name)().fit(Rehearsal(Trial(models[0], references), seed=0))
    target = wrap(table(rng, member, **how))
    target.member = None
    return auc(member, scorer(Trial(target, models)))


@pytest.mark.parametrize(("block", "views"), [(2, 1), (2, 3), (5, 1)])
def test_online_takes_pairs_or_folds_and_any_number_of_views(block, views):
    rng = np.random.default_rng(0)
    masks = [*folds(rng, block), *folds(rng, block)]
    assert attack_auc("rotation_online", masks, folds(rng, block)[0], views=views) > 0.97


def test_offline_works_from_two_models():
    rng = np.random.default_rng(0)
    first, second, member = (rng.random(RECORDS) < 0.3 for _ in range(3))
    assert attack_auc("rotation_offline", [first, second & ~first], member) > 0.93


def test_tables_of_probabilities_serve_too(tmp_path):
    def through_a_file(table):
        probabilities = softmax(table.values[:, 0], axis=1).round(3)
        assert (probabilities == 0).any()
        columns = {
            "record": table.records,
            "view": 0 * LABELS,
            "label": LABELS,
            "member": table.member,
        }
        pq.write_table(pa.table(columns | {"probabilities": list(probabilities)}), tmp_path / "t")
        return outputs(read_table(tmp_path / "t"))

    rng = np.random.default_rng(0)
    masks = [*folds(rng, 2), *folds(rng, 2)]
    assert attack_auc("rotation_online", masks, folds(rng, 2)[0], through_a_file) > 0.95


@pytest.mark.parametrize(
    ("name", "models", "message"),
    [("rotation_online", 2, "at least 4 models"), ("rotation_offline", 1, "at least 2 models")],
)
def test_too_few_models_are_refused_with_the_number_needed(name, models, message):
    masks = folds(np.random.default_rng(0), 2)
    with pytest.raises(AuditError, match=message):
        attack_auc(name, masks[:models], masks[0])


def test_residuals_equal_those_of_refitting_without_each_record():
    rng = np.random.default_rng(0)
    inputs, logits = rng.normal(size=(40, 6)).astype(np.float32), rng.normal(size=(2, 40, 3))
    squares = cdist(inputs, inputs, "sqeuclidean")
    kernel = np.exp(-squares / np.median(squares[::7, ::5])) + neighbours.RIDGE * np.eye(40)
    found, _ = neighbours.residuals(inputs, logits)
    for i in range(40):
        rest = np.arange(40) != i
        fitted = kernel[i, rest] @ np.linalg.solve(kernel[rest][:, rest], logits[:, rest])
        np.testing.assert_allclose(found[:, i], logits[:, i] - fitted, atol=1e-6)


def test_many_records_are_cut_into_blocks_of_neighbours(monkeypatch):
    rng = np.random.default_rng(0)
    cluster = rng.permutation(150) % 3
    inputs, logits = rng.normal(size=(150, 4)) + 50 * cluster[:, None], rng.normal(size=(1, 150, 2))
    monkeypatch.setattr(neighbours, "BLOCK", 50)
    sizes, inverse = [], neighbours._inverse_kernel

    def watched(points):
        sizes.append((len(points), np.ptp(points[:, 0]) < 25))
        return inverse(points)

    monkeypatch.setattr(neighbours, "_inverse_kernel", watched)
    assert np.isfinite(neighbours.residuals(inputs, logits)[0]).all()
    assert sizes == [(50, True)] * 3


def test_identical_records_do_not_break_the_kernel():
    assert np.isfinite(neighbours.residuals(np.ones((20, 3)), np.ones((1, 20, 2)))[0]).all()
