"""Spreading jobs over a host's GPUs. Snakemake does not, so each job takes a slot itself."""

import os
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from miaudit.store.keys import make_key

_held: list[FileLock] = []  # keeps the locks until the process ends


@cache
def least_busy_gpu(gpus: int) -> int:
    """Take the first free slot, and return its GPU. Each GPU gets a job before any gets two."""
    owner = make_key(str(Path.home()), os.environ.get("CUDA_VISIBLE_DEVICES"))
    for slot in count():
        lock = FileLock(Path(tempfile.gettempdir(), f"miaudit-gpu-{owner}-{slot}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        _held.append(lock)
        break
    return slot % gpus
