"""Online LiRA on 256 stored score tables, beside reading them once."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from timing import Row, side_by_side

from miaudit.attacks.stage import run_attacks
from miaudit.signals.table import FILE, ScoreTable, write_table
from miaudit.specs import AttackSpec, TrialSpec
from miaudit.store.entries import Store

MODELS, RECORDS, VIEWS, CLASSES = 256, 20_000, 8, 10


def make_tables(store: Store) -> None:
    """The last two are the stand-in's and the target's."""
    rng, records = np.random.default_rng(0), np.arange(RECORDS)
    for pair in range(MODELS // 2 + 1):
        half = rng.random(RECORDS) < 0.5
        for side, member in enumerate((half, ~half)):
            logits = 8 * rng.random((RECORDS, VIEWS, CLASSES), np.float32)
            with store.create("scores", str(2 * pair + side)) as entry:
                write_table(
                    entry.folder / FILE, ScoreTable(records, records % CLASSES, member, logits)
                )
                entry.facts["records"] = RECORDS


def read(store: Store) -> float:
    started = time.perf_counter()
    for i in range(MODELS):
        pq.ParquetFile(store.folder("scores", str(i)) / FILE).read()
    return time.perf_counter() - started


def attack(store: Store) -> float:
    *references, stand_in, target = ({"logits": (str(i),)} for i in range(MODELS + 2))
    rehearsal, trial = (TrialSpec(model=own, references=references) for own in (stand_in, target))
    spec = AttackSpec(
        key="a", name="lira_online", settings={}, seed=0, target=trial, rehearsal=rehearsal
    )
    started = time.perf_counter()
    run_attacks(store, [spec], "cpu")
    return time.perf_counter() - started


def rows(_given: Namespace) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        make_tables(store := Store(Path(folder)))
        (reading,), (ours,) = (side_by_side([(work, store)]) for work in (read, attack))
    yield Row("LiRA's scores, against reading the tables", reading, ours, 0.5, "checksums included")
