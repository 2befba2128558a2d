"""Receipts: the files by which Snakemake tracks entries of the store.

Snakemake deletes a job's outputs before a rerun and after a failure, so no rule declares the
store. A job's only output is a receipt whose name holds its keys.
"""

from functools import cache
from pathlib import Path

from miaudit.pipeline.jobs import Job
from miaudit.pipeline.plan import Plan
from miaudit.store.entries import Store


def receipt(job: Job) -> Path:
    return Path("results/receipts", job.rule, f"{job.name}.json")


def read_by(job: Job) -> list[Job]:
    """The jobs whose entries this one reads. A split holds only row numbers, so its data counts."""
    data = [load for split in job.after if split.stage == "split" for load in split.after]
    return list(dict.fromkeys([*job.after, *data]))


def void_jobs(plan: Plan) -> list[Job]:
    """The jobs that have a receipt for entries that are missing or damaged."""
    jobs = plan.jobs.values()
    return [job for job in jobs if receipt(job).exists() and not _is_stored(job, plan.store)]


def unfinished(jobs: list[Job], store: Store) -> set[Job]:
    """The jobs that have to run before the store holds all that `jobs` make."""
    found: set[Job] = set()
    while lacking := {job for job in jobs if not _is_stored(job, store)} - found:
        found |= lacking
        jobs = [earlier for job in lacking for earlier in read_by(job)]
    return found


@cache
def _is_stored(job: Job, store: Store) -> bool:
    """Many tables share a job, so its entries are checked once, when the run starts."""
    return job.is_stored(store)
