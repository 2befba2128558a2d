"""Extraction, round by round.

The rounds do not depend on the budgets. A budget that falls inside a round takes the round's
first queries, so every budget's queries are the beginning of one and the same log.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from miaudit.arrays import Floats, Ints, margin
from miaudit.config.extraction import Extraction
from miaudit.config.recipe import Recipe
from miaudit.extraction.flat import FlatModel, PackedFeed
from miaudit.extraction.log import QueryLog, fingerprints
from miaudit.extraction.oracle import LabelOracle
from miaudit.extraction.selection import pool_size, select
from miaudit.extraction.synthesis import Synthesiser
from miaudit.progress import Progress
from miaudit.seeds import derive_seed, generator
from miaudit.training.build import can_capture, can_stack
from miaudit.training.feed import make_picks
from miaudit.training.loop import train
from miaudit.training.predict import accuracy, batches
from miaudit.training.trainer import Replica, Trainer, TrainingConfig

POOL_NUMBERS = 2**24  # a larger round chooses from several pools, one after another
FEWEST_BATCHES = 8  # an epoch over few queries still takes this many steps
BOLDNESS = (0.0, 0.0, 0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Extracted:
    budget: int
    queries: int
    """Fewer than the budget if the extraction stopped early."""
    surrogate: FlatModel


class Extractor:
    """`real` holds the auxiliary records, then those that fidelity is checked on."""

    def __init__(
        self,
        oracle: LabelOracle,
        log: QueryLog,
        real: Floats,
        recipe: Recipe,
        settings: Extraction,
        seed: int,
    ) -> None:
        self._oracle, self._log, self._real = oracle, log, real
        self._recipe, self._settings, self._seed = recipe, settings, seed
        self.synthesiser = Synthesiser(real[: settings.auxiliary], log.domain, settings)
        self._asked: set[bytes] = set()
        self._remembered = 0  # how much of the log is in that set

    def extract(self, surrogate: FlatModel, budgets: list[int]) -> Iterator[Extracted]:
        """Train `surrogate` up to each budget. Queries that the log holds are not asked again."""
        log, settings, waiting = self._log, self._settings, sorted(budgets)
        progress = Progress("Extracting", waiting[-1])
        self._oracle(self._real[log.count :])
        done, end = 0, len(self._real)
        while waiting:
            if log.count < min(end, waiting[-1]):
                self._ask(surrogate, done, end, min(end, waiting[-1]))
            exhausted = log.count < min(end, waiting[-1])
            end = log.count if exhausted else end
            while waiting and waiting[0] < end:
                branch = FlatModel(copy.deepcopy(surrogate.network), surrogate.feed)
                self._train(branch, budget := waiting.pop(0))
                yield Extracted(budget, budget, branch)
            if waiting:
                self._train(surrogate, end)
                stop = exhausted or self._is_faithful(surrogate)
                while waiting and (stop or waiting[0] == end):
                    yield Extracted(waiting.pop(0), end, surrogate)
                progress.advance(end - done)
            done, end = end, end + max(settings.auxiliary, round(settings.growth * end))

    def _ask(self, surrogate: FlatModel, done: int, end: int, stop: int) -> None:
        """Choose the queries from `done` to `end`, and ask the unasked ones up to `stop`."""
        log, settings = self._log, self._settings
        self._asked.update(fingerprints(log.packed[self._remembered : done]))
        self._remembered = done
        asked_earlier = set(fingerprints(log.packed[done:]))
        anchors = self._hardest(surrogate, done)
        rng = generator("queries", self._seed, done)
        at_once = max(1, POOL_NUMBERS // (log.domain.width * pool_size(1, settings)))
        for start in range(done, end, at_once):
            count = min(at_once, end - start)
            pool = self._fresh_pool(count, rng)
            chosen = select(pool, count, surrogate, anchors, settings, int(rng.integers(2**31)))
            marks = fingerprints(log.domain.pack(chosen))
            self._asked.update(marks)
            new = np.array([mark not in asked_earlier for mark in marks], bool)
            self._oracle(chosen[new][: stop - log.count])
            if log.count == stop:
                return

    def _fresh_pool(self, count: int, rng: np.random.Generator) -> Floats:
        """Distinct queries, none of them asked. Fewer than `count` only if the domain runs out."""
        domain, size = self._log.domain, pool_size(count, self._settings)
        parts: list[Floats] = []
        seen: set[bytes] = set()
        for boldness in BOLDNESS:
            made = self.synthesiser(size, rng, boldness)
            rows = {mark: row for row, mark in enumerate(fingerprints(domain.pack(made)))}
            fresh = [
                row for mark, row in rows.items() if mark not in self._asked and mark not in seen
            ]
            parts.append(made if len(fresh) == size else made[fresh])
            seen.update(rows)
            if sum(map(len, parts)) >= count:
                break
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _training_rows(self, end: int) -> Ints:
        return np.r_[: self._settings.auxiliary, len(self._real) : end]

    def _feed(self, surrogate: FlatModel) -> PackedFeed:
        return PackedFeed(self._log.packed, self._log.domain, surrogate.feed)

    @torch.no_grad()
    def _hardest(self, surrogate: FlatModel, end: int) -> Floats:
        """The asked queries with the highest loss, as many as there are classes."""
        if self._settings.selection != "active":
            return self._real[:0]
        rows, feed, margins = self._training_rows(end), self._feed(surrogate), []
        for batch in batches(feed, make_picks(rows)):
            logits = surrogate.network.eval()(feed(batch)).cpu().numpy()
            margins.append(margin(logits, self._log.labels[batch[:, 0].cpu().numpy()]))
        hardest = rows[np.argsort(np.concatenate(margins), kind="stable")[: logits.shape[1]]]
        return self._log.domain.unpack(self._log.packed[hardest])

    def _train(self, surrogate: FlatModel, end: int) -> None:
        rows, training = self._training_rows(end), self._settings.training
        size = min(training.batch_size, max(2, len(rows) // FEWEST_BATCHES))
        labels = torch.from_numpy(self._log.labels).to(surrogate.feed.device)
        config = TrainingConfig(
            self._feed(surrogate),
            lambda _inputs, batch_rows: labels[batch_rows],
            training.model_copy(update={"batch_size": size}),
        )
        replica = Replica(surrogate.network, rows, derive_seed("round", self._seed, end))
        stacked, capturable = can_stack(self._recipe), can_capture(self._recipe)
        train([Trainer(config, [replica], stacked=stacked, capturable=capturable)])

    def _is_faithful(self, surrogate: FlatModel) -> bool:
        if self._settings.stop_at_fidelity is None:
            return False
        rows = np.arange(self._settings.auxiliary, len(self._real))
        fidelity = accuracy(surrogate.network, self._feed(surrogate), rows, self._log.labels)
        return fidelity >= self._settings.stop_at_fidelity
