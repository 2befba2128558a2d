"""A fitted model's predictions on the records as their owner gave them, with nothing re-encoded."""

import time

from miaudit.config.queries import Logits
from miaudit.data.splits import load_split
from miaudit.seeds import derive_seed
from miaudit.signals.table import ScoreTable, predicted_classes, save_table
from miaudit.specs import ScoreSpec
from miaudit.store.entries import Store
from miaudit.training.entries import trained_on
from miaudit.training.fitting import load_fitted


def score_fitted(store: Store, spec: ScoreSpec, device: str) -> None:
    fitted, started = load_fitted(store, spec.model, device), time.perf_counter()
    examples, rows = fitted.examples, load_split(store, spec.split).pools[spec.pool][: spec.limit]
    views = spec.query.views if isinstance(spec.query, Logits) else 1
    values, tokens = fitted.on_views(rows, views, derive_seed(spec.view_seed, spec.pool))
    member = trained_on(store, spec.model, rows)
    labels, task = examples.labels[rows], examples.task.name
    table = ScoreTable(rows, labels, member, values, task=task, tokens=tokens)
    table = table if isinstance(spec.query, Logits) else predicted_classes(table)
    save_table(store, spec, table, views * len(rows), time.perf_counter() - started)
