"""Extracting a stored model into stored surrogates."""

import time

import numpy as np
import torch

from miaudit.data.splits import load_split
from miaudit.errors import AuditError
from miaudit.extraction.domain import Domain
from miaudit.extraction.flat import FlatModel
from miaudit.extraction.log import QueryLog
from miaudit.extraction.oracle import LabelOracle
from miaudit.extraction.rounds import Extractor
from miaudit.specs import SurrogateSpec
from miaudit.store.entries import Store
from miaudit.training.build import build_feed, build_network
from miaudit.training.entries import load_array
from miaudit.training.saved import load_model, save_model


def make_surrogates(store: Store, specs: list[SurrogateSpec], device: torch.device) -> None:
    """Extract and store a surrogate for each of `specs`, which differ only in their budget."""
    started = time.perf_counter()
    first = specs[0]
    by_budget = {spec.budget: spec for spec in specs}
    assert first.teacher is not None
    split = load_split(store, first.split)
    dataset = split.dataset(store)
    settings = first.extraction
    attacker_rows = np.concatenate([split.pools["reference"], split.pools["shadow"]])
    rows = split.pools.get("auxiliary", attacker_rows)[: settings.real_records]
    if len(rows) < settings.real_records:
        raise AuditError(
            f"The extraction needs {settings.real_records:,} real records, and the attacker has "
            f"{len(rows):,}. Lower `auxiliary`, or raise the split's `attacker_size`."
        )
    domain = Domain.of(dataset)
    feed = build_feed(dataset, first.recipe, None, device)
    log = QueryLog(store, first.log, domain, max(by_budget))
    target = FlatModel(load_model(store, first.teacher, device).network, feed)
    oracle = LabelOracle(target.labels, domain, max(by_budget), log)
    extractor = Extractor(oracle, log, dataset.flat(rows), first.recipe, settings, first.seed)
    network = build_network(
        first.recipe, dataset.record_shape, len(dataset.class_names), first.seed
    )
    # A shadow model's surrogate inherits its members. A target's members are not stored with it.
    members = load_array(store, first.teacher, "rows")
    for result in extractor.extract(FlatModel(network, feed), list(by_budget)):
        facts = {
            "seconds": time.perf_counter() - started,
            "asked": first.teacher,
            "queries": result.queries,
            "log": first.log,
            "auxiliary": settings.auxiliary,
            "perturbation": extractor.synthesiser.perturbation,
        }
        arrays = {} if members is None else {"rows": members}
        save_model(
            store, by_budget[result.budget], result.surrogate.network, dataset, arrays, facts
        )
