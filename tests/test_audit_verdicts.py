"""The verdict: its error rates, its controls, and its blindness."""

from collections import Counter

import numpy as np
import pytest
from auditing import audit, fitted, forest, noisy
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from miaudit.evaluation.exposure import epsilon_lower_bound, precision
from miaudit.evaluation.significance import leak_p_value
from miaudit.evaluation.subgroups import find_subgroups
from miaudit.evaluation.verdict import overall_p_value
from miaudit.evaluation.worst_case import Scored

DEFAULTS = {"attacks": None, "references": None}
MEMBER, ONCE = np.arange(2_000) % 2 == 0, np.ones(2_000, int)
LEAKY = forest().set_params(min_samples_leaf=4)


def verdicts(folder, count, recipe, planted):
    found = []
    for seed in range(count):
        (inputs, labels), nonmembers = noisy(seed, size=400, others=200)
        members, others = (inputs[:200], labels[:200]), (inputs[200:], labels[200:])
        model = fitted(recipe, members if planted else others)
        found.append(audit(folder, model, members, nonmembers, seed=seed, **DEFAULTS).verdict)
    print(Counter(found))
    return Counter(found)


@pytest.mark.parametrize(
    ("recipe", "usual", "share"),
    # On 200 records even a logistic regression leaks a little, and the leak's absence may show.
    [(LEAKY, "confounded", 0.9), (LogisticRegression(), "no_leak_found", 0.8)],
    ids=str,
)
@pytest.mark.parametrize(("count", "false"), [(3, 0), pytest.param(100, 4, marks=pytest.mark.slow)])
def test_two_files_of_nonmembers_seldom_give_a_leak(tmp_path, recipe, usual, share, count, false):
    found = verdicts(tmp_path, count, recipe, planted=False)
    assert found[usual] >= int(share * count)
    assert found["leak"] <= false


@pytest.mark.parametrize(
    ("count", "least"), [(3, 3), pytest.param(100, 90, marks=pytest.mark.slow)]
)
def test_a_planted_leak_is_found(tmp_path, count, least):
    assert verdicts(tmp_path, count, LEAKY, planted=True)["leak"] >= least


@pytest.mark.parametrize(
    "shift", [lambda x: x + 0.3, lambda x: 1.4 * x, lambda x: x + (np.arange(8) == 5)]
)
def test_shifted_nonmembers_are_confounded(tmp_path, shift):
    members, (inputs, labels) = noisy()
    result = audit(
        tmp_path, fitted(forest(), members), members, (shift(inputs), labels), fail_above=0.99
    )
    assert (result.verdict, result.summary["cause"], result.passed) == (
        "confounded",
        "blind",
        False,
    )
    assert result.summary["epsilon_lower_bound"] is None


@pytest.mark.parametrize("others", [300, 80])
def test_swapped_files_are_named(tmp_path, others):
    members, nonmembers = noisy(others=others)
    result = audit(tmp_path, fitted(forest(), members), nonmembers, members)
    assert (result.verdict, result.summary["cause"]) == ("confounded", "swapped")
    assert "swapped" in result.report.read_text()


def test_finding_nothing_with_unlike_references_is_confounded(tmp_path):
    (inputs, _), _ = noisy(size=900)
    parts = [(own, (own[:, 0] > 0).astype(int)) for own in np.split(inputs, 3)]

    def useless(inputs, labels):
        return LogisticRegression().fit(inputs, np.random.permutation(labels))

    model = fitted(LogisticRegression(), parts[0])
    result = audit(tmp_path, model, parts[1], parts[2], train=useless, references=16)
    assert (result.verdict, result.summary["cause"]) == ("confounded", "fit")
    assert not result.summary["controls"]["accuracy"]["passed"]
    result = audit(tmp_path, model, parts[1], parts[2])
    assert result.verdict == "no_leak_found"
    page = result.report.read_text()
    assert "could have missed" in page
    assert "safe" not in page.replace("unsafe-inline", "").lower()


def test_a_leak_that_only_another_attack_or_one_class_shows_is_a_leak():
    rng = np.random.default_rng(0)
    nothing, rare = Scored(MEMBER, rng.normal(size=2_000)), np.arange(2_000) < 60
    classes = find_subgroups("class", rare, MEMBER, None)
    assert overall_p_value({"a": nothing, "b": nothing}, "a", classes) > 0.01
    everywhere = Scored(MEMBER, nothing.scores + MEMBER)
    assert overall_p_value({"a": nothing, "b": everywhere}, "a", []) < 0.01
    in_one_class = {"a": Scored(MEMBER, np.where(rare, 0.01 * MEMBER, nothing.scores))}
    assert (
        overall_p_value(in_one_class, "a", classes) < 0.01 < overall_p_value(in_one_class, "a", [])
    )


def test_no_score_nor_the_headline_depends_on_which_file_a_record_is_in(tmp_path):
    members, nonmembers = noisy(size=150)
    model = fitted(forest(), members)
    inputs, labels = (np.concatenate(pair) for pair in zip(members, nonmembers, strict=True))
    seen = []
    for rows in (np.arange(300), np.random.default_rng(0).permutation(300)):
        files = [(inputs[own], labels[own]) for own in np.split(rows, 2)]
        result = audit(tmp_path / str(len(seen)), model, *files, **DEFAULTS)
        place = rows[result.records["row"] + 150 * ~result.records["member"]]
        scores = result.records[result.metrics["attack"]].to_numpy()[np.argsort(place)]
        seen.append((result.attack, scores))
    assert seen[0][0] == seen[1][0]
    np.testing.assert_array_equal(seen[0][1], seen[1][1])


def test_rows_in_both_files_are_set_aside_and_repeats_count_once(tmp_path):
    (inputs, labels), (others, their_labels) = noisy()
    members = np.r_[inputs, inputs[-5:]], np.r_[labels, labels[-5:]]
    nonmembers = np.r_[others, inputs[:30]], np.r_[their_labels, labels[:30]]
    summary = audit(tmp_path, fitted(forest(), members), members, nonmembers).summary
    assert summary["set_aside"] == {"in both files": 60, "repeats an earlier row": 5}
    assert (summary["members"], summary["nonmembers"]) == (270, 300)
    assert summary["references"]["training_size"] == pytest.approx(305, rel=0.06)


@pytest.mark.parametrize(
    ("size", "others", "mismatch"),
    [(400, 100, False), (400, 200, False), (60, 900, False), (900, 15, True)],
)
def test_references_have_the_targets_size_or_the_page_says_so(tmp_path, size, others, mismatch):
    members, nonmembers = noisy(size=size, others=others)
    model = fitted(DecisionTreeClassifier(), members)
    result = audit(tmp_path, model, members, nonmembers, references=None)
    references = result.summary["references"]
    assert result.verdict == "leak"
    assert references["count"] <= 16
    assert (abs(references["training_size"] / size - 1) > 0.05) == mismatch
    assert ("mismatch" in result.report.read_text()) == mismatch


def test_the_leak_test_keeps_its_level_and_sees_a_few_exposed_records():
    rng = np.random.default_rng(0)
    chances = [
        leak_p_value(MEMBER, rng.integers(300, size=2_000).astype(float)) for _ in range(1_500)
    ]
    assert np.mean(np.array(chances) <= 0.01) <= 0.013
    scores = rng.normal(size=2_000)
    scores[:40:2] += 9
    assert leak_p_value(MEMBER, scores) < 1e-3


def test_the_bound_on_epsilon_is_below_that_of_randomised_response_and_near_it():
    rng, epsilon = np.random.default_rng(0), 1.5
    told = [MEMBER ^ (rng.random(2_000) < 1 / (1 + np.exp(epsilon))) for _ in range(200)]
    bounds = np.array([epsilon_lower_bound(MEMBER, each.astype(float), ONCE) for each in told])
    assert (bounds > epsilon).mean() <= 0.05
    assert np.median(bounds) > 1.2


def test_precision_is_bayes_rule():
    assert precision(tpr=0.09, fpr=0.01, base_rate=0.1) == pytest.approx(0.5)


def test_a_record_with_copies_does_not_inflate_the_bound_on_epsilon():
    # With k copies under ε-DP, a record may be given away as under kε.
    rng, epsilon = np.random.default_rng(0), 0.5
    for copies in (np.where(np.arange(2_000) < 600, 8, 1), np.full(2_000, 8)):
        told = MEMBER ^ (rng.random(2_000) < 1 / (1 + np.exp(epsilon * copies)))
        scores = (2.0 * told - 1) * copies
        assert epsilon_lower_bound(MEMBER, scores, ONCE) > 2
        assert 0.2 < epsilon_lower_bound(MEMBER, scores, copies) <= epsilon
