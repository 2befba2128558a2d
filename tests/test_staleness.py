"""A change to the config or the code makes new keys for exactly the results that it affects."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT, overlay_file, plan_of, tiny, write_images

from miaudit.config.recipe import Recipe
from miaudit.pipeline import digests
from miaudit.pipeline.jobs import STAGES
from miaudit.specs import ModelSpec
from miaudit.store.code import code_sources

ONE_ATTACK = {"attack": 1, "evaluate": 1, "judge": 1}
EVERYTHING_AFTER_THE_SPLIT = {"train": 4, "score": 6, "attack": 2, "evaluate": 2, "judge": 1}
PRINT_KEYS = """
import json, pathlib, helpers
plan = helpers.plan_of(pathlib.Path(), helpers.tiny())
print(json.dumps({key: type(spec).__name__ for key, spec in plan.graph.specs.items()}))
"""


def new_results(before, after):
    fresh = after.graph.specs.keys() - before.graph.specs.keys()
    return Counter(STAGES[type(after.graph.specs[key])] for key in fresh)


@pytest.mark.parametrize(
    ("overlay", "expected"),
    [
        (tiny(), {}),
        (tiny(attacks=["loss", "watson", "lira_offline"]), ONE_ATTACK),
        (tiny(attacks=["loss", "watson", "rmia"]), {"score": 2, **ONE_ATTACK}),
        (tiny(references=5), {"train": 3, "score": 6, **ONE_ATTACK}),
        (tiny(references=1), ONE_ATTACK),
        (tiny(recipe={"learning_rate": 0.05}), EVERYTHING_AFTER_THE_SPLIT),
        (tiny(recipe={"privacy": {"epsilon": 1}}), EVERYTHING_AFTER_THE_SPLIT),
        (tiny({"seeds": [0, 1]}), {"split": 1, **EVERYTHING_AFTER_THE_SPLIT}),
        (tiny(recipe={"shard_size": 1, "min_accuracy": 0.2}), {}),
        (tiny(settings={"watson": {"signal": "confidence"}}), ONE_ATTACK),
        (tiny({"fprs": [0.05]}), {"evaluate": 2, "judge": 1}),
        (tiny({"data_dir": "elsewhere", "store_dir": "moved", "device": "cpu"}), {}),
        ({"run": ["t"], "seeds": [0], "studies": {"t": tiny()["studies"]["s"]}}, {}),
    ],
)
def test_a_change_to_the_config(tmp_path, overlay, expected):
    assert new_results(plan_of(tmp_path, tiny()), plan_of(tmp_path, overlay)) == expected


def test_a_data_file_counts_by_its_contents_and_not_its_place(tmp_path):
    def plan(name, labels):
        path = write_images(tmp_path / name, np.zeros((2, 2, 2), np.uint8), labels)
        return plan_of(
            tmp_path, tiny({"datasets": {"d": {"kind": "images", "path": path}}}, dataset="d")
        )

    first = plan("a.parquet", [0, 1])
    assert new_results(first, plan("b.parquet", [0, 1])) == {}
    assert new_results(first, plan("a.parquet", [1, 0]))["train"] == 4


def test_one_table_needs_only_its_own_models(tmp_path):
    plan = plan_of(tmp_path, overlay_file("paper"))
    jobs = set(plan.jobs_behind(plan.table_spec("table1")))
    while more := {earlier for job in jobs for earlier in job.after} - jobs:
        jobs |= more
    models = [spec for job in jobs for spec in job.specs if isinstance(spec, ModelSpec)]
    assert Counter(model.role for model in models) == {"target": 16, "shadow": 16}


@pytest.fixture(scope="module")
def keys_after(tmp_path_factory):
    """The plan's keys, from a copy of the source with a line added to one file."""

    def keys(file=None, line=""):
        source = tmp_path_factory.mktemp("source")
        shutil.copytree(ROOT / "src/miaudit", source / "miaudit")
        if file:
            with (source / "miaudit" / file).open("a") as code:
                code.write(line)
        path = os.pathsep.join(map(str, [source, ROOT / "tests"]))
        command = [sys.executable, "-c", PRINT_KEYS]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))

    before = keys()
    return lambda *edit: Counter(kind for key, kind in keys(*edit).items() if key not in before)


@pytest.mark.parametrize(
    ("file", "line", "models", "attacks"),
    [
        ("training/trainer.py", "# a comment", 0, 0),
        ("training/optimizers.py", "CHANGED = 1", 4, 2),
        ("training/networks/mlp.py", "CHANGED = 1", 4, 2),
        ("training/networks/cnn.py", "CHANGED = 1", 0, 0),
        ("training/privacy.py", "CHANGED = 1", 0, 0),
        ("attacks/watson.py", "CHANGED = 1", 0, 1),
    ],
)
def test_a_change_to_the_code(keys_after, file, line, models, attacks):
    changed = keys_after(file, line)
    assert (changed["ModelSpec"], changed["AttackSpec"]) == (models, attacks)


def test_an_estimator_depends_on_its_training_and_not_on_what_only_audits_run(monkeypatch):
    monkeypatch.setattr(digests, "code_digest", code_sources)
    forest = Recipe(estimator={"name": "sklearn.ensemble.RandomForestClassifier"})
    modules = {name.removeprefix("miaudit.") for name in digests.training_code(forest, "target")}
    assert modules >= {"training.fitting", "training.roles", "models.estimator", "models.cloning"}
    unrelated = ("auditing", "records", "attacks", "data.tables", "training.trainer")
    unrelated += ("models.endpoint", "models.mlflow", "models.onnx", "models.boosters")
    assert not [name for name in modules if name.startswith(unrelated)]
