import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import balanced_accuracy_score, roc_auc_score, roc_curve

from miaudit.arrays import auc
from miaudit.evaluation.intervals import auc_interval, proportion_interval, tpr_interval
from miaudit.evaluation.metrics import measure
from miaudit.evaluation.roc import Roc

values = st.one_of(st.integers(-2, 2).map(float), st.floats(-1e6, 1e6))  # the integers tie
sides = st.lists(values, min_size=2, max_size=60)


def outcome(members, others):
    return np.arange(len(members) + len(others)) < len(members), np.r_[members, others]


@given(sides, sides)
def test_the_curve_and_its_area_agree_with_scikit_learn(members, others):
    member, scores = outcome(members, others)
    fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
    roc = Roc.of(member, scores)
    np.testing.assert_allclose([roc.fpr, roc.tpr], [fpr, tpr])
    assert auc(member, scores) == pytest.approx(roc_auc_score(member, scores))


@given(sides, sides, st.sampled_from([0.001, 0.01, 0.1, 0.25, 0.5]))
def test_tpr_is_the_best_point_within_the_fpr(members, others, limit):
    member, scores = outcome(members, others)
    fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
    roc = Roc.of(member, scores)
    assert roc.tpr_at(limit) == tpr[fpr <= limit].max()
    flagged = scores > roc.threshold_at(limit)
    assert flagged[member].mean() == roc.tpr_at(limit)
    assert flagged[~member].mean() <= limit


@given(sides, sides)
def test_the_balanced_threshold_reaches_the_best_accuracy(members, others):
    member, scores = outcome(members, others)
    roc = Roc.of(member, scores)
    reached = balanced_accuracy_score(member, scores > roc.balanced_threshold())
    assert reached == pytest.approx(roc.best_balanced_accuracy())


@given(sides, sides)
def test_every_metric_is_finite_and_inside_its_interval(members, others):
    member, scores = outcome(members, others)
    metrics = measure(member, scores, Roc.of(member, scores), [0.001, 0.1])
    assert np.isfinite(list(metrics.values())).all()
    for name in ("auc", "balanced_accuracy", "tpr_at_fpr_0.001", "tpr_at_fpr_0.1"):
        assert 0 <= metrics[f"{name}_low"] <= metrics[name] <= metrics[f"{name}_high"] <= 1


@pytest.mark.parametrize(("nonmembers", "too_few"), [(999, True), (1000, False)])
def test_an_fpr_below_one_false_positive_is_marked(nonmembers, too_few):
    member, scores = outcome([nonmembers, nonmembers - 1.5, -1, -1], np.arange(nonmembers))
    metrics = measure(member, scores, Roc.of(member, scores), [0.001])
    assert metrics["too_few_nonmembers_0.001"] == too_few
    assert metrics["tpr_at_fpr_0.001"] == (0.25 if too_few else 0.5)


def test_thresholds_come_from_the_rehearsal():
    member, scores = outcome([11, 12], [8, 9])
    metrics = measure(member, scores, Roc.of(member, scores - 8), [0.01])
    assert (metrics["best_balanced_accuracy"], metrics["balanced_accuracy"]) == (1, 0.5)
    assert metrics["threshold_fpr_0.01"] == 1


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_the_proportion_interval_is_clopper_pearson(hits):
    assert proportion_interval(hits, 20) == pytest.approx(
        tuple(binomtest(hits, 20).proportion_ci())
    )


@pytest.mark.parametrize(("shift", "fpr"), [(0, 0.01), (1.5, 0.01), (3, 0.001), (1, 0.1)])
def test_intervals_cover_the_truth_without_being_idle(shift, fpr):
    rng = np.random.default_rng(0)
    truths = np.array([norm.cdf(shift / np.sqrt(2)), norm.sf(norm.isf(fpr) - shift)])
    bounds = []
    for _ in range(300):
        member, scores = outcome(rng.normal(shift, size=800), rng.normal(size=800))
        bounds.append([auc_interval(member, scores), tpr_interval(Roc.of(member, scores), fpr)])
    low, high = np.moveaxis(bounds, 2, 0)
    assert (((low <= truths) & (truths <= high)).mean(axis=0) > 0.92).all()
    assert ((high - low).mean(axis=0) < [0.06, 0.2 if fpr >= 0.01 else 0.75]).all()
