"""Training references side by side, and keeping their answers in the store."""

import logging
import re
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

from miaudit.arrays import Floats, Ints
from miaudit.auditing.evidence import Answers
from miaudit.auditing.probing import Probing
from miaudit.auditing.recipe_key import recipe_key
from miaudit.auditing.subjects.base import Subject, Trainer, take
from miaudit.config.audit import AuditSettings
from miaudit.errors import AuditError
from miaudit.progress import Progress
from miaudit.seeds import derive_seed
from miaudit.signals.table import FILE, ScoreTable, load_table, write_table
from miaudit.store.entries import Store
from miaudit.store.files import checksum
from miaudit.store.keys import make_key

log = logging.getLogger(__name__)

COPIED_BYTES = 2**31  # of training sets, held at once
ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@dataclass(frozen=True)
class _Job:
    trainer: Trainer
    rows: Ints
    store: Store
    keys: dict[str, str]
    """Of its score tables, by kind."""


@contextmanager
def resumable_store(folder: Path) -> Iterator[Store]:
    """A store that outlives the block only if that is interrupted.

    After an error in the input the user will change something, perhaps the training function.
    """
    try:
        yield Store(folder)
    except AuditError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


class References:
    """Predictions go into `kept` if their recipe has a key, and otherwise into `resumable`."""

    def __init__(
        self, kept: Store, resumable: Store, probing: Probing, settings: AuditSettings, target: str
    ) -> None:
        """`target` is a fingerprint of the model under audit."""
        self._kept, self._resumable, self._target = kept, resumable, target
        self._probing, self._settings = probing, settings
        self._made: set[str] = set()

    def closest(self, trainers: list[Trainer], rows: Ints, target: Floats) -> Trainer:
        """The one whose model on `rows` is sure of about as many candidates as the target is."""
        if len(trainers) == 1:
            return trainers[0]
        probing, asked = self._probing, np.arange(self._probing.attacked)

        def sureness(logits: Floats) -> Floats:
            return np.sort(np.exp(logits[asked, :, probing.labels[asked]]).mean(axis=1))

        tables = self._make([(trainer, rows) for trainer in trainers], asked, search=False)
        gaps = [np.abs(sureness(t["logits"].values) - sureness(target)).mean() for t in tables]
        return trainers[int(np.argmin(gaps))]

    def answers(
        self, trainer: Trainer, sets: Sequence[Ints], asked: Ints, search: bool
    ) -> list[Answers]:
        """With `search`, the first also undergoes the searches, for the attacker to rehearse."""
        return self._make([(trainer, rows) for rows in sets], asked, search)

    def _make(self, orders: list[tuple[Trainer, Ints]], asked: Ints, search: bool) -> list[Answers]:
        recipes = {trainer: self._recipe(trainer) for trainer in dict(orders)}
        jobs = []
        for i, (trainer, rows) in enumerate(orders):
            store, recipe = recipes[trainer]
            jobs.append(
                _Job(trainer, rows, store, self._keys(recipe, rows, asked, search and not i))
            )
        lacking = [job for job in jobs if not self._is_done(job)]
        if reused := sum(job.keys["logits"] not in self._made for job in jobs) - len(lacking):
            resumed = " of an interrupted audit. Add --fresh if the training code has changed"
            log.info("Reusing %d references%s", reused, resumed * (store is self._resumable))
        if lacking:
            names = ", ".join(trainer.name for trainer in recipes)
            log.info("Training %d references: %s", len(lacking), names)
            self._train_all(lacking, asked)
        return [{kind: _load(job.store, key) for kind, key in job.keys.items()} for job in jobs]

    def _is_done(self, job: _Job) -> bool:
        for key in set(job.keys.values()) - self._made if self._settings.fresh else ():
            job.store.discard("scores", key)
        return all(job.store.is_intact("scores", key) for key in job.keys.values())

    def _recipe(self, trainer: Trainer) -> tuple[Store, str]:
        """Where the trainer's references are stored, and under which key."""
        recipe = trainer.identity()
        if key := recipe_key(recipe):
            return self._kept, key
        # A function has a name, and an estimator prints its settings.
        name = getattr(recipe, "__qualname__", None) or ADDRESS.sub("", repr(recipe))
        if version := self._settings.train_version:
            return self._kept, make_key(name, version)
        return self._resumable, make_key(name, self._target)

    def _keys(self, recipe: str, rows: Ints, asked: Ints, search: bool) -> dict[str, str]:
        probing = self._probing
        key = make_key(
            *(recipe, probing.candidates.key, rows.tobytes().hex(), asked.tobytes().hex()),
            *(probing.seed, probing.attacked, probing.views, probing.labels_only),
            *(list(map(repr, probing.classes.values)), probing.classes.of_label.tolist()),
            _own_code(),
        )
        searches = probing.searches if search else {}
        return {"logits": key} | {name: make_key(key, how) for name, how in searches.items()}

    def _train_all(self, jobs: list[_Job], asked: Ints) -> None:
        progress = Progress("Training references", len(jobs), every=2)
        cores = min(self._settings.cores or cpu_count(), cpu_count())
        if not all(job.trainer.in_threads for job in jobs):
            for job in jobs:
                self._train(job, asked)
                progress.advance()
            return
        inputs = self._probing.candidates.inputs
        copied = 1 + 8 * len(jobs[0].rows) * inputs.size // inputs.shape[0]
        workers = max(1, min(cores, len(jobs), COPIED_BYTES // copied))
        pools = ThreadpoolController()

        def train(job: _Job) -> None:
            pools.limit(limits=cores // workers, user_api="openmp")  # each thread has its own
            self._train(job, asked)

        # Threads: the libraries release the lock, and a process would take seconds to start.
        parallel = Parallel(workers, require="sharedmem", return_as="generator_unordered")
        with pools.limit(limits=cores // workers), warnings.catch_warnings(action="ignore"):
            for _ in parallel(map(delayed(train), jobs)):
                progress.advance()

    def _train(self, job: _Job, asked: Ints) -> None:
        probing = self._probing
        model = self._fit(job.trainer, job.rows)
        table = ScoreTable(
            asked, probing.labels[asked], np.isin(asked, job.rows), probing.logits(model, asked)
        )
        for kind, key in job.keys.items():
            own = table if kind == "logits" else searched(model, probing, kind, table)[0]
            with job.store.create("scores", key) as entry:
                write_table(entry.folder / FILE, own)
            self._made.add(key)

    def _fit(self, trainer: Trainer, rows: Ints) -> Subject:
        probing = self._probing
        # The target has not met a class that it has no output for.
        rows = rows[probing.labels[rows] < len(probing.classes.values)]
        labels = probing.classes.values[probing.labels[rows]]
        seed = derive_seed("reference", probing.seed, make_key(rows.tobytes().hex()))
        try:
            return trainer.train(take(probing.candidates.inputs, rows), labels, seed)
        except (AuditError, OSError, MemoryError):
            raise
        except Exception as error:  # users' code may raise anything
            raise AuditError(
                f"Training a reference ({trainer.name}) failed: {type(error).__name__}: {error}"
            ) from error


def _load(store: Store, key: str) -> ScoreTable:
    table = load_table(store, key)
    return replace(table, values=table.values.copy())  # Arrow's own cannot be written to


@cache
def _own_code() -> list[str]:
    """Whole files: digesting their syntax would take longer than a small audit's training."""
    package = Path(__file__).parent.parent
    folders = ("auditing", "data", "extraction", "models")
    return [checksum(path) for name in folders for path in sorted((package / name).rglob("*.py"))]


def searched(
    model: Subject, probing: Probing, attack: str, like: ScoreTable
) -> tuple[ScoreTable, int]:
    """The table of one of the searches, and the queries that it took."""
    from miaudit.auditing.searches import distances

    values, queries = distances(model, probing, attack)
    return replace(
        like, values=values[:, None, None], kind=probing.searches[attack][0].kind
    ), queries
