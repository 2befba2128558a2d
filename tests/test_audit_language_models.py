"""Audits and studies of a tiny fine-tuned transformer."""

import csv
import json
import shutil
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pandas as pd
import pytest
import torch
from helpers import config_of, overlay_file, plan_of, specs_of
from tiny_lm import (
    LORA,
    RECIPE,
    chat,
    make_gpt,
    make_texts,
    make_tokenizer,
    save,
    tuned,
    write_jsonl,
)

import miaudit
from miaudit import AuditError
from miaudit.data.catalog import CATALOG, Download
from miaudit.pipeline.direct import run
from miaudit.pipeline.overlay import merge
from miaudit.signals.table import load_table
from miaudit.specs import ScoreSpec
from miaudit.store.files import checksum
from miaudit.training.fitting import load_fitted

MEMBERS, OTHERS = make_texts(96, 1), make_texts(96, 2)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    base = save(make_gpt(), root / "base")
    save(tuned(MEMBERS), root / "full")
    tuned(MEMBERS, base, adapter=LORA).save_pretrained(root / "lora")
    return root


@pytest.fixture
def audit(tmp_path):
    def run_audit(model, members=MEMBERS, others=OTHERS, **options):
        options = {"attacks": ["midpoint"], "quiet": True, "cores": 1} | options
        return miaudit.audit(model, members, others, out=tmp_path / "out", **options)

    return run_audit


def test_an_adapter_leaks_and_its_references_are_reused(audit, folders, tmp_path, capsys):
    files = [write_jsonl(tmp_path / f"{i}.jsonl", own) for i, own in enumerate((MEMBERS, OTHERS))]
    result = audit(folders / "lora", *files, recipe=RECIPE)
    summary = result.summary
    assert (result.verdict, summary["missing"], summary["references"]["count"]) == ("leak", [], 4)
    assert all(each["passed"] for each in summary["controls"].values())
    assert "members (SHA-256)" in summary["hashes"]
    again = audit(folders / "lora", *files, recipe=RECIPE, quiet=False)
    assert "Reusing 4 references" in capsys.readouterr().err
    assert again.summary["auc"] == summary["auc"]
    audit(folders / "lora", *files, recipe=RECIPE | {"max_tokens": 8}, references=2, quiet=False)
    assert "Reusing" not in capsys.readouterr().err


def test_only_the_private_page_shows_texts_and_never_as_markup(audit, tmp_path):
    tokenizer, hostile = make_tokenizer("<script>"), "<script> ba <script> "
    members, others = ([hostile + text for text in own] for own in (MEMBERS, OTHERS))
    base = make_gpt(vocab_size=66)
    result = audit((tuned(members, base), tokenizer), members, others, base=base, attacks=["loss"])
    page = (tmp_path / "out/private/exposed_texts.html").read_text("utf-8")
    assert "<script" not in page
    shown = page.split('<p class="text">')[1].partition("</p>")[0]
    assert "<mark" in page.split('<p class="text">', 1)[1]
    first = members[result.records.query("member")["row"].iloc[0]]
    assert pd.Series([shown]).str.replace("<.*?>", "", regex=True)[0] == first.replace(
        "<script>", "&lt;script&gt;"
    )
    shared = [path.read_text("utf-8") for path in (tmp_path / "out").glob("*.*")]
    assert not any(text[:14] in content for text in MEMBERS for content in shared)


def test_a_training_function_gets_the_texts(audit):
    def train(texts, epochs=5):
        given.append(texts)
        return tuned(texts, epochs=epochs)

    given = []
    result = audit((tuned(MEMBERS), make_tokenizer()), train=train, references=2)
    assert result.verdict == "leak"
    assert type(given[0]) is list
    assert sorted(given[0] + given[1]) == sorted(MEMBERS + OTHERS)


def test_chats_of_people_in_groups_on_a_live_adapter(audit):
    def rows(texts, side):
        about = ({"who": f"{side}{i // 2}", "site": i // 2 % 2} for i in range(len(texts)))
        return [chat("ba be", text) | own for text, own in zip(texts, about, strict=True)]

    members, others = rows(MEMBERS, "a"), rows(OTHERS, "b")
    model = tuned(members, adapter=LORA), make_tokenizer()
    summary = audit(model, members, others, recipe=RECIPE, person="who", group="site").summary
    assert (summary["verdict"], summary["unit"], len(summary["by_group"])) == ("leak", "person", 2)
    assert any("scored: all" in each for each in summary["caveats"])


def test_texts_of_another_source_are_confounded(audit, folders):
    result = audit(folders / "full", others=[f"{text} ." for text in OTHERS], attacks=["loss"])
    assert (result.verdict, result.summary["cause"]) == ("confounded", "blind")


@pytest.mark.parametrize(
    ("members", "verdict"),
    [(MEMBERS, "leak"), pytest.param(OTHERS, "confounded", marks=pytest.mark.slow)],
)
def test_the_recipe_is_audited_without_a_hold_out(audit, members, verdict):
    recipe = RECIPE | {"batch_size": 96}
    model = tuned(MEMBERS, **recipe), make_tokenizer()
    summary = audit(model, members, None, base=make_gpt(), recipe=recipe).summary
    assert (summary["basis"], summary["verdict"]) == ("recipe", verdict)


@pytest.mark.parametrize(
    ("recipe", "outcome"),
    [({"epochs": 1, "learning_rate": 1e-9}, "passed"), ({"learning_rate": 1e-9}, "undecided")],
)
def test_only_a_known_recipe_can_pass_the_gate(audit, recipe, outcome):
    members = [f"ba {text}" for text in make_texts(150, 1, (3, 5))]
    others = [f"ba {text}" for text in make_texts(150, 2, (3, 5))]
    recipe = recipe | {"batch_size": 150}
    model = tuned(members, **recipe), make_tokenizer()
    options = {"base": make_gpt(), "recipe": recipe, "fail_above": 0.2}
    summary = audit(model, members, others, **options).summary
    assert (summary["release"], summary["gate"]["outcome"]) == ("file", outcome), summary["gate"]
    assert ("epochs 3.0" in str(summary["caveats"])) == (outcome != "passed")


def test_without_a_recipe_the_audit_is_incomplete(audit, folders):
    result = audit(folders / "full", base=folders / "base", attacks=None, fail_above=0.99)
    assert ("recipe" in result.summary["missing"], result.passed) == (True, False)
    assert {"min_k_pp", "error_zone"} <= set(result.metrics["attack"])
    assert "understate the risk" in repr(result)


def test_a_members_rare_word_in_the_tokenizer_is_found(audit, folders):
    members = [f"{MEMBERS[0]} Zbigniew", *MEMBERS[1:], "ba"]
    model = make_gpt(vocab_size=66), make_tokenizer("Zbigniew")
    summary = audit(model, members, base=folders / "base", attacks=["loss"]).summary
    assert (summary["stored_records"], summary["risk"]) == (1, "high")
    assert "Left out: 1 of the members, which have no token to score." in summary["caveats"]


def test_no_code_or_pickle_in_a_folder_runs(audit, folders, tmp_path):
    folder, trap = shutil.copytree(folders / "full", tmp_path / "m"), tmp_path / "ran"
    (folder / "training_args.bin").write_bytes(f"cos\nmkdir\n(V{trap}\ntR.".encode())
    (folder / "own.py").write_text(f"open({str(trap)!r}, 'w')")
    audit(folder, attacks=["loss"])
    (folder / "model.safetensors").unlink()
    shutil.copy(folder / "training_args.bin", folder / "pytorch_model.bin")
    with pytest.raises(AuditError, match="--trust-pickle"):
        audit(folder)
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoModelForCausalLM": "own.Model"}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(AuditError, match="code of the model's own"):
        audit(folder)
    assert not trap.exists()


def test_likely_mistakes_are_named(audit, folders):
    full, deeper = folders / "full", make_gpt(n_layer=2)
    for model, options, message in [
        (full, {"base": full}, "the audited model's own weights"),
        (full, {"base": deeper}, "another architecture"),
        (folders / "lora", {"base": deeper}, "no tokenizer"),
        (full, {"recipe": RECIPE}, "--base"),
        (full, {"recipe": {"epoch": 2}}, "nearest valid one is 'epochs'"),
        (full, {"recipe": {"format_version": 2}}, "format_version"),
        (full, {"recipe": {"max_tokens": 99}}, "at most 32"),
        (full, {"others": [chat("ba", "be")]}, "differ in form"),
        (full, {"label": "y"}, "no --label"),
        (torch.nn.Linear(2, 2), {"base": full}, "causal language model"),
    ]:
        with pytest.raises(AuditError, match=message):
            audit(model, **options)


@pytest.mark.slow
@pytest.mark.parametrize("by_function", [False, True])
def test_references_train_as_cluster_jobs(audit, folders, tmp_path, by_function):
    (tmp_path / "config.yaml").write_text("cores: 1\n")
    options = {"base": folders / "base", "references": 2, "fresh": True}
    options |= {"train": tuned} if by_function else {"recipe": RECIPE}
    here = audit(folders / "full", **options).records
    there = audit(folders / "full", workflow_profile=tmp_path, **options).records
    pd.testing.assert_frame_equal(here, there)


@pytest.fixture
def news(tmp_path, monkeypatch):
    """Serves made-up items in AG News's layout, in place of its published file."""
    with (path := tmp_path / "test.csv").open("w", newline="") as file:
        rows = (("1", text[:2], text) for text in make_texts(400, 3))
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        download = Download(f"http://127.0.0.1:{server.server_port}/test.csv", checksum(path))
        monkeypatch.setitem(CATALOG, "ag_news", replace(CATALOG["ag_news"], downloads=(download,)))
        yield
        server.shutdown()


@pytest.mark.usefixtures("news")
def test_the_news_overlay_compares_all_weights_with_lora(folders, tmp_path):
    small = {"fine_tuning": RECIPE | {"base": str(folders / "base"), "max_tokens": 12}}
    study = {"split": {"size": 32}, "attacks": ["error_zone", "midpoint"]}
    changes = {"recipes": dict.fromkeys(["distilgpt2_full", "distilgpt2_lora"], small)}
    overlay = merge(overlay_file("news"), changes | {"studies": {"news_full": study}})
    plan = plan_of(tmp_path, overlay)
    rows = run(plan).set_index(["model", "attack"])
    assert (rows["auc"] > 0.7).all()
    assert set(rows.index.levels[0]) == {"base-full", "base-lora"}
    assert {"language_models", "language_models_roc"} <= {*plan.tables, *plan.figures}
    targets = [
        each for each in specs_of(plan, ScoreSpec) if plan.graph.specs[each.model].role == "target"
    ]
    for spec in targets:  # a stored model gives its table again
        table = load_table(plan.store, spec.key)
        values, _ = load_fitted(plan.store, spec.model).on_records(table.records)
        assert values == pytest.approx(table.values[:, 0], abs=1e-5)


def test_a_study_reads_its_own_texts(folders, tmp_path):
    rows = [{"prompt": "ba ", "completion": text} for text in MEMBERS + OTHERS]
    datasets = {"own": {"kind": "text", "path": write_jsonl(tmp_path / "t.jsonl", rows)}}
    recipe = {"fine_tuning": RECIPE | {"base": str(folders / "base")}}
    studies = {"s": {"dataset": "own", "recipe": recipe, "attacks": ["base_ratio"]}}
    overlay = {"run": ["s"], "seeds": [0], "datasets": datasets, "studies": studies}
    assert run(plan_of(tmp_path, overlay))["auc"][0] > 0.9


def test_a_study_needs_texts_for_fine_tuning():
    with pytest.raises(AuditError, match="goes with texts"):
        config_of(merge(overlay_file("news"), {"studies": {"news_full": {"dataset": "cb"}}}))
