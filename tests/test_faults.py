"""After a fault, the next run ends with the same table as an undisturbed one."""

import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from helpers import snakemake, start_snakemake, tiny, wait_for

from miaudit.cli.main import main

METRICS = "results/metrics.csv"
STUDY = tiny(attacks=["loss", "watson", "lira_online"], online_references=4, recipe={"epochs": 60})


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder, started = tmp_path_factory.mktemp("undisturbed"), time.monotonic()
    snakemake(folder, STUDY, METRICS)
    return folder, time.monotonic() - started


@pytest.fixture
def recovers(tmp_path, undisturbed):
    def check():
        output = snakemake(tmp_path, STUDY, METRICS)
        assert (tmp_path / METRICS).read_bytes() == (undisturbed[0] / METRICS).read_bytes()
        return output

    return check


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(i, marks=pytest.mark.slow) for i in range(1, 20))]
)
def test_a_killed_run(tmp_path, undisturbed, recovers, seed):
    """Each seed has its own twentieth of the run's time. Some spare the jobs, as orphans."""
    share = ((seed + 10) % 20 + np.random.default_rng(seed).random()) / 20
    with start_snakemake(tmp_path, STUDY, METRICS, stdout=subprocess.DEVNULL) as process:
        time.sleep(share * undisturbed[1])
        (os.kill if seed % 4 == 3 else os.killpg)(process.pid, signal.SIGKILL)
    recovers()


def test_a_job_that_outlives_its_run_hides_none_of_those_after_it(tmp_path, recovers):
    with start_snakemake(tmp_path, STUDY, METRICS, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: list(tmp_path.glob("results/logs/train/*")))
        process.kill()
    wait_for(lambda: list(tmp_path.glob("results/receipts/train/*.json")))
    recovers()


@pytest.mark.parametrize("kilobytes", [60, pytest.param(9, marks=pytest.mark.slow)])
def test_a_disk_that_takes_no_more(tmp_path, recovers, kilobytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000 * kilobytes,) * 2)

    with start_snakemake(tmp_path, STUDY, METRICS, preexec_fn=limit) as process:
        output = process.stdout.read()
    assert process.returncode
    assert "The disk is full" in output
    assert not list(tmp_path.rglob(".partial-*"))
    recovers()


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [120, 280, 400, 560])
def test_a_full_file_system(tmp_path, recovers, kilobytes):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "none", tmp_path]
    ).returncode:
        pytest.skip("needs to mount a small file system")
    try:
        assert "The disk is full" in snakemake(tmp_path, STUDY, METRICS, succeeds=False)
        subprocess.run(["mount", "-o", "remount,size=100m", tmp_path], check=True)
        recovers()
    finally:
        subprocess.run(["umount", tmp_path], check=True)


def test_a_truncated_model_and_score_table_are_named_and_made_again(
    tmp_path, undisturbed, recovers
):
    shutil.copytree(undisturbed[0], tmp_path, dirs_exist_ok=True)
    cut = [
        min(tmp_path.glob(f"results/store/{own}"))
        for own in ("models/*/weights*", "scores/*/*.parquet")
    ]
    whole = [path.read_bytes() for path in cut]
    for path in cut:
        os.truncate(path, 100)
    for shelf in ("attacks", "evaluations"):
        shutil.rmtree(tmp_path / "results/store" / shelf)
    (tmp_path / METRICS).unlink()
    output = recovers()
    assert all(f"What {stage} digits-seed0" in output for stage in ("train", "score"))
    assert [path.read_bytes() for path in cut] == whole


def test_a_second_run_in_the_folder_is_refused_and_disturbs_nothing(
    tmp_path, undisturbed, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    with start_snakemake(tmp_path, STUDY, METRICS) as first:
        next(line for line in first.stdout if "rule load" in line)
        os.killpg(first.pid, signal.SIGSTOP)
        try:
            assert "Another run is at work" in snakemake(tmp_path, tiny(), METRICS, succeeds=False)
            assert main(["prune", "--yes"]) == 2
        finally:
            os.killpg(first.pid, signal.SIGCONT)
        first.stdout.read()
    assert "Another run is at work" in capsys.readouterr().err
    assert (tmp_path / METRICS).read_bytes() == (undisturbed[0] / METRICS).read_bytes()


def test_prune_shows_and_then_removes_only_what_no_study_uses(
    tmp_path, undisturbed, recovers, monkeypatch, capsys
):
    monkeypatch.chdir(shutil.copytree(undisturbed[0], tmp_path, dirs_exist_ok=True))

    def models_after(*arguments):
        assert main(["prune", *arguments]) == 0
        return len(list(tmp_path.glob("results/store/models/*")))

    fewer = tiny(recipe={"epochs": 60})
    snakemake(tmp_path, fewer, METRICS, "--config", "device=cpu")
    assert models_after("--yes") == 9  # the first run's arguments still use them all
    snakemake(tmp_path, fewer, METRICS)
    assert models_after() == 9
    assert "online 3, mlp" in capsys.readouterr().out
    assert models_after("--yes") == 4
    assert "Nothing to be done" in snakemake(tmp_path, fewer, METRICS)
    recovers()
    assert models_after("--yes", "--forget", "overlay.yaml") == 4
