"""The attacks on tokens, against plain loops over texts of every length."""

import numpy as np
import pytest

from miaudit.arrays import auc
from miaudit.attacks.evidence import Outputs, Trial
from miaudit.attacks.registry import make_attack
from miaudit.attacks.tokens.comparison import Comparison
from miaudit.attacks.tokens.midpoint import token_evidence
from miaudit.data.tokens import Tokens
from miaudit.evaluation.verbatim import completed_lengths, is_verbatim
from miaudit.signals.table import ScoreTable
from miaudit.tasks.causal_lm import text_values

LENGTHS = np.array([1, 1, 1, 2, 3, 4, 5, 9, 10, 39, 40, 41, 3_000, 1, 17])
WIDTHS = (2, 3, 4, 6, 9, 13, 18, 25, 32, 40)


def random_tokens(seed, lengths=LENGTHS):
    rng, count = np.random.default_rng(seed), lengths.sum()
    top = -rng.exponential(size=count)
    log_p = top - rng.exponential(3, count) * (rng.random(count) < 0.6)
    mean, deviation = top - rng.exponential(size=count), 0.1 + rng.random(count)
    return Tokens.of_lengths(lengths, np.c_[log_p, top, mean, deviation])


def outputs(tokens, member=None):
    rows, values = np.arange(len(tokens)), text_values(tokens, 8 + 3 * tokens.lengths)[:, None]
    table = ScoreTable(rows, 0.0 * rows, member, values, task="causal_lm", tokens=tokens)
    return Outputs([lambda: table])


def lowest_fifth(values):
    return np.mean(sorted(values)[: max(1, len(values) // 5)])


def windows(gain):
    widths = (min(width, len(gain)) for width in WIDTHS)
    return np.mean([np.mean(np.convolve(gain, np.ones(w), "valid") > 0) for w in widths])


def error_zone(gain):
    up, down = gain[gain > 0].sum(), -gain[gain < 0].sum()
    return up / (up + down) if down else 1 + up


BY_TEXT = {
    "zlib": lambda own, base: own[0].mean() / (8 + 3 * len(own[0])),
    "min_k": lambda own, base: lowest_fifth(own[0]),
    "min_k_pp": lambda own, base: lowest_fifth((own[0] - own[2]) / own[3]),
    "base_ratio": lambda own, base: (own[0] - base[0]).mean(),
    "windows": lambda own, base: windows(own[0] - base[0]),
    "error_zone": lambda own, base: error_zone((own[0] - base[0])[own[0] < own[1]]),
}


@pytest.mark.parametrize("name", BY_TEXT)
def test_equals_a_loop_over_the_texts(name):
    models = random_tokens(0), random_tokens(1)
    texts = zip(*(each.split(each.values.astype(float)) for each in models), strict=True)
    scores = make_attack(name, {}).score(Trial(outputs(models[0]), base=outputs(models[1])))
    assert scores == pytest.approx([BY_TEXT[name](a.T, b.T) for a, b in texts], rel=1e-5)


@pytest.mark.parametrize("name", [*BY_TEXT, "midpoint"])
def test_is_finite_where_every_model_is_sure_of_every_token(name):
    sure, half = Tokens.of_lengths(LENGTHS, np.zeros((LENGTHS.sum(), 4))), LENGTHS % 2 == 0
    trial = Trial(outputs(sure), [outputs(sure, half), outputs(sure, ~half)], base=outputs(sure))
    assert np.isfinite(make_attack(name, {}).score(trial)).all()


def test_midpoint_sums_each_texts_evidence_over_the_root_of_its_length():
    model, base, *references = map(random_tokens, range(4))
    trained_on = np.array([LENGTHS % 2 == 0, LENGTHS % 2 == 1])
    trial = Trial(outputs(model), list(map(outputs, references, trained_on)), base=outputs(base))
    texts = model.split(token_evidence(model, references, trained_on, base))
    expected = [each.sum(dtype=float) / np.sqrt(len(each)) for each in texts]
    assert make_attack("midpoint", {}).score(trial) == pytest.approx(expected, abs=1e-4)


def test_an_in_reference_lies_as_far_beyond_the_midpoint_as_an_out_one_falls_short():
    references, inside = [random_tokens(0), random_tokens(1)], LENGTHS % 2 == 0
    comparison = Comparison(references, np.array([inside, ~inside]), None)
    side = references[0].repeat(np.where(inside, 1, -1))[:, None]
    assert comparison.offset(references[0]) == pytest.approx(side * comparison.gap)


def short_and_long_scores(gains):
    """Midpoint's scores for a model with such gains, where training on a text gains 0.1."""
    lengths, inside = np.tile([4, 100], 500), np.arange(1_000) % 4 < 2
    shared = random_tokens(0, lengths)

    def model(seed, gain):
        noise = np.random.default_rng(seed).normal(0, 0.2, shared.values.shape)
        noise[:, 0] += shared.repeat(gain)
        return Tokens.of_lengths(lengths, shared.values + noise)

    references = [outputs(model(i, 0.1 * own), own) for i, own in enumerate([inside, ~inside])]
    trial = Trial(outputs(model(2, gains)), references)
    return make_attack("midpoint", {}).score(trial), lengths > 4


def test_short_non_members_do_not_hide_long_members_where_most_texts_are_members():
    member = np.arange(1_000) >= 100
    scores, is_long = short_and_long_scores(0.1 * member)
    assert (scores[member & is_long] > scores[~member].max()).mean() > 0.5


def test_midpoint_scores_short_and_long_non_members_alike_under_a_better_model():
    scores, is_long = short_and_long_scores(np.full(1_000, 0.02))
    assert auc(is_long, scores) == pytest.approx(0.5, abs=0.06)
    assert scores[is_long].std() == pytest.approx(scores[~is_long].std(), rel=0.15)


def test_without_references_the_evidence_is_the_gain_over_the_base_model():
    model, base = random_tokens(0), random_tokens(1)
    gain = model.log_p - base.log_p
    assert token_evidence(model, [], np.zeros((0, 0)), base) == pytest.approx(gain - gain.mean())


def test_a_text_is_verbatim_if_its_second_half_or_its_last_fifty_tokens_are_ranked_first():
    texts = {"1": True, "0": False, "0011": True, "1110": False, "00011": False, "1111": True}
    texts |= {"0" * 200 + "1" * 50: True, "1" * 200 + "0" + "1" * 49: False}
    values = [[[int(first) - 2, -1, -2, 1] for first in text] for text in texts]
    tokens = Tokens.of_texts(list(map(np.array, values)))
    assert completed_lengths(tokens).tolist() == [len(t) - len(t.rstrip("1")) for t in texts]
    assert is_verbatim(tokens).tolist() == list(texts.values())
