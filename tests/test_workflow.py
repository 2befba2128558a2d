"""The workflow through Snakemake itself."""

import shutil

import pandas as pd
import pytest
from helpers import models, overlay_file, plan_of, rules_run, snakemake, tiny

from miaudit.pipeline.direct import run

METRICS = "results/metrics.csv"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "a folder's name"
    snakemake(folder, tiny())
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "moved")


def test_a_run_writes_the_outputs_and_a_log_for_every_job(first_run):
    results = first_run / "results"
    for name in ("tables/table1.csv", "tables/table2.tex", "figures/figure4.pdf", "report.html"):
        assert (results / name).stat().st_size > 100
    assert pd.read_csv(results / "metrics.csv")["attack"].tolist() == ["loss", "watson"]
    logs = list(results.glob("logs/**/*.log"))
    assert len(logs) == 12
    assert "judge" in {log.parent.name for log in logs}
    assert all("Finished" in log.read_text() for log in logs)


def test_a_second_run_does_nothing_even_after_a_move_and_without_snakemakes_records(folder):
    assert "Nothing to be done" in snakemake(folder, tiny())
    shutil.rmtree(folder / ".snakemake")
    assert "Nothing to be done" in snakemake(folder, tiny())


def test_the_same_seed_gives_the_same_table_in_a_direct_run(first_run, tmp_path):
    table = pd.read_csv(first_run / METRICS)
    pd.testing.assert_frame_equal(
        run(plan_of(tmp_path, tiny()))[table.columns], table, check_dtype=False
    )


def test_adding_an_attack_trains_nothing_and_going_back_restores_the_table(folder):
    before = (folder / METRICS).read_text()
    output = snakemake(folder, tiny(attacks=["loss", "watson", "lira_offline"]), METRICS)
    assert rules_run(output) == {"attack", "evaluate", "write_metrics", "metrics"}
    shutil.rmtree(folder / ".snakemake")
    assert rules_run(snakemake(folder, tiny(), METRICS)) == {"metrics"}
    assert (folder / METRICS).read_text() == before


@pytest.mark.parametrize(
    ("changes", "new"), [({"references": 5}, 3), ({"recipe": {"learning_rate": 0.05}}, 4)]
)
def test_a_change_trains_only_new_models_and_keeps_the_old(folder, changes, new):
    before, table = models(folder), (folder / METRICS).read_text()
    snakemake(folder, tiny(**changes), METRICS)
    assert models(folder).items() >= before.items()
    assert len(models(folder)) == len(before) + new
    assert (folder / METRICS).read_text() != table


def test_a_failing_job_ends_with_its_message_and_loses_no_model(folder):
    before = models(folder)
    output = snakemake(folder, tiny(recipe={"min_accuracy": 1}), METRICS, succeeds=False)
    assert "under the recipe's min_accuracy" in output[-800:]
    assert "Traceback" not in output
    assert models(folder) == before


@pytest.mark.parametrize(
    ("overlay", "target", "message"),
    [
        (tiny(atacks=[]), METRICS, "'atacks'; the nearest valid one is 'attacks'"),
        ({}, "results/tables/table7.csv", "Add --configfile configs/paper.yaml"),
    ],
)
def test_a_mistake_stops_the_run_before_any_job(tmp_path, overlay, target, message):
    output = snakemake(tmp_path, overlay, target, succeeds=False)
    assert message in output
    assert "Traceback" not in output
    assert not rules_run(output)


def test_a_users_network_is_found_in_the_working_directory(tmp_path):
    code = "from torch.nn import *\nbuild = lambda _, n: Sequential(Flatten(), Linear(64, n))"
    (tmp_path / "train.py").write_text(code)
    network = {"kind": "custom", "factory": "train:build"}
    snakemake(tmp_path, tiny(recipe={"network": network}, attacks=["loss"]), METRICS)
    assert pd.read_csv(tmp_path / METRICS)["model"].item() == "train:build"


def test_several_outputs_can_be_named_in_a_new_folder(tmp_path):
    targets = [
        "results/tables/table1.md",
        "results/tables/table2.csv",
        "results/figures/figure4.png",
    ]
    assert {"table", "figure"} <= rules_run(snakemake(tmp_path, tiny(), *targets, "--dry-run"))


def test_the_paper_config_plans_every_table_and_figure_with_no_data(tmp_path):
    output = snakemake(tmp_path, overlay_file("paper"), "--dry-run")
    expected = [f"tables/table{n}.csv" for n in range(1, 17)]
    expected += [f"figures/figure{n}.png" for n in (1, *range(3, 18))]
    expected += [f"tables/lomime_table{n}.csv" for n in (1, 2, 3)]
    assert [name for name in expected if f"output: results/{name}" not in output] == []
