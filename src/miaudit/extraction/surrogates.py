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
    """`specs` differ only in their budget."""
    started, first, by_budget = time.perf_counter(), specs[0], {spec.budget: spec for spec in specs}
    assert first.teacher is not None
    split = load_split(store, first.split)
    dataset, settings = split.dataset(store), first.extraction
    attackers = np.concatenate([split.pools["reference"], split.pools["shadow"]])
    rows = split.pools.get("auxiliary", attackers)[: settings.real_records]
    if len(rows) < settings.real_records:
        raise AuditError(
            f"The extraction needs {settings.real_records:,} real records, and the attacker has "
            f"{len(rows):,}. Lower `auxiliary`, or raise the split's `attacker_size`."
        )
    domain, feed = Domain.of(dataset), build_feed(dataset, first.recipe, None, device)
    log = QueryLog(store, first.log, domain, max(by_budget))
    target = FlatModel(load_model(store, first.teacher, device).network, feed)
    oracle = LabelOracle(target.labels, domain, max(by_budget), log)
    extractor = Extractor(oracle, log, dataset.flat(rows), first.recipe, settings, first.seed)
    network = build_network(
        first.recipe, dataset.record_shape, len(dataset.class_names), first.seed
    )
    # A surrogate of the attacker's own model has that model's members. A target's are not there.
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
