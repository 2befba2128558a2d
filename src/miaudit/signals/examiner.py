"""Putting queries to stored models, and storing their answers."""

import time
from functools import cache, lru_cache

import numpy as np
import torch

from miaudit.arrays import Floats, Mask
from miaudit.config.queries import Crafted, GradientNorm, Logits, Sensitivity
from miaudit.data.splits import load_split
from miaudit.errors import AuditError
from miaudit.models.build import build_feed
from miaudit.models.feed import ImageFeed
from miaudit.models.saved import load_array, load_model
from miaudit.signals.table import FILE, ScoreTable, write_table
from miaudit.signals.views import logits, view_picks
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store


class Examiner:
    """Answers the specs of one split."""

    def __init__(self, store: Store, split: str, device: torch.device) -> None:
        self._store = store
        self._split = load_split(store, split)
        self._dataset = self._split.dataset(store)
        self._model = lru_cache(1)(lambda key: load_model(store, key, device))
        self._feed = cache(
            lambda recipe, augmentation: build_feed(self._dataset, recipe, augmentation, device)
        )

    def score(self, spec: ScoreSpec) -> None:
        model, rows = self._model(spec.model), self._split.pools[spec.pool]
        feed = self._feed(model.recipe, spec.augmentation)
        started = time.perf_counter()
        match query := spec.query:
            case Logits():
                values = logits(model.network, feed, view_picks(spec, rows, query.views), len(rows))
                asked = query.views
            case GradientNorm():
                from miaudit.signals.gradients import gradient_norms

                picks = view_picks(spec, rows, query.views)
                norms = gradient_norms(model.network, feed, picks, self._dataset.labels)
                values, asked = norms.reshape(len(rows), -1, 1), query.views
            case Sensitivity():
                from miaudit.signals.sensitivity import sensitivities

                values = sensitivities(model.network, feed, rows, query, spec.view_seed)[:, None]
                asked = query.directions  # the record itself is counted with its logits
            case _:
                trajectory = load_array(self._store, spec.model, query.kind)
                assert trajectory is not None
                values, asked = trajectory[:, :, None], 0
        self._save(spec, values, asked, time.perf_counter() - started)

    def score_crafted(self, specs: list[ScoreSpec]) -> None:
        """`specs` differ only in their model, so their queries are crafted once."""
        from miaudit.signals.crafting import Crafter

        first, rows = specs[0], self._split.pools[specs[0].pool]
        assert isinstance(first.query, Crafted)
        settings = first.query.crafting
        models = {key: self._model(key) for key in {*first.crafted_on, *(s.model for s in specs)}}
        feed = self._feed(models[first.crafted_on[0]].recipe, first.augmentation)
        assert isinstance(feed, ImageFeed)
        started = time.perf_counter()
        references = [models[key].network for key in first.crafted_on]
        trained_on = np.array([self._trained_on(key) for key in first.crafted_on])
        margins = Crafter(references, trained_on, feed, settings).margins(
            [models[spec.model].network for spec in specs],
            view_picks(first, rows, settings.queries),
            self._dataset.labels,
            first.view_seed,
        )
        seconds = (time.perf_counter() - started) / len(specs)
        for spec, own in zip(specs, margins, strict=True):
            self._save(spec, own.reshape(len(rows), -1, 1), settings.queries, seconds)

    def _trained_on(self, model: str) -> Mask | None:
        """For each row of the data; None for a target, whose entry does not say."""
        rows = load_array(self._store, model, "rows")
        return None if rows is None else np.isin(np.arange(len(self._dataset.labels)), rows)

    def _save(self, spec: ScoreSpec, values: Floats, asked_a_record: int, seconds: float) -> None:
        if not np.isfinite(values).all():
            raise AuditError(
                f"The model {self._store.folder('models', spec.model)} gives answers that are not "
                "finite. Its training was unstable: lower the recipe's learning_rate."
            )
        rows, trained_on = self._split.pools[spec.pool], self._trained_on(spec.model)
        member = None if trained_on is None else trained_on[rows]
        table = ScoreTable(rows, self._dataset.labels[rows], member, values, spec.query.kind)
        with self._store.create("scores", spec.key) as entry:
            write_table(entry.folder / FILE, table)
            queries = asked_a_record * len(rows)
            entry.facts |= {"asked": spec.model, "queries": queries, "seconds": seconds}
