"""Receipts: the files by which Snakemake tracks entries of the store.

Snakemake deletes a job's outputs before a rerun and after a failure, so no rule declares the
store. A job's only output is a receipt whose name holds its keys.
"""

from functools import cache
from pathlib import Path

from miaudit.pipeline.jobs import Job
from miaudit.store.entries import Store


def receipt(job: Job) -> str:
    return f"results/receipts/{job.stage}/{job.name}.json"


class Receipts:
    """Compares receipts with the store, once for each job."""

    def __init__(self, store: Store) -> None:
        self._is_stored = cache(lambda job: job.is_stored(store))

    def is_void(self, job: Job) -> bool:
        """Whether the job has a receipt for entries that are missing or damaged."""
        return Path(receipt(job)).exists() and not self._is_stored(job)

    def read_by(self, job: Job) -> list[Job]:
        """The jobs whose entries this one would read. A job with nothing to make reads none."""
        if self._is_stored(job):
            return []
        # A split holds only row numbers, so its readers also read its data.
        data = [load for split in job.after if split.stage == "split" for load in split.after]
        return [*job.after, *data]
