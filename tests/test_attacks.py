"""Each attack's arithmetic, against a plain reading of its definition."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import log_softmax, softmax
from scipy.stats import norm

from miaudit.arrays import auc, loss_of_margin, margin
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.errors import AuditError
from miaudit.signals.table import ScoreTable

RECORDS, VIEWS, CLASSES = 40, 3, 4
LABELS = np.arange(RECORDS) % CLASSES
OUT = np.zeros(RECORDS, bool)


def outputs(rng, member=OUT, boost=0.0):
    logits = rng.normal(size=(RECORDS, VIEWS, CLASSES)).astype(np.float32)
    logits[np.arange(RECORDS), :, LABELS] += boost * member[:, None]
    return Outputs([lambda: ScoreTable(np.arange(RECORDS), LABELS, member, logits)])


def make_trial(seed=0, references=4, online=False, population=False):
    rng = np.random.default_rng(seed)
    halves = [rng.permutation(RECORDS) < RECORDS // 2 for _ in range(references // 2)]
    masks = [side for half in halves for side in (half, ~half)] if online else [OUT] * references
    return Trial(
        outputs(rng, np.arange(RECORDS) < RECORDS // 2, boost=3),
        [outputs(rng, mask, boost=3) for mask in masks],
        make_trial(seed + 1, references) if population else None,
    )


def scores(name, trial, **settings):
    return attack_class(name)(**settings).fit(Rehearsal(trial, seed=0))(trial)


def own_log_probability(model):
    return log_softmax(model.logits.astype(float), axis=2)[np.arange(RECORDS), :, LABELS]


@given(arrays(np.float32, (5, 3), elements=st.floats(-50, 50, width=32)))
def test_the_loss_is_the_cross_entropy(logits):
    labels = np.arange(5) % 3
    expected = torch.nn.functional.cross_entropy(
        torch.tensor(logits).double(), torch.tensor(labels), reduction="none"
    )
    np.testing.assert_allclose(loss_of_margin(margin(logits, labels)), expected, atol=1e-12)


def test_confident_records_keep_distinct_losses():
    logits = np.array([[60, 0], [70, 0]], np.float32)
    losses = loss_of_margin(margin(logits, np.array([0, 0])))
    np.testing.assert_allclose(losses, np.exp([-60.0, -70.0]))


def test_watson_subtracts_the_mean_over_out_models_only():
    trial = make_trial(online=True)
    theirs = np.array([own_log_probability(each).mean(1) for each in trial.references])
    expected = [
        own_log_probability(trial.model)[i].mean() - theirs[~trial.trained_on[:, i], i].mean()
        for i in range(RECORDS)
    ]
    np.testing.assert_allclose(scores("watson", trial), expected)


def test_the_confidence_signal_is_the_largest_log_probability():
    trial = make_trial()
    surest = [
        log_softmax(each.logits.astype(float), axis=2).max(2).mean(1)
        for each in (trial.model, *trial.references)
    ]
    expected = surest[0] - np.mean(surest[1:], axis=0)
    np.testing.assert_allclose(scores("watson", trial, signal="confidence"), expected)


def test_lira_offline_is_one_sided_with_a_pooled_spread():
    trial = make_trial()
    theirs = np.array([each.margin for each in trial.references])
    centre, spread = np.median(theirs, axis=0), np.sqrt(theirs.var(axis=0, ddof=1).mean())
    one_sided = ((trial.model.margin - centre) / spread).mean(1)
    np.testing.assert_allclose(scores("lira_offline", trial), one_sided)
    two_sided = -norm.logpdf(trial.model.margin, centre, spread).mean(1) - np.log(2 * np.pi) / 2
    np.testing.assert_allclose(scores("lira_offline", trial, two_sided=True), two_sided)


def test_lira_online_with_many_models_fits_each_record():
    trial = make_trial(references=64, online=True)
    theirs = np.array([each.margin for each in trial.references])

    def density(i, side):
        sample = theirs[side, i]
        return norm.logpdf(trial.model.margin[i], np.median(sample, 0), sample.std(0, ddof=1))

    inside = trial.trained_on.T
    expected = [(density(i, inside[i]) - density(i, ~inside[i])).mean() for i in range(RECORDS)]
    np.testing.assert_allclose(scores("lira_online", trial), expected)


def test_attack_d_is_a_z_score_among_the_students():
    trial = make_trial()
    theirs = np.array([each.margin for each in trial.references])
    expected = ((trial.model.margin - theirs.mean(0)) / theirs.std(0, ddof=1)).mean(1)
    np.testing.assert_allclose(scores("attack_d", trial), expected)


@pytest.mark.parametrize("gamma", [1, 2])
def test_rmia_counts_the_population_records_that_a_record_beats(gamma):
    trial, a = make_trial(population=True), 0.3

    def ratio(trial):
        p = [
            softmax(each.logits.astype(float), axis=2)[np.arange(RECORDS), :, LABELS].mean(1)
            for each in (trial.model, *trial.references)
        ]
        return p[0] / ((1 + a) / 2 * np.mean(p[1:], axis=0) + (1 - a) / 2)

    expected = (ratio(trial)[:, None] / ratio(trial.population) > gamma).mean(1)
    np.testing.assert_allclose(scores("rmia", trial, a=a, gamma=gamma), expected)


@pytest.mark.parametrize("name", ["watson", "lira_offline", "attack_d"])
def test_a_single_reference_gives_finite_scores(name):
    trial = make_trial(references=1)
    assert auc(trial.model.member, scores(name, trial)) > 0.8


@pytest.mark.parametrize("name", ["watson", "lira_offline"])
def test_a_record_that_every_reference_saw_is_refused(name):
    rng = np.random.default_rng(0)
    with pytest.raises(AuditError, match="reference"):
        scores(name, Trial(outputs(rng), [outputs(rng, ~OUT)]))


@pytest.mark.parametrize("kind", ["mlp", "transformer"])
def test_rapids_scorer_carries_over_to_another_model(kind):
    attack = attack_class("rapid")(scorer={"kind": kind, "epochs": 40, "learning_rate": 3e-3})
    scorer, other = attack.fit(Rehearsal(make_trial(seed=0), seed=0)), make_trial(seed=5)
    assert auc(other.model.member, scorer(other)) > 0.9
