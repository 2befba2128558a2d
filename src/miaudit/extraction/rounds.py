"""Model extraction in rounds of synthesising queries, selecting, querying and training.

The rounds do not depend on the budgets. A budget that falls inside a round takes the round's first
queries, so every budget's queries are a prefix of the same log.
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

MAX_POOL_VALUES = 2**24  # a larger round chooses from several pools, one after another
MIN_BATCHES = 8  # an epoch over few queries still takes this many steps
MIN_PERTURBATIONS = (0.0, 0.0, 0.1, 0.25, 0.5)  # tried in turn, until enough queries are new


@dataclass(frozen=True)
class Extracted:
    """The surrogate at one query budget."""

    budget: int
    queries: int
    """Fewer than the budget if the extraction stopped early."""
    surrogate: FlatModel


class Extractor:
    """Runs the rounds. `real` holds the auxiliary records, then those for checking fidelity."""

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
        self._hashed = 0  # how many of the log's queries are in `_asked`

    def extract(self, surrogate: FlatModel, budgets: list[int]) -> Iterator[Extracted]:
        """Train `surrogate` up to each budget. Queries that the log holds are not asked again."""
        log, settings = self._log, self._settings
        waiting = sorted(budgets)
        progress = Progress("Extracting", waiting[-1])
        self._oracle(self._real[log.count :])
        done, end = 0, len(self._real)  # the round's first query in the log, and its end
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
        """Select the log's queries from `done` to `end`, and send the new ones up to `stop`."""
        log, settings = self._log, self._settings
        self._asked.update(fingerprints(log.packed[self._hashed : done]))
        self._hashed = done
        asked_earlier = set(fingerprints(log.packed[done:]))
        anchors = self._hardest(surrogate, done)
        rng = generator("queries", self._seed, done)
        at_once = max(1, MAX_POOL_VALUES // (log.domain.width * pool_size(1, settings)))
        for start in range(done, end, at_once):
            count = min(at_once, end - start)
            pool = self._fresh_pool(count, rng)
            chosen = select(pool, count, surrogate, anchors, settings, int(rng.integers(2**31)))
            hashes = fingerprints(log.domain.pack(chosen))
            self._asked.update(hashes)
            new = np.array([each not in asked_earlier for each in hashes], bool)
            self._oracle(chosen[new][: stop - log.count])
            if log.count == stop:
                return

    def _fresh_pool(self, count: int, rng: np.random.Generator) -> Floats:
        """Return distinct new queries to select from: under `count` only if the domain runs out."""
        domain, size = self._log.domain, pool_size(count, self._settings)
        parts: list[Floats] = []
        seen: set[bytes] = set()
        for min_perturbation in MIN_PERTURBATIONS:
            made = self.synthesiser(size, rng, min_perturbation)
            rows = {each: row for row, each in enumerate(fingerprints(domain.pack(made)))}
            fresh = [
                row for each, row in rows.items() if each not in self._asked and each not in seen
            ]
            parts.append(made if len(fresh) == size else made[fresh])
            seen.update(rows)
            if sum(map(len, parts)) >= count:
                break
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _training_rows(self, end: int) -> Ints:
        """Return the log's rows up to `end`, without the records for checking fidelity."""
        return np.r_[: self._settings.auxiliary, len(self._real) : end]

    def _feed(self, surrogate: FlatModel) -> PackedFeed:
        return PackedFeed(self._log.packed, self._log.domain, surrogate.feed)

    @torch.no_grad()
    def _hardest(self, surrogate: FlatModel, end: int) -> Floats:
        """Return the logged queries with the highest loss, as many as there are classes."""
        if self._settings.selection != "active":
            return self._real[:0]
        rows = self._training_rows(end)
        feed = self._feed(surrogate)
        margins = []
        for batch in batches(feed, make_picks(rows)):
            logits = surrogate.network.eval()(feed(batch)).cpu().numpy()
            margins.append(margin(logits, self._log.labels[batch[:, 0].cpu().numpy()]))
        hardest = rows[np.argsort(np.concatenate(margins), kind="stable")[: logits.shape[1]]]
        return self._log.domain.unpack(self._log.packed[hardest])

    def _train(self, surrogate: FlatModel, end: int) -> None:
        rows = self._training_rows(end)
        training = self._settings.training
        size = min(training.batch_size, max(2, len(rows) // MIN_BATCHES))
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
