"""Training references side by side, and keeping their answers in the store."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import ThreadpoolController

from miaudit.arrays import Floats, Ints
from miaudit.auditing.evidence import Answers
from miaudit.auditing.probing import Probing
from miaudit.auditing.recipe_key import RecipeKeys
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


class References:
    def __init__(self, store: Store, probing: Probing, settings: AuditSettings) -> None:
        self._store, self._probing, self._settings = store, probing, settings
        self._made: set[str] = set()
        self._recipe_key = RecipeKeys()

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
        trainers = dict.fromkeys(trainer for trainer, _ in orders)
        recipes = {trainer: self._recipe(trainer) for trainer in trainers}
        keys = [
            self._keys(recipes[trainer], rows, asked, search and i == 0)
            for i, (trainer, rows) in enumerate(orders)
        ]
        lacking = [i for i, own in enumerate(keys) if not all(map(self._has, own.values()))]
        if reused := sum(own["logits"] not in self._made for own in keys) - len(lacking):
            log.info("Reusing %d references", reused)
        if lacking:
            names = ", ".join(trainer.name for trainer in trainers)
            log.info("Training %d references: %s", len(lacking), names)
            self._train_all([(*orders[i], keys[i]) for i in lacking], asked)
            for trainer in trainers:
                self._remember(trainer, recipes[trainer])
        return [{kind: self._load(key) for kind, key in own.items()} for own in keys]

    def _load(self, key: str) -> ScoreTable:
        table = load_table(self._store, key)
        return replace(table, values=table.values.copy())  # Arrow's own cannot be written to

    def _has(self, key: str) -> bool:
        if self._settings.fresh and key not in self._made:
            self._store.discard("scores", key)
        return self._store.is_intact("scores", key)

    def _recipe(self, trainer: Trainer) -> str:
        key = self._recipe_key(trainer.identity())
        return (
            self._store.facts("models", key)["same_as"] if self._store.has("models", key) else key
        )

    def _remember(self, trainer: Trainer, recipe: str) -> None:
        """A function that keeps a tally of its own calls is the same recipe afterwards."""
        if (key := self._recipe_key(trainer.identity())) != recipe:
            with self._store.create("models", key) as entry:
                entry.facts["same_as"] = recipe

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

    def _train_all(self, orders: list[tuple[Trainer, Ints, dict[str, str]]], asked: Ints) -> None:
        progress = Progress("Training references", len(orders), every=2)
        if not all(trainer.in_threads for trainer, *_ in orders):
            for order in orders:
                self._train(*order, asked)
                progress.advance()
            return
        cores = min(self._settings.cores or cpu_count(), cpu_count())
        copied = 8 * len(orders[0][1]) * int(np.prod(self._probing.candidates.inputs.shape[1:]))
        workers = max(1, min(cores, len(orders), COPIED_BYTES // copied))
        pools = ThreadpoolController()

        def train(order: tuple[Trainer, Ints, dict[str, str]]) -> None:
            pools.limit(limits=cores // workers, user_api="openmp")  # each thread has its own
            self._train(*order, asked)

        # Threads: the libraries release the lock, and a process would take seconds to start.
        parallel = Parallel(workers, require="sharedmem", return_as="generator_unordered")
        with pools.limit(limits=cores // workers), warnings.catch_warnings(action="ignore"):
            for _ in parallel(map(delayed(train), orders)):
                progress.advance()

    def _train(self, trainer: Trainer, rows: Ints, keys: dict[str, str], asked: Ints) -> None:
        probing = self._probing
        model = self._fit(trainer, rows)
        table = ScoreTable(
            asked, probing.labels[asked], np.isin(asked, rows), probing.logits(model, asked)
        )
        for kind, key in keys.items():
            own = table if kind == "logits" else searched(model, probing, kind, table)[0]
            with self._store.create("scores", key) as entry:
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
