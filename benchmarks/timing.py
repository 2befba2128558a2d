"""Timing work in processes of its own, so that none inherits another's settings or caches."""

import os
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Row:
    work: str
    baseline: float
    ours: float
    goal: float
    """The least ratio of the baseline's time to ours."""
    note: str = ""

    def __str__(self) -> str:
        ratio = self.baseline / self.ours
        times = f"{self.baseline:.1f} s | {self.ours:.1f} s"
        return f"| {self.work} | {times} | {ratio:.2f} | {self.goal:g} | {self.note} |"


def side_by_side(calls: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Each call is a function and its arguments."""
    with ProcessPoolExecutor(len(calls), get_context("spawn")) as pool:
        return [future.result() for future in [pool.submit(*call) for call in calls]]


def command_cost(command: Sequence[Any], folder: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in GB of its largest process."""
    started = time.perf_counter()
    with TemporaryFile() as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        output.seek(0)
        if status:
            raise RuntimeError(output.read().decode()[-3_000:])
    return time.perf_counter() - started, usage.ru_maxrss / 1e6
