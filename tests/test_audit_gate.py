"""The release gate: it passes a model that is shown not to leak, and no other."""

import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from auditing import audit, fitted, forest, noisy
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

DEFAULTS = {"attacks": None, "references": None}
REGULARISED = [
    LogisticRegression(),
    DecisionTreeClassifier(max_depth=4, min_samples_leaf=50),
    RandomForestClassifier(20, max_depth=4, min_samples_leaf=100),
    HistGradientBoostingClassifier(max_iter=20, max_depth=2, min_samples_leaf=100),
    MLPClassifier((8,), alpha=1, max_iter=30, learning_rate_init=0.01),
]
SMOOTH = fitted(LogisticRegression(), (LARGE := noisy(size=2_000))[0])
MISTAKES = ("refit", "label", "scaling")


def gate(result):
    return result.summary["gate"]["outcome"], result.summary["gate"]["reasons"]


def header(result):
    return re.search(r"<header.*</header>", result.report.read_text(), re.DOTALL)[0]


def mistaken(mistake, recipe, files):
    """A model, and two files that are not what its owner takes them for."""
    both = tuple(map(np.concatenate, zip(*files, strict=True)))
    model = fitted(recipe, both if mistake == "refit" else files[0])
    if mistake == "label":
        files = [(inputs, (inputs[:, 5] + inputs[:, 6] ** 3 > 0) * 1) for inputs, _ in files]
    elif mistake == "scaling":
        files = [(4 * inputs + np.arange(8), labels) for inputs, labels in files]
    return model, *files


@pytest.mark.parametrize(
    ("count", "least"), [(2, 2), pytest.param(100, 90, marks=pytest.mark.slow)]
)
def test_well_regularised_models_pass(tmp_path, count, least):
    outcomes = Counter()
    for seed in range(count):
        files = noisy(seed, size=5_000, classes=2 + seed % 3)
        model = fitted(REGULARISED[seed % 5].set_params(random_state=seed), files[0])
        outcomes[gate(audit(tmp_path, model, *files, fail_above=0.05, **DEFAULTS))[0]] += 1
    print(outcomes)
    assert outcomes["passed"] >= least


@pytest.mark.parametrize("recipe", [forest(), LogisticRegression()], ids=["leaky", "smooth"])
@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_confounded_and_the_terminal_says_what_to_check(tmp_path, recipe, mistake):
    result = audit(tmp_path, *mistaken(mistake, recipe, noisy(size=600)), fail_above=0.9)
    assert (result.verdict, result.summary["risk"]) == ("confounded", None)
    assert gate(result)[0] == "undecided"
    assert "--label" in str(result)


@pytest.mark.slow
def test_no_mistake_passes(tmp_path):
    recipes, causes = [*REGULARISED, forest(), HistGradientBoostingClassifier()], Counter()
    for seed in range(100):
        recipe = recipes[seed % 7].set_params(random_state=seed)
        given = mistaken(MISTAKES[seed % 3], recipe, noisy(seed, size=5_000))
        result = audit(tmp_path, *given, fail_above=0.05, **DEFAULTS)
        causes["passed" if result.passed else result.summary["cause"]] += 1
    print(causes)
    assert not causes["passed"]


@pytest.mark.parametrize("recipe", REGULARISED[1:], ids=lambda each: type(each).__name__)
def test_a_refit_that_leaks_too_little_to_show_is_caught_by_its_size(tmp_path, recipe):
    files = noisy(size=600, others=100)
    for mistake, is_right in (("refit", False), (None, True)):
        result = audit(tmp_path, *mistaken(mistake, recipe, files))
        assert result.summary["controls"]["size"]["passed"] == is_right


def test_a_model_that_trained_on_half_of_the_members_given_leaks_too_little(tmp_path):
    (inputs, labels), nonmembers = noisy(size=1_200, others=800)
    model = fitted(forest().set_params(min_samples_leaf=4), (inputs[400:], labels[400:]))
    result = audit(tmp_path, model, (inputs[:800], labels[:800]), nonmembers, fail_above=0.9)
    assert not result.summary["controls"]["expected_leak"]["passed"]
    assert not result.passed


def test_a_wrong_label_shows_without_references(tmp_path):
    given = mistaken("label", forest(), noisy())
    options = {"references": 0, "attacks": None, "release": "answers"}
    assert audit(tmp_path, *given, **options).summary["cause"] == "fit"


@pytest.mark.parametrize(
    ("model", "options", "lacking", "advice"),
    [
        (SMOOTH.predict_proba, {}, "recipe", "--train"),
        (SMOOTH, {"references": 0, "attacks": None}, "references", "--references"),
        (SMOOTH, {"references": 2}, "references", "--references"),
        (SMOOTH, {"attacks": ["loss"]}, "attacks", "--attacks"),
        (SMOOTH, {"attacks": ["loss", "gap"]}, "attacks", "--attacks"),
    ],
)
def test_an_incomplete_audit_never_passes_and_names_the_option(
    tmp_path, model, options, lacking, advice
):
    result = audit(tmp_path, model, *LARGE, fail_above=0.5, **options)
    assert gate(result) == ("undecided", [lacking])
    for text in (str(result), header(result)):
        assert advice in text
        assert "Incomplete audit" in text


def test_the_gate_fails_over_the_estimate_and_passes_only_under_the_interval(tmp_path):
    files = noisy(size=600)
    model = fitted(forest().set_params(min_samples_leaf=4), files[0])
    summary = audit(tmp_path, model, *files, fail_above=0.5).summary
    estimate, top = summary["worst"]["tpr"], summary["ceiling"]["high"]
    limits = [estimate - 0.001, estimate + 0.001, top - 0.001, top + 0.001]
    outcomes = [gate(audit(tmp_path, model, *files, fail_above=each))[0] for each in limits]
    assert outcomes == ["failed", "undecided", "undecided", "passed"]


def test_a_borderline_model_passes_under_no_seed(tmp_path):
    files = noisy(size=1_500)
    model = fitted(forest().set_params(min_samples_leaf=8), files[0])
    # Alone, LiRA with 4 references finds from 2% to 10% here, depending on the seed.
    results = [audit(tmp_path, model, *files, seed=seed, fail_above=0.06) for seed in range(4)]
    assert min(each.metrics["tpr_at_fpr_0.01"][1] for each in results) < 0.03
    assert not any(each.passed for each in results)


def test_members_that_tie_at_the_top_count(tmp_path):
    files = noisy()
    result = audit(tmp_path, fitted(DecisionTreeClassifier(), files[0]), *files, attacks=["loss"])
    summary = result.summary
    # Every member ties with the non-members that the tree gets right.
    expected = 4 / (1 + 300 * summary["test_accuracy"])
    assert (summary["tpr_at_fpr_0.01"], summary["worst"]["tpr"]) == (0, pytest.approx(expected))


@pytest.mark.parametrize("kind", ["class", "group"])
def test_a_leak_in_few_records_leads_the_page_and_fails_the_gate(tmp_path, kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4_000, 4))).add_prefix("x")
    rare = table["x0"] > 1.75
    noise = rng.integers(2, size=4_000)
    table["y"] = np.where(rare, noise + 2 * (kind == "class"), table["x1"] > 0)
    table["site"] = np.where(rare & (kind == "group"), "island", "mainland")
    files = table[:2_000], table[2_000:]
    model = fitted(forest(), (files[0].filter(like="x"), files[0]["y"]))
    result = audit(tmp_path, model, *files, label="y", group="site", fail_above=0.08)
    worst = result.summary["worst"]
    assert result.summary["tpr_at_fpr_0.01"] < 0.08 < worst["tpr"]
    assert (worst["kind"], gate(result)[0]) == (kind, "failed")
    assert f"highest in the {kind} '{worst['name']}'" in str(result).splitlines()[1]


def test_the_colour_and_the_first_line_follow_the_size_of_the_leak(tmp_path):
    files = noisy(size=2_000, width=40)
    recipes = {
        "low": LogisticRegression(),
        "moderate": forest().set_params(min_samples_leaf=6),
        "high": forest().set_params(n_estimators=25),
    }
    for risk, recipe in recipes.items():
        result = audit(tmp_path, fitted(recipe, files[0]), *files, attacks=["rmia", "lira_online"])
        assert (result.verdict, result.summary["risk"]) == ("leak", risk)
        assert f'<header class="{risk}">' in header(result)
        assert f"{risk} risk" in str(result).splitlines()[0]
