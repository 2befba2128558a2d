"""Running a plan in this process, for notebooks and for machines without Snakemake."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from miaudit.attacks.stage import run_attacks
from miaudit.data.stage import load, split
from miaudit.evaluation.stage import evaluate
from miaudit.extraction.stage import extract
from miaudit.models.stage import train_models
from miaudit.pipeline.jobs import Job
from miaudit.pipeline.plan import Plan
from miaudit.pipeline.usage import record_use
from miaudit.report.results import load_results
from miaudit.signals.stage import score_models


def run(plan: Plan) -> pd.DataFrame:
    """Make what the store lacks, and return a row for each study, seed and attack."""
    record_use(plan, f"Python: {', '.join(plan.config.run)}")
    for job in plan.jobs.values():
        run_job(plan, job)
    return load_results(plan.store, plan.sheet())


def run_job(plan: Plan, job: Job) -> None:
    store, config = plan.store, plan.config
    stages: dict[str, Callable[[list[Any]], None]] = {
        "load": lambda specs: load(store, specs[0], config.data_dir),
        "split": lambda specs: split(store, specs[0]),
        "train": lambda specs: train_models(store, specs, config.device),
        "extract": lambda specs: extract(store, specs, config.device),
        "score": lambda specs: score_models(store, specs, config.device),
        "attack": lambda specs: run_attacks(store, specs, config.device),
        "evaluate": lambda specs: evaluate(store, specs),
    }
    stages[job.stage](job.specs)
