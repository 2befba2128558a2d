"""Spreading jobs over a host's GPUs. Snakemake does not, so each job takes a slot itself."""

import os
import tempfile
from functools import cache
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from miaudit.store.keys import make_key

_held: list[FileLock] = []  # until the process ends, however it does


@cache
def least_busy_gpu(gpus: int) -> int:
    """Every GPU gets a job before any gets a second."""
    whose = make_key(str(Path.home()), os.environ.get("CUDA_VISIBLE_DEVICES"))
    for slot in count():
        lock = FileLock(Path(tempfile.gettempdir(), f"miaudit-gpu-{whose}-{slot}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        _held.append(lock)
        break
    return slot % gpus
