"""LoMime with 100,000 queries, beside training its surrogate once on them with the usual loop."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from timing import ROOT, Row, side_by_side
from training import Case, usual_loop

from miaudit.pipeline.direct import run_job
from miaudit.pipeline.overlay import load_config
from miaudit.pipeline.plan import Plan

QUERIES, TIMED_EPOCHS = 100_000, 10


def plan(folder: str, data_dir: Path) -> Plan:
    study = {"dataset": "location", "recipe": "lomime", "attacks": ["lomime"]}
    study |= {"split": {"size": 1_600, "attacker_size": 400}}
    study |= {"settings": {"lomime": {"budgets": [QUERIES]}}}
    overlay = {"run": ["s"], "studies": {"s": study}, "seeds": [0], "device": "cpu"}
    return Plan(
        load_config(ROOT / "config.yaml", overlay | {"store_dir": folder, "data_dir": data_dir})
    )


def attack(folder: str, data_dir: Path) -> float:
    """All that follows the target's training, on one thread as a job has."""
    torch.set_num_threads(1)
    own, seconds = plan(folder, data_dir), 0.0
    for job in own.jobs.values():
        started = time.perf_counter()
        run_job(own, job)
        seconds += (time.perf_counter() - started) * (job.stage not in ("load", "split", "train"))
    return seconds


def rows(given: Namespace) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        recipe = plan(folder, given.data_dir).config.recipes["lomime"]
        (ours,) = side_by_side([(attack, folder, given.data_dir)])
    short = recipe.model_copy(update={"epochs": TIMED_EPOCHS})
    (usual,) = side_by_side([(usual_loop, Case(short, 1, QUERIES, (446,), 30), "cpu")])
    note = f"the baseline is {TIMED_EPOCHS} timed epochs, scaled to the recipe's {recipe.epochs}"
    yield Row("LoMime, 100,000 queries", usual * recipe.epochs / TIMED_EPOCHS, ours, 0.5, note)
