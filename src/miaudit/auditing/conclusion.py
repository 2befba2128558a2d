"""Planning a prepared audit, running it, and writing its result."""

from pathlib import Path

import pandas as pd

from miaudit.attacks.stage import load_record_scores, load_scores
from miaudit.auditing.outputs import Audit, write_outputs
from miaudit.auditing.prepared import Prepared
from miaudit.auditing.running import make
from miaudit.auditing.summary import FPRS, summarise
from miaudit.config.audit import AuditSettings
from miaudit.errors import InapplicableError
from miaudit.evaluation.summary import load_summary
from miaudit.evaluation.worst_case import references_to_pool
from miaudit.pipeline.planner import Planner
from miaudit.report.results import PARTICULAR_TO_THE_RUN, load_results
from miaudit.specs import ModelSpec, ReportSpec, Result, VerdictSpec


def conclude(prepared: Prepared, settings: AuditSettings, out: Path) -> Audit:
    design, store = prepared.design, prepared.design.store
    store.hold("membership", design.split, prepared.membership.annotations(), {})
    design.most_held_out = _references_to_hold_out(prepared)
    planner, results = Planner(design, FPRS), list[Result]()
    for name, attack in prepared.attacks.items():
        try:
            results += planner.results(name, attack)
        except InapplicableError:
            if name in settings.attacks:
                raise
    chosen = bool(settings.attacks) and settings.references != 0
    spec = design.graph.specs[planner.verdict(chosen, settings.fail_above)]
    assert isinstance(spec, VerdictSpec)
    wanted = [spec.key, *(result.evaluation for result in results)]
    make(design, wanted, settings)
    verdict, metrics = (
        load_summary(store, spec.key),
        load_results(store, ReportSpec(results=tuple(results))),
    )
    metrics["headline"] = metrics["evaluation"] == spec.attacks[verdict["attack"]].evaluation
    used = design.graph.needed_for(wanted).specs.values()
    count = sum(
        isinstance(each, ModelSpec) and each.role in ("online", "reference") for each in used
    )
    keys = {n: each.key for n, each in spec.attacks.items() if n not in verdict["stepped_aside"]}
    return write_outputs(
        out,
        summarise(verdict, prepared, count, settings),
        metrics.drop(columns=PARTICULAR_TO_THE_RUN),
        prepared.membership,
        {name: load_scores(store, key)[0] for name, key in keys.items()},
        {name: load_record_scores(store, key) for name, key in keys.items()},
    )


def _references_to_hold_out(prepared: Prepared) -> int:
    """Enough for the smallest class or group, by the declared share of non-members."""
    design, about = prepared.design, prepared.membership.by_unit()
    has_classes = design.store.facts("data", design.data[0])["class_names"]
    columns = [name for name in ("label", "group")[not has_classes :] if name in about]
    smallest = min(
        (pd.Series(about[n]).value_counts(dropna=False).min() for n in columns), default=len(about)
    )
    return references_to_pool(smallest * (1 - design.store.facts("splits", design.split)["share"]))
