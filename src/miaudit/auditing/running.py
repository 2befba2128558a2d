"""Running an audit's jobs."""

import logging
from collections.abc import Iterable

from joblib import cpu_count

from miaudit.attacks.registry import attack_class
from miaudit.auditing.design import AuditDesign
from miaudit.config.audit import AuditSettings
from miaudit.pipeline.direct import run_job
from miaudit.pipeline.jobs import Job, JobPlan
from miaudit.specs import AttackSpec, ModelSpec
from miaudit.threads import thread_limit

log = logging.getLogger(__name__)

ON_MODELS = ("train", "extract", "score")  # the data and the split are in memory already
SMALL_PRODUCTS = ("attack", "evaluate", "judge")


def make(design: AuditDesign, keys: Iterable[str], settings: AuditSettings) -> None:
    """Make the entries under `keys`, and whatever they need that the store lacks."""
    plan = JobPlan(design.graph.needed_for(keys), design.store, settings.device)
    jobs, cores = list(plan.jobs.values()), min(settings.cores or cpu_count(), cpu_count())
    with thread_limit(cores):
        for job in (job for job in jobs if job.stage in ON_MODELS):
            if job.stage == "train":
                _check_stored_references(plan, job, settings.fresh)
            run_job(plan, job, cores)
    if names := [spec.name for spec in plan.graph.specs.values() if isinstance(spec, AttackSpec)]:
        log.info("Attacking with %s", ", ".join(dict.fromkeys(names)))
        learns = any(attack_class(name).trains_a_network for name in names)
        # The products are small, and on a busy machine their threads would wait on each other.
        with thread_limit(1, "scipy.linalg", "sklearn.ensemble", *["torch"] * learns):
            for job in (job for job in jobs if job.stage in SMALL_PRODUCTS):
                run_job(plan, job)


def _check_stored_references(plan: JobPlan, job: Job, fresh: bool) -> None:
    """Discard each reference that lacks one of its tables, and say how many are left to train."""
    store, tables, reused, names = plan.store, plan.head_start(job), [], []
    for spec in job.specs:
        assert isinstance(spec, ModelSpec)
        if (
            not spec.function
            or store.held("models", spec.key)
            or not (function := store.held("models", spec.function))
        ):
            continue
        own = [("models", spec.key), *(("scores", t.key) for t in tables if t.model == spec.key)]
        if not fresh and all(store.is_intact(*each) for each in own):  # type: ignore[arg-type]
            reused.append(store.folder("models", spec.key))
            continue
        names.append(function.name)
        for each in own:
            store.discard(*each)  # type: ignore[arg-type]
    if reused:
        resumed = " of an interrupted audit. Add --fresh if the training code has changed"
        log.info(
            "Reusing %d references%s", len(reused), resumed * reused[0].is_relative_to(store.root)
        )
    if names:
        log.info("Training %d references: %s", len(names), ", ".join(dict.fromkeys(names)))
