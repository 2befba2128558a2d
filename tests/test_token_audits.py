"""Audits of a language model from its score tables."""

import os
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from auditing import audit
from language_models import ON_TOKENS, Bigrams, make_texts, write_tokens

from miaudit.cli.main import main
from miaudit.errors import AuditError

TEXTS = make_texts(600, seed=1)
HALVES = [np.random.default_rng(seed).permutation(len(TEXTS)) % 2 == 0 for seed in range(4)]
MEMBER, OTHERS = HALVES[:2]
PAIRS = [HALVES[2], ~HALVES[2], HALVES[3], ~HALVES[3]]
ALL = ["loss", *ON_TOKENS, "lira_online", "rotation_online"]
CHANCE = 0.08  # 3.4 standard errors of the AUC


def table(path, model, member=None, texts=TEXTS):
    sizes = [len(zlib.compress(text.encode())) for text in texts]
    return write_tokens(path, model.predict_batch(texts), member, compressed_length=sizes)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    return {
        "scores": table(folder / "target.parquet", Bigrams(TEXTS[MEMBER]), MEMBER),
        "base_scores": table(folder / "base.parquet", Bigrams()),
        "reference_scores": [
            table(folder / f"{i}.parquet", Bigrams(TEXTS[own]), own) for i, own in enumerate(PAIRS)
        ],
        "attacks": None,
        "references": None,
    }


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory, given):
    return audit(tmp_path_factory.mktemp("ordinary"), fail_above=0.05, **given)


def areas(result):
    return result.metrics.set_index("attack")["auc"]


def test_the_default_attacks_find_the_leak_and_every_control_holds(ordinary):
    summary = ordinary.summary
    assert set(ALL) <= set(areas(ordinary).index)
    assert (areas(ordinary).drop("zlib") > 0.5 + CHANCE).all()
    assert ordinary.attack in ("midpoint", "rotation_online", "lira_online")
    assert (summary["risk"], summary["task"], summary["missing"]) == ("high", "causal_lm", [])
    assert summary["gate"]["outcome"] == "failed"
    assert all(control["passed"] for control in summary["controls"].values())


def test_the_words_suit_texts(ordinary):
    page = ordinary.report.read_text("utf-8")
    assert "300 training texts" in repr(ordinary)
    assert "Texts completed word for word" in page
    assert not any(word in page for word in ("shallower trees", "with its label", "--label"))


def test_the_scores_do_not_depend_on_the_stated_membership(tmp_path, given, ordinary):
    relabelled = table(tmp_path / "t.parquet", Bigrams(TEXTS[MEMBER]), OTHERS)
    result = audit(tmp_path, **given | {"scores": relabelled})
    first, second = (each.records.sort_values("row")[ALL].to_numpy() for each in (ordinary, result))
    assert np.array_equal(first, second)


def test_a_model_of_other_texts_stays_at_chance_and_does_not_pass(tmp_path, given):
    decoy = table(tmp_path / "t.parquet", Bigrams(make_texts(300, seed=2)), MEMBER)
    result = audit(tmp_path, **given | {"scores": decoy}, fail_above=0.2)
    assert (abs(areas(result) - 0.5) < CHANCE).all()
    assert (result.verdict, result.passed) == ("confounded", False)


def test_longer_members_confound_the_audit(tmp_path):
    lengths = np.array([len(text.split()) for text in TEXTS])
    longer = lengths + np.random.default_rng(0).normal(0, 40, len(TEXTS)) > 30
    decoy = table(tmp_path / "t.parquet", Bigrams(make_texts(300, seed=2)), longer)
    summary = audit(tmp_path, scores=decoy, attacks=None).summary
    assert (summary["cause"], summary["differing"][0]) == ("blind", "the texts' lengths")


def test_references_that_learnt_less_than_the_model_fail_a_control(tmp_path, given):
    weak = [
        table(tmp_path / f"{i}.parquet", Bigrams(TEXTS[own], weight=0.3), own)
        for i, own in enumerate(PAIRS)
    ]
    summary = audit(tmp_path, **given | {"reference_scores": weak, "attacks": ["midpoint"]}).summary
    assert not summary["controls"]["fit"]["passed"]


def test_two_references_make_midpoint_the_headline_even_without_a_base(tmp_path, given):
    fewer = {"reference_scores": given["reference_scores"][:2], "base_scores": None}
    result = audit(tmp_path, **given | fewer)
    assert (result.attack, result.summary["risk"]) == ("midpoint", "high")
    assert "error_zone" not in areas(result)
    assert result.summary["verbatim"]["base_members"] is None


def test_a_weak_leak_does_not_pass_without_online_references(tmp_path, given):
    def lightly(name, member):
        return table(tmp_path / name, Bigrams(TEXTS[member], weight=0.001), member)

    pd.read_parquet(lightly("all", MEMBER))[:300].to_parquet(tmp_path / "target")
    is_own = np.arange(len(TEXTS)) >= 300
    offline = [lightly(str(i), own & is_own) for i, own in enumerate(PAIRS)]
    for references in ([], offline):
        tables = {"scores": tmp_path / "target", "reference_scores": references}
        summary = audit(tmp_path, **given | tables, fail_above=0.9).summary
        assert (summary["missing"], summary["gate"]["outcome"]) == (["references"], "undecided")


def test_a_model_that_fits_its_members_worse_than_its_base_is_misread(tmp_path, given):
    worse = table(tmp_path / "t.parquet", Bigrams(["59 58 57"] * 50), MEMBER)
    result = audit(tmp_path, **given | {"scores": worse, "reference_scores": []})
    assert "no better than the base model's" in repr(result)


def test_counts_the_texts_that_are_completed_word_for_word(tmp_path):
    texts = make_texts(200, seed=3, lengths=(30, 40))
    texts[:7] = "0 0 0 0 0 0"  # boilerplate, which the base model completes too
    texts[[10, 12]] = "50 51 52 53 54 55", "40 41 42 43 44 45"
    member = np.arange(len(texts)) % 2 == 0
    model = Bigrams([*texts[member], *texts[[0, 10, 12]].repeat(30)])
    tables = {
        "scores": table(tmp_path / "t.parquet", model, member, texts),
        "base_scores": table(tmp_path / "b.parquet", Bigrams(), texts=texts),
    }
    result = audit(tmp_path, **tables, attacks=["loss"])
    expected = {"members": 6, "nonmembers": 3, "base_members": 4, "base_nonmembers": 3}
    assert result.summary["verbatim"] == expected
    assert "completes 6 of the 100 training texts word for word, against 3 of" in repr(result)


def test_the_command_takes_tables_in_any_order_of_rows(tmp_path, given, ordinary):
    shuffled = pd.read_parquet(given["scores"]).sample(frac=1, random_state=0)
    shuffled.drop(columns="compressed_length").to_parquet(tmp_path / "t.parquet")
    command = f"audit --scores {tmp_path}/t.parquet --base-scores {given['base_scores']} --quiet"
    assert main([*command.split(), "--out", str(tmp_path)]) == 0
    found = pd.read_csv(tmp_path / "metrics.csv").set_index("attack")["auc"]
    assert found.to_numpy() == pytest.approx(areas(ordinary)[found.index], abs=1e-4)
    assert "windows" in found
    assert "needs the score table" in (tmp_path / "report.html").read_text("utf-8")


class WithoutRecipe(Bigrams):
    def training_function(self):
        return None


def audit_live(folder, model, hold_out=True):
    sides = (MEMBER, ~MEMBER) if hold_out else (MEMBER,)
    files = (pd.DataFrame({"text": TEXTS[side]}) for side in sides)
    return audit(folder, model, *files, text="text", attacks=None, fail_above=0.9)


@pytest.mark.parametrize("hold_out", [True, False])
def test_a_live_model_is_asked_once_about_each_text(tmp_path, hold_out):
    summary = audit_live(tmp_path, model := Bigrams(TEXTS[MEMBER]), hold_out).summary
    assert model.asked == (len(TEXTS) if hold_out else MEMBER.sum())
    assert (summary["risk"], summary["missing"]) == ("high", [])
    assert summary["verbatim"]["base_members"] is not None


def test_without_a_recipe_the_audit_says_so_and_does_not_pass(tmp_path):
    result = audit_live(tmp_path, model := WithoutRecipe(TEXTS[MEMBER], weight=0.01))
    assert (result.summary["missing"], result.passed) == (["recipe"], False)
    assert (result.summary["references"]["count"], result.attack) == (0, "error_zone")
    assert "understate the risk" in repr(result)
    with pytest.raises(AuditError, match="Give --recipe or --train"):
        audit_live(tmp_path, model, hold_out=False)


def changed(name, change):
    return lambda frame: frame.assign(**{name: frame[name].map(change)})


def cut(frame):
    return frame.map(lambda cell: cell[:5] if isinstance(cell, np.ndarray) else cell)


@pytest.mark.parametrize(
    ("option", "spoil", "message"),
    [
        ("scores", lambda frame: frame.drop(columns="std_log_p"), "lacks the column `std_log_p`"),
        ("scores", lambda frame: frame.drop(columns="member"), "member"),
        ("scores", lambda frame: pd.concat([frame, frame[:1]]), "exactly one row"),
        ("scores", changed("log_p", np.negative), "not a loss"),
        ("scores", changed("log_p", np.exp), "not a loss"),
        ("scores", changed("log_p", np.mean), "a list of numbers for each record"),
        ("scores", changed("log_p", str), "a list of numbers for each record"),
        ("scores", changed("log_p", lambda each: each[:0]), "has no token"),
        ("scores", changed("log_p", lambda each: np.r_[np.nan, each[1:]]), "missing or infinite"),
        ("scores", changed("top_log_p", lambda each: each[1:]), "differ in length"),
        ("scores", changed("top_log_p", lambda each: each - 9), "above its `top_log_p`"),
        ("scores", changed("std_log_p", np.negative), "negative `std_log_p`"),
        ("scores", changed("compressed_length", str), "whole number of bytes"),
        ("scores", cut, "differ in the number of tokens"),
        ("base_scores", cut, "differ in the number of tokens"),
        ("base_scores", lambda frame: frame[1:], "lacks 1 of the records"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, given, option, spoil, message):
    spoil(pd.read_parquet(given[option])).to_parquet(tmp_path / "bad.parquet")
    with pytest.raises(AuditError, match=message):
        audit(tmp_path, **given | {option: tmp_path / "bad.parquet"})


def test_the_target_is_not_its_own_base(tmp_path, given):
    with pytest.raises(AuditError, match="from before the fine-tuning"):
        audit(tmp_path, **given | {"base_scores": given["scores"]})


def test_an_attack_says_what_it_lacks(tmp_path, given):
    with pytest.raises(AuditError, match="windows needs the base model"):
        audit(tmp_path, scores=given["scores"], attacks=["windows"])
    with pytest.raises(AuditError, match="midpoint needs references"):
        audit(tmp_path, scores=given["scores"], attacks=["midpoint"])


@pytest.mark.parametrize("name", ON_TOKENS)
def test_refuses_a_classifier(tmp_path, name):
    frame = pd.DataFrame({"record": range(40), "label": 0, "member": [0, 1] * 20, "logits": 0.3})
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(AuditError, match=f"{name} needs a language model"):
        audit(tmp_path, scores=tmp_path / "t.parquet", attacks=[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "references", "metric", "least"),
    [
        ("full", 2, "tpr_at_fpr_0.001", 0.99),
        ("lora", 2, "tpr_at_fpr_0.01", 0.55),
        ("full", 4, "tpr_at_fpr_0.001", 0.99),
        ("lora", 4, "tpr_at_fpr_0.01", 0.65),
    ],
)
def test_reaches_the_figures_on_distilgpt2(tmp_path, kind, references, metric, least):
    """Targets 0 and 1 chose the attacks' settings, so the other four are reported.

    The folder has base.npz, and full0.npz to lora5.npz in complementary pairs. Each has `signals`
    of shape (texts, tokens, 4), and each but the base has `member`.
    """
    folder = Path(os.environ.get("MIAUDIT_DATA_DIR", "data"), "news_tokens")
    if not folder.exists():
        pytest.skip(f"{folder} is absent")

    @cache
    def path(name):
        arrays = np.load(folder / f"{name}.npz")
        return write_tokens(tmp_path / f"{name}.parquet", arrays["signals"], arrays.get("member"))

    results = []
    for target in range(2, 6):
        others = [path(f"{kind}{i}") for i in range(6) if i // 2 != target // 2][:references]
        tables = {"scores": path(f"{kind}{target}"), "reference_scores": others}
        results.append(audit(tmp_path, **tables, base_scores=path("base"), attacks=None))
        assert all(control["passed"] for control in results[-1].summary["controls"].values())
    metrics = pd.concat(each.metrics for each in results).groupby("attack", sort=False)
    print(metrics[["tpr_at_fpr_0.001", "tpr_at_fpr_0.01", "auc"]].mean().round(3))
    print([(each.attack, each.summary[metric]) for each in results])
    assert np.mean([each.summary[metric] for each in results]) >= least
