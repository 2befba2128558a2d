"""What Snakemake's users type, in a folder that holds another config's tables."""

import os
import shutil
import signal
import tomllib
import zipfile

import pytest
import yaml
from helpers import ROOT, models, rules_run, snakemake, snapshot, start_snakemake, tiny, wait_for
from packaging.requirements import Requirement

WANTED, OTHER = tiny(), tiny(attacks=["loss"])
METRICS, TABLE = "results/metrics.csv", "results/tables/table2.csv"
COPIES = {"metrics", "table", "figure", "report"}
slow = pytest.mark.slow


def shown(folder):
    """The files with fixed names."""
    patterns = "metrics.csv", "summary.txt", "report.html", "tables/*", "figures/*.png"
    paths = [path for pattern in patterns for path in (folder / "results").glob(pattern)]
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def switched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("switched")
    snakemake(folder, WANTED)
    files = shown(folder)
    snakemake(folder, OTHER)
    assert shown(folder)["table2.csv"] != files["table2.csv"]
    return folder, files


@pytest.fixture
def folder(switched, tmp_path):
    return shutil.copytree(switched[0], tmp_path / "moved")


@pytest.fixture
def wanted(switched):
    return switched[1]


@pytest.fixture
def profile(tmp_path):
    """It keeps only the trigger that knows nothing of configs."""
    (tmp_path / "own").mkdir()
    (tmp_path / "own/config.yaml").write_text("rerun-triggers: mtime\n")
    return tmp_path / "own"


@pytest.mark.parametrize("option", ["--profile", "--workflow-profile", "none"])
def test_going_back_only_copies_with_any_profile_and_no_records(folder, wanted, profile, option):
    shutil.rmtree(folder / ".snakemake")
    arguments = ("--workflow-profile", "none") if option == "none" else (option, profile)
    assert rules_run(snakemake(folder, WANTED, *arguments)) == COPIES
    assert shown(folder) == wanted


@pytest.mark.parametrize(
    ("arguments", "forced"),
    [
        (["-F"], "load"),
        (["--forcerun", "attack"], "attack"),
        (["--force"], "metrics"),
        pytest.param(["--forcerun", "train"], "train", marks=slow),
    ],
)
def test_forcing_trains_nothing_and_ends_with_this_configs_table(folder, wanted, arguments, forced):
    before = models(folder)
    assert forced in rules_run(snakemake(folder, WANTED, METRICS, *arguments))
    assert shown(folder)["metrics.csv"] == wanted["metrics.csv"]
    assert models(folder) == before


def test_a_rules_name_gives_its_fixed_name_and_mends_an_edited_file(folder):
    before = shown(folder)
    (folder / METRICS).write_text("study\n")
    assert rules_run(snakemake(folder, OTHER, "metrics")) == {"metrics"}
    assert shown(folder) == before


def test_touch_brings_this_configs_files_back(folder, wanted):
    snakemake(folder, WANTED, "--touch")
    assert shown(folder) == wanted
    assert "Nothing to be done" in snakemake(folder, WANTED)


def test_touch_does_not_pass_off_a_table_that_was_never_written(folder):
    new = tiny({"fprs": [0.05]})
    assert f"Removed {METRICS}" in snakemake(folder, new, METRICS, "--touch")
    assert not (folder / METRICS).exists()
    snakemake(folder, new, METRICS)
    assert "tpr_at_fpr_0.05" in (folder / METRICS).read_text()


def test_until_stops_at_a_stage_and_the_next_run_goes_on(folder):
    new = tiny(attacks=["lira_offline"])
    output = snakemake(folder, new, "--until", "attack", MIAUDIT_SUMMARY="1")
    assert rules_run(output) == {"attack"}
    assert "Report:" not in output
    assert rules_run(snakemake(folder, new, TABLE)) == {"evaluate", "write_table", "table"}
    assert "lira_offline" in (folder / TABLE).read_text()


def test_a_dry_run_shows_what_is_stale_and_changes_nothing(folder):
    shutil.rmtree(folder / "results/store/evaluations")
    before = snapshot(folder / "results")
    assert rules_run(snakemake(folder, WANTED, "-n")) > {"evaluate", *COPIES}
    assert snapshot(folder / "results") == before


@pytest.mark.parametrize("option", ["-n", "--dag", "--summary"])
def test_looking_at_a_new_folder_writes_nothing(tmp_path, option):
    assert "write_metrics" in snakemake(tmp_path, WANTED, option)
    assert {path.name for path in tmp_path.iterdir()} <= {".snakemake", "overlay.yaml"}


def test_a_run_can_be_looked_at_and_killed_with_no_profile(folder, wanted):
    bare = METRICS, "--workflow-profile", "none"
    with start_snakemake(folder, WANTED, *bare, "-F") as run:
        next(line for line in run.stdout if "rule split" in line)
        wait_for(lambda: list(folder.glob(".snakemake/incomplete/*")))
        os.killpg(run.pid, signal.SIGSTOP)
        try:
            before = snapshot(folder / "results")
            assert "digraph" in snakemake(folder, WANTED, *bare, "--dag")
            assert "update pending" in snakemake(folder, WANTED, *bare, "--summary")
            assert "Another run is at work" in snakemake(folder, OTHER, *bare, succeeds=False)
            assert snapshot(folder / "results") == before
        finally:
            os.killpg(run.pid, signal.SIGKILL)
    snakemake(folder, WANTED, *bare, "--no-hooks")
    assert shown(folder)["metrics.csv"] == wanted["metrics.csv"]


def test_snakemakes_report_holds_this_configs_tables_and_figures(folder, wanted):
    snakemake(folder, WANTED, "--report", folder / "report.zip")
    with zipfile.ZipFile(folder / "report.zip") as archive:
        held = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    for name in ("metrics.csv", "table1.csv", "table2.md", "figure4.png"):
        assert held[name] == wanted[name]


def test_a_table_that_this_config_lacks_is_refused_though_its_file_exists(folder):
    lacking = tiny({"tables": {"table2": {"attacks": ["rmia"]}}})
    assert "belongs to table2" in snakemake(folder, lacking, TABLE, succeeds=False)


def test_a_lost_entry_is_made_again_only_when_it_is_needed(folder):
    for shelf in ("data", "models"):
        shutil.rmtree(folder / "results/store" / shelf)
    output = snakemake(folder, OTHER)
    assert "What train digits-seed0" in output
    assert "Nothing to be done" in output
    output = snakemake(folder, OTHER, METRICS, "-n", "--forcerun", "train")
    assert {"load", "train"} <= rules_run(output)


def test_a_table_follows_evaluations_that_were_made_again_for_another_target(folder):
    shutil.rmtree(folder / "results/store/evaluations")
    snakemake(folder, OTHER, METRICS)
    assert "write_table" in rules_run(snakemake(folder, OTHER, TABLE, "-n"))


def test_another_store_gets_tables_of_its_own(folder):
    shutil.copytree(folder / "results/store", folder / "copy")
    output = snakemake(folder, OTHER | {"store_dir": "copy"}, METRICS, "-n")
    assert rules_run(output) == {"write_metrics", "metrics"}


@slow
@pytest.mark.parametrize(
    "shelf", ["data", "splits", "membership", "models", "scores", "attacks", "evaluations", ""]
)
def test_one_run_recovers_from_the_loss_of_any_shelf(folder, shelf):
    shutil.rmtree(folder / "results/store" / shelf)
    snakemake(folder, tiny({"fprs": [0.05]}, attacks=["loss", "watson", "rmia"]), METRICS)
    assert len((folder / METRICS).read_text().splitlines()) == 4


def test_a_new_accuracy_floor_is_checked_without_snakemakes_records(folder):
    shutil.rmtree(folder / ".snakemake")
    output = snakemake(folder, tiny(recipe={"min_accuracy": 1}), METRICS, succeeds=False)
    assert "min_accuracy" in output


def test_a_run_with_nothing_to_do_still_tells_prune_what_it_uses(folder):
    assert "Nothing to be done" in snakemake(folder, OTHER, "--config", "device=cpu")
    assert len(list(folder.glob("results/store/runs/*.json"))) == 2


def test_the_conda_environment_allows_the_versions_that_the_package_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    own = {each.name: each.specifier for each in map(Requirement, project["dependencies"] + extras)}
    own |= {"pytorch": own["torch"], "matplotlib-base": own["matplotlib"]}
    environment = yaml.safe_load((ROOT / "workflow/envs/jobs.yaml").read_text())
    _python, _pip, *packages, through_pip = environment["dependencies"]
    for package in map(Requirement, packages + through_pip["pip"]):
        assert package.specifier == own[package.name]


@slow
@pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
def test_jobs_run_in_a_conda_environment(tmp_path):
    """It downloads the environment. The network's module notes which Python imports it."""
    (tmp_path / "net.py").write_text(
        "import sys, pathlib, torch.nn as nn\n"
        "pathlib.Path('python').write_text(sys.prefix + '\\n' + nn.__file__)\n"
        "build = lambda _, n: nn.Sequential(nn.Flatten(), nn.Linear(64, n))\n"
    )
    overlay = tiny(recipe={"network": {"kind": "custom", "factory": "net:build"}})
    private = {"extends": "s", "recipe": {"privacy": {"epsilon": 8}, "min_accuracy": 0}}
    overlay["studies"]["private"] = private
    overlay["run"].append("private")
    environments = tmp_path / ".snakemake/conda"
    try:
        snakemake(tmp_path, overlay, "--sdm", "conda")
        assert (tmp_path / "python").read_text().count(str(environments)) == 2
        assert "private" in (tmp_path / TABLE).read_text()
        assert "Nothing to be done" in snakemake(tmp_path, overlay, "--sdm", "conda")
    finally:
        shutil.rmtree(environments, ignore_errors=True)  # gigabytes
