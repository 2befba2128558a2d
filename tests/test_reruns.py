"""Change one thing in a finished folder, and see exactly which jobs Snakemake runs.

`make test` asks with --dry-run. `make test-slow` also runs them, and checks that nothing is left.
"""

import re
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import ROOT, snakemake, tiny, write_images, write_memorable_images

from miaudit.pipeline.overlay import merge

TARGETS = "results/metrics.csv", "results/tables/table2.csv"
BASE = tiny(
    {"datasets": {"d": {"kind": "images", "path": "d.parquet"}}},
    dataset="d",
    recipe={"augmentation": {"pad": 1}, "min_accuracy": 0},
    views=2,
    attacks=["loss", "watson", "rapid", "lomime"],
    settings={
        "rapid": {"scorer": {"epochs": 1}},
        "lomime": {"budgets": [60], "extraction": {"auxiliary": 30, "training": {"epochs": 1}}},
    },
)
TABLE = {"write_table": 1, "table": 1}
SHOWN = TABLE | {"write_metrics": 1, "metrics": 1}
ATTACKED = SHOWN | {"evaluate": 1, "attack": 1}
# LoMime has tables of its own, so its results share no job with the others'.
TRAINED = SHOWN | {"train": 2, "extract": 1, "score": 4, "attack": 3, "evaluate": 2}


def study(**changes):
    return {"studies": {"s": changes}}


def other_pixels(folder):
    pixels = np.random.default_rng(1).integers(256, size=(600, 8, 8), dtype=np.uint8)
    write_images(folder / "d.parquet", pixels, np.arange(600) % 5)


def code(file, line):
    def edit(folder):
        with (folder / "source/miaudit" / file).open("a") as source:
            source.write(line)

    return edit


def reinstall(folder):
    for path in (folder / "source").rglob("*"):
        path.touch()


CHANGES = {
    "a further seed": ({"seeds": [0, 1]}, TRAINED | {"split": 1}),
    "a recipe": (study(recipe={"learning_rate": 0.05}), TRAINED),
    "a defense": (study(recipe={"privacy": {"noise_multiplier": 0.1}}), TRAINED),
    "a data file's contents": (other_pixels, TRAINED | {"load": 1, "split": 1}),
    "the references": (study(references=3), ATTACKED | {"train": 1, "score": 1, "attack": 2}),
    "the views": (study(views=3), SHOWN | {"score": 2, "attack": 2, "evaluate": 1}),
    "a scorer setting": (study(settings={"rapid": {"scorer": {"epochs": 2}}}), ATTACKED),
    "a query budget": (
        study(settings={"lomime": {"budgets": [90]}}),
        ATTACKED | {"extract": 1, "score": 1},
    ),
    "an FPR": ({"fprs": [0.05]}, SHOWN | {"evaluate": 2}),
    "a table's layout": ({"tables": {"table2": {"layout": "studies"}}}, TABLE),
    "an attack's code": (code("attacks/rapid.py", "CHANGED = 1"), ATTACKED),
    "the training code": (code("training/optimizers.py", "CHANGED = 1"), TRAINED),
    "the tables' code": (code("report/tables.py", "CHANGED = 1"), TABLE),
    "a comment": (code("training/trainer.py", "# a comment"), {}),
    "reinstalling": (reinstall, {}),
    "deleting .snakemake": (lambda folder: shutil.rmtree(folder / ".snakemake"), {}),
}


def jobs_run(folder, overlay, *arguments):
    output = snakemake(folder, overlay, *TARGETS, *arguments, PYTHONPATH=str(folder / "source"))
    return Counter(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    shutil.copytree(ROOT / "src/miaudit", folder / "source/miaudit")
    write_memorable_images(folder / "d.parquet", 600)
    jobs_run(folder, BASE)
    return folder


@pytest.mark.parametrize("dry", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CHANGES)
def test_exactly_the_stale_jobs_run(finished, tmp_path, name, dry):
    folder = shutil.copytree(finished, tmp_path / "moved")  # so every case also moves the folder
    change, expected = CHANGES[name]
    overlay = BASE if callable(change) else merge(BASE, change)
    if callable(change):
        change(folder)
    assert jobs_run(folder, overlay, *["--dry-run"] * dry) == expected
    if not dry:
        assert jobs_run(folder, overlay) == {}


def test_a_moved_data_file_hides_no_other_change(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "moved")
    (folder / "d.parquet").rename(folder / "e.parquet")
    changes = {"datasets": {"d": {"path": "e.parquet"}}, "fprs": [0.05]}
    assert jobs_run(folder, merge(BASE, changes)) == CHANGES["an FPR"][1]
