"""The figures that the docs rest on, at full size: `make test-slow`.

MIAUDIT_DATA_DIR is a `data_dir` with local copies; tests whose files it lacks are skipped.
MIAUDIT_STORE_DIR, if set, is a store to reuse.
"""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import overlay_file, plan_of, snakemake, tiny
from score_tables import Tables

from miaudit.data.dataset import Dataset, save_dataset
from miaudit.pipeline.direct import run
from miaudit.specs import DataSpec

pytestmark = pytest.mark.slow

LOW, LOWEST = "tpr_at_fpr_0.01", "tpr_at_fpr_0.001"


def local(folder):
    path = Path(os.environ.get("MIAUDIT_DATA_DIR", "data"), folder)
    if not path.is_dir():
        pytest.skip(f"needs {path}")
    return path


@pytest.fixture
def means(tmp_path):
    def of(config, *by):
        places = {
            "data_dir": local("location").parent,
            "store_dir": os.environ.get("MIAUDIT_STORE_DIR", tmp_path),
        }
        results = run(plan_of(tmp_path, overlay_file(config) | places))
        return results.groupby(list(by)).mean(numeric_only=True)

    return of


def test_rapid_on_location(means):
    table = means("location", "attack")
    assert 0.52 <= table.loc["rapid", "test_accuracy"] <= 0.60
    assert table.loc["rapid", "auc"] >= 0.93
    assert table.loc["rapid", LOW] >= 0.25 > 2 * table.loc["loss", LOW]


def test_rotation_on_location(means):
    table = means("location-rotation", "study", "attack").loc["rotation--True"]
    assert (table.loc["rotation_offline", [LOWEST, LOW]] >= [0.40, 0.80]).all()
    assert (table.loc["rotation_online", [LOWEST, LOW]] >= [0.60, 0.89]).all()


def test_kkt_on_location(means):
    assert means("location-kkt", "attack").loc["kkt", LOWEST] >= 0.40


def test_lomime_on_location(means):
    table = means("lomime", "study", "attack", "query_budget")
    active, joint = (table.loc["lomime_location", name] for name in ("lomime", "lomime_joint"))
    assert (active["fidelity"] >= [0.44, 0.74, 0.88]).all()
    assert (active["auc"] >= [0.57, 0.80, 0.87]).all()
    assert (active["fidelity"] > table.loc["lomime_location_random", "lomime"]["fidelity"]).all()
    assert (joint.loc[10_000, ["auc", LOW]] >= [0.90, 0.12]).all()


def test_the_joint_attack_is_no_worse_when_few_members_are_candidates(means):
    areas = means("lomime-partial", "study", "attack")["auc"].unstack()
    assert (areas["lomime_joint"] >= areas["lomime"] - 0.01).all()


@pytest.fixture(scope="module")
def vgg16():
    return Tables(local("vgg16_scores"))


@pytest.mark.parametrize(
    ("attack", "online", "area"),
    [
        ("loss", 0, 0.668),
        ("watson", 0, 0.660),
        ("rmia", 0, 0.728),
        ("lira_offline", 0, 0.711),
        ("rapid", 0, 0.794),
        ("lira_online", 4, 0.791),
        ("lira_online", 8, 0.802),
        ("rotation_offline", 0, 0.804),
        ("rotation_online", 4, 0.820),
        ("rotation_online", 8, 0.827),
    ],
)
def test_attacks_on_vgg16s_score_tables(vgg16, attack, online, area):
    figures = vgg16.attack(attack, online)
    print(attack, online, figures.round(4).to_dict())
    assert figures["auc"] >= area - 0.01


def test_the_smoke_config_builds_every_output_through_snakemake(tmp_path):
    snakemake(tmp_path, overlay_file("smoke"))
    assert len(list(tmp_path.glob("results/tables/*.tex"))) == 20
    assert len(list(tmp_path.glob("results/figures/*.pdf"))) == 18
    assert pd.read_csv(tmp_path / "results/metrics.csv")["auc"].notna().all()


def extract_a_million(folder):
    """Returns the queries asked, and the process's peak memory in bytes."""
    rng = np.random.default_rng(0)
    inputs = (rng.random((6_000, 6_169), np.float32) < 0.01).astype(np.uint8)
    extraction = {"auxiliary": 1_000, "perturbation": 0.005, "training": {"epochs": 1}}
    extraction |= {"entropy_share": 0.9, "growth": 1.0}  # quicker, with rounds of the largest size
    overlay = tiny(
        dataset="texas",
        recipe={"min_accuracy": 0},
        split={"size": 1_000},
        attacks=["lomime"],
        settings={"lomime": {"budgets": [1_000_000], "extraction": extraction, "candidates": 100}},
    )
    plan = plan_of(folder, overlay)
    data = next(spec for spec in plan.graph.specs.values() if isinstance(spec, DataSpec))
    save_dataset(plan.store, data.key, Dataset.labelled(inputs, np.arange(6_000) % 100))
    queries = run(plan)["target_queries"].item()
    return queries, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def test_a_million_queries_of_texas_width_fit_in_8_gb(tmp_path):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        queries, peak = pool.submit(extract_a_million, tmp_path).result()
    print(f"peak: {peak / 1e9:.1f} GB")
    assert queries == 1_000_000
    assert peak < 8e9
