"""A store that release 0.2.0 made is reused. Never regenerate tests/format1/study."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import ROOT, plan_of, specs_of

from miaudit.data.dataset import load_dataset
from miaudit.pipeline.direct import run
from miaudit.specs import DataSpec, ModelSpec


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/format1/study", tmp_path / "study"))
    config = yaml.safe_load(Path("config.yaml").read_text())
    return lambda *studies: plan_of(Path(), config | {"run": studies})


def test_no_model_trains_again(plan):
    before = set(Path("store/models").iterdir())
    upgraded = plan("table", "images")
    roles = {spec.role for spec in specs_of(upgraded, ModelSpec)}
    assert roles == {"target", "shadow", "reference", "student", "surrogate"}
    assert len(run(upgraded)) == 4
    assert set(Path("store/models").iterdir()) == before


def test_a_file_that_is_now_read_differently_gets_new_models(plan):
    upgraded = plan("cased")
    assert not any(upgraded.store.has("models", s.key) for s in specs_of(upgraded, ModelSpec))
    assert run(upgraded)["classes"].item() == 3


def test_the_reused_records_are_those_that_the_reader_gives_today(plan):
    reused = plan("table")
    (earlier,) = specs_of(reused, DataSpec)
    stored = load_dataset(reused.store, [earlier.key])
    shutil.rmtree("store")
    run(fresh := plan("table"))
    (today,) = specs_of(fresh, DataSpec)
    assert today.key != earlier.key
    np.testing.assert_array_equal(load_dataset(fresh.store, [today.key]).inputs, stored.inputs)
