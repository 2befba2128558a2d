"""How the rotation attacks' time and memory grow with the records, on made-up score tables.

usage: python benchmarks/rotation.py [RECORDS ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np

from miaudit.arrays import Mask
from miaudit.attacks.evidence import Outputs, Rehearsal, Trial
from miaudit.attacks.registry import attack_class
from miaudit.signals.table import ScoreTable

FEATURES, CLASSES, VIEWS = 100, 10, 8


def cost(name: str, records: int) -> tuple[float, float]:
    """CPU seconds, and the process's peak memory in GB."""
    import miaudit.attacks.scorers.learn  # noqa: F401  (torch's import is not timed)

    rng, labels = np.random.default_rng(0), np.arange(records) % CLASSES
    inputs = rng.standard_normal((records, FEATURES), np.float32)

    def model(member: Mask) -> Outputs:
        logits = rng.standard_normal((records, VIEWS, CLASSES), np.float32)
        table = ScoreTable(np.arange(records), labels, member, logits)
        return Outputs([lambda: table])

    halves = [rng.random(records) < 0.5 for _ in range(4)]
    online = name == "rotation_online"
    masks = (
        [m for half in halves for m in (half, ~half)]
        if online
        else [h & (labels < 4) for h in halves]
    )
    references = [model(mask) for mask in masks]
    shadow, target = (
        Trial(model(rng.random(records) < 0.2), references, inputs=inputs) for _ in range(2)
    )
    started = time.process_time()
    scored = slice(None) if online else labels >= 4
    attack_class(name)().fit(Rehearsal(shadow, seed=0))(replace(target, scored=scored))
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    print("| Attack | Records | CPU seconds | Peak GB |\n| --- | --- | --- | --- |")
    for name in ("rotation_offline", "rotation_online"):
        for records in map(int, sys.argv[1:] or (20_000, 200_000)):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                seconds, peak = pool.submit(cost, name, records).result()
            print(f"| `{name}` | {records:,} | {seconds:.0f} | {peak:.1f} |", flush=True)
