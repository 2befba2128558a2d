"""Small studies, and ways to run them."""

import os
import re
import subprocess
import sys
import time
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import Image

from miaudit.pipeline.direct import run_job
from miaudit.pipeline.overlay import load_config, merge
from miaudit.pipeline.plan import Plan
from miaudit.specs import ModelSpec

ROOT = Path(__file__).parent.parent
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
TINY_STUDY = {
    "dataset": "digits",
    "recipe": {"network": {"kind": "mlp", "hidden": [32]}, "epochs": 4, "batch_size": 32},
    "split": {"size": 100},
    "attacks": ["loss", "watson"],
    "references": 2,
}


def tiny(top=None, **changes):
    """An overlay that runs one small study, `s`."""
    return {"run": ["s"], "seeds": [0], "studies": {"s": merge(TINY_STUDY, changes)}, **(top or {})}


def config_of(overlay):
    return load_config(ROOT / "config.yaml", overlay)


def overlay_file(name):
    return yaml.safe_load((ROOT / "configs" / f"{name}.yaml").read_text())


def plan_of(folder, overlay):
    return Plan(config_of({"store_dir": folder / "store", "data_dir": folder / "data"} | overlay))


def run_stages(plan, *stages):
    for job in plan.jobs.values():
        if job.stage in stages:
            run_job(plan, job)


def specs_of(plan, kind):
    return [spec for spec in plan.graph.specs.values() if isinstance(spec, kind)]


def model_key(plan, role, index=0):
    return next(s.key for s in specs_of(plan, ModelSpec) if (s.role, s.index) == (role, index))


def start_snakemake(folder, overlay, *arguments, cores=2, stdout=subprocess.PIPE, **how):
    folder.mkdir(exist_ok=True)
    path = folder / "overlay.yaml"
    path.write_text(yaml.safe_dump(overlay, sort_keys=False))
    command = [sys.executable, "-m", "snakemake", *arguments, "-s", ROOT / "Snakefile"]
    command += ["-d", folder, "--cores", str(cores), "--configfile", path]
    return subprocess.Popen(
        command, stdout=stdout, stderr=subprocess.STDOUT, text=True, start_new_session=True, **how
    )


def snakemake(folder, overlay, *arguments, succeeds=True, cores=2, **environment):
    """Runs in `folder`, and returns what it printed."""
    with start_snakemake(
        folder, overlay, *arguments, cores=cores, env=os.environ | environment
    ) as run:
        output = run.stdout.read()
    assert (run.returncode == 0) == succeeds, output
    return output


def rules_run(output):
    return set(re.findall(r"^(?:local)?rule (\w+):", output, re.MULTILINE)) - {"all"}


def snapshot(folder, pattern="**/*"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}


def models(folder):
    return snapshot(folder, "results/store/models/*/weights*")


def wait_for(what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := what()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def png(pixels):
    file = BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def write_images(path, images, labels):
    cells = [{"bytes": png(pixels), "path": None} for pixels in images]
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"img": cells, "label": np.asarray(labels)}), path)
    return path


def write_memorable_images(path, records):
    """Noisy pictures of five patterns: hard to generalise from, and easy to memorise."""
    rng = np.random.default_rng(0)
    labels = rng.integers(5, size=records)
    pixels = 128 + 7 * rng.normal(size=(5, 8, 8))[labels] + 40 * rng.normal(size=(records, 8, 8))
    return write_images(path, pixels.clip(0, 255).astype(np.uint8), labels)
