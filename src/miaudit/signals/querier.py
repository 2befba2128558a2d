"""Putting queries to stored models, and storing the results."""

import time
from functools import cache, lru_cache

import numpy as np
import torch
from torch import nn

from miaudit.arrays import Floats, Ints
from miaudit.config.queries import (
    Crafted,
    GradientNorm,
    HopSkipJump,
    Influence,
    Label,
    Linearised,
    Logits,
    Sensitivity,
    Stationarity,
    Walks,
)
from miaudit.data.splits import load_split
from miaudit.seeds import generator
from miaudit.signals.table import ScoreTable, save_table
from miaudit.signals.views import logits, view_picks
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store
from miaudit.training.build import build_feed
from miaudit.training.entries import load_array, trained_on
from miaudit.training.feed import Feed
from miaudit.training.saved import load_model


class Querier:
    """Makes the score tables of one split, for any model that can act as a torch module."""

    def __init__(self, store: Store, split: str, device: torch.device) -> None:
        self._store = store
        self._split = load_split(store, split)
        self._dataset = self._split.dataset(store)
        self._model = lru_cache(1)(lambda key: load_model(store, key, device))
        self._feed = cache(
            lambda recipe, augmentation: build_feed(self._dataset, recipe, augmentation, device)
        )

    def score(self, spec: ScoreSpec) -> None:
        model = self._model(spec.model)
        feed = self._feed(model.recipe, spec.augmentation)
        started = time.perf_counter()
        if isinstance(spec.query, Label | Walks | HopSkipJump | Linearised):
            table, queries = self._ask_labels(spec, spec.query, model.network, feed)
        else:
            rows = self._split.pools[spec.pool][: spec.limit]
            values, asked = self._ask(spec, rows, model.network, feed)
            table, queries = self._table(spec, rows, values), asked * len(rows)
        save_table(self._store, spec, table, queries, time.perf_counter() - started)

    def _ask(
        self, spec: ScoreSpec, rows: Ints, network: nn.Module, feed: Feed
    ) -> tuple[Floats, int]:
        """Return the results, and how many queries each record took."""
        labels = self._dataset.labels
        match query := spec.query:
            case Logits():
                picks = view_picks(spec, rows, query.views)
                return logits(network, feed, picks, len(rows)), query.views
            case GradientNorm():
                from miaudit.signals.gradients import gradient_norms

                norms = gradient_norms(network, feed, view_picks(spec, rows, query.views), labels)
                return norms.reshape(len(rows), -1, 1), query.views
            case Sensitivity():
                from miaudit.signals.sensitivity import sensitivities

                # The record itself is counted with its logits.
                values = sensitivities(network, feed, rows, query, spec.view_seed)
                return values[:, None], query.directions
            case Stationarity():
                from miaudit.signals.stationarity import coefficients

                return coefficients(network, feed, rows, labels, query)[:, None, None], 0
            case Influence():
                from miaudit.extraction.influence import stored_influence

                assert spec.prior is not None
                prior = load_model(self._store, spec.prior, feed.device).network
                values = stored_influence(
                    self._store, spec.model, prior, feed, self._dataset, rows, query
                )
                return values[:, None, None], 0
        trajectory = load_array(self._store, spec.model, query.kind)
        assert trajectory is not None
        return trajectory[:, :, None], 0

    def _ask_labels(
        self,
        spec: ScoreSpec,
        query: Label | Walks | HopSkipJump | Linearised,
        network: nn.Module,
        feed: Feed,
    ) -> tuple[ScoreTable, int]:
        from miaudit.extraction.distance.measure import measure
        from miaudit.extraction.domain import Domain
        from miaudit.extraction.flat import FlatModel

        domain, model, seed = Domain.of(self._dataset), FlatModel(network, feed), spec.view_seed
        if spec.pool == "random":
            records = domain.sample(spec.limit or 1, generator("random inputs", seed))
            values, labels, queries = measure(model, records, None, domain, query, seed)
            no_rows = np.full(len(labels), -1)
            return ScoreTable(no_rows, labels, None, values[:, None, None], query.kind), queries
        rows = self._split.pools[spec.pool][: spec.limit]
        records, labels = self._dataset.flat(rows), self._dataset.labels[rows]
        values, _, queries = measure(model, records, labels, domain, query, seed)
        return self._table(spec, rows, values[:, None, None]), queries

    def score_crafted(self, specs: list[ScoreSpec]) -> None:
        """`specs` differ only in their model, so their queries are crafted once."""
        from miaudit.signals.crafting import Crafter

        first, rows = specs[0], self._split.pools[specs[0].pool]
        assert isinstance(first.query, Crafted)
        settings = first.query.crafting
        models = {key: self._model(key) for key in {*first.crafted_on, *(s.model for s in specs)}}
        feed = self._feed(models[first.crafted_on[0]].recipe, first.augmentation)
        started = time.perf_counter()
        references = [models[key].network for key in first.crafted_on]
        everyone = np.arange(len(self._dataset.labels))
        inside = np.array([trained_on(self._store, key, everyone) for key in first.crafted_on])
        margins = Crafter(references, inside, feed, settings).margins(
            [models[spec.model].network for spec in specs],
            view_picks(first, rows, settings.queries),
            self._dataset.labels,
            first.view_seed,
        )
        seconds = (time.perf_counter() - started) / len(specs)
        for spec, own in zip(specs, margins, strict=True):
            table = self._table(spec, rows, own.reshape(len(rows), -1, 1))
            save_table(self._store, spec, table, settings.queries * len(rows), seconds)

    def _table(self, spec: ScoreSpec, rows: Ints, values: Floats) -> ScoreTable:
        member = trained_on(self._store, spec.model, rows)
        return ScoreTable(rows, self._dataset.labels[rows], member, values, spec.query.kind)
