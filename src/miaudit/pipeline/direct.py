"""Running a plan's jobs in this process: for audits, notebooks and machines without Snakemake."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pandas as pd

from miaudit.attacks.stage import run_attacks
from miaudit.data.stage import load, split
from miaudit.evaluation.stage import evaluate
from miaudit.evaluation.summary import judge_models
from miaudit.extraction.stage import extract
from miaudit.pipeline.jobs import Job, JobPlan
from miaudit.pipeline.training import train_and_score
from miaudit.pipeline.usage import record_use
from miaudit.report.results import load_results
from miaudit.signals.stage import score_models

if TYPE_CHECKING:
    from miaudit.pipeline.plan import Plan


def run(plan: "Plan") -> pd.DataFrame:
    """Make what the store lacks, and return a row for each study, seed and attack."""
    record_use(plan, f"Python: {', '.join(plan.config.run)}")
    for job in plan.jobs.values():
        run_job(plan, job)
    return load_results(plan.store, plan.report_spec())


def run_job(plan: JobPlan, job: Job, cores: int = 1) -> None:
    """`cores` is how many estimators may train at once."""
    store, device = plan.store, plan.device
    stages: dict[str, Callable[[list[Any]], None]] = {
        "load": lambda specs: load(store, specs[0], plan.data_dir),
        "split": lambda specs: split(store, specs[0]),
        "train": lambda specs: train_and_score(
            store, specs, plan.head_start(job), device, cores, plan.needed_again(job)
        ),
        "extract": lambda specs: extract(store, specs, device),
        "score": lambda specs: score_models(store, specs, device),
        "attack": lambda specs: run_attacks(store, specs, device),
        "evaluate": lambda specs: evaluate(store, specs),
        "judge": lambda specs: judge_models(store, specs),
    }
    stages[job.stage](job.specs)
