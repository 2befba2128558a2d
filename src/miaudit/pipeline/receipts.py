"""The plan as Snakemake sees it: receipts that stand for entries of the store.

Snakemake deletes a job's outputs before a rerun and after a failure, so no rule declares the
store. A job's only output is a receipt whose name holds its keys.
"""

import shlex
from importlib.resources import files
from pathlib import Path

from pydantic_core import to_json

from miaudit.pipeline.digests import report_code
from miaudit.pipeline.jobs import Job
from miaudit.pipeline.plan import Plan
from miaudit.pipeline.script import ERROR, head_start_file
from miaudit.specs import ScoreSpec, Sheet
from miaudit.store.files import write_text
from miaudit.store.keys import make_key

RECEIPTS = "results/receipts"
LOGS = "results/logs"


def receipt(job: Job) -> str:
    return f"{RECEIPTS}/{job.stage}/{job.name}.json"


def order_file(order: Job | Sheet, write: bool) -> str:
    """The file that tells a script what to make.

    A job's is named after the job, so that its params never change. If Snakemake reran a job whose
    receipt is there, it would skip all that follows by `ancient` inputs, and report success.
    """
    text = to_json(order.specs if isinstance(order, Job) else order).decode()
    name = f"{order.stage}-{order.name}" if isinstance(order, Job) else make_key(text)
    path = Path(RECEIPTS, "orders", f"{name}.json")
    if write and not (path.exists() and path.read_text("utf-8") == text):
        write_text(path, text)
    return str(path)


def write_head_start(job: Job, tables: list[ScoreSpec]) -> None:
    """Apart from the job's order, so that a change to it reruns no training job."""
    if not Path(receipt(job)).exists():
        write_text(head_start_file(Path(receipt(job))), to_json(tables).decode())


def places(plan: Plan) -> str:
    """The scripts' arguments that decide no result."""
    config = plan.config
    options = {"store": config.store_dir, "data-dir": config.data_dir, "device": config.device}
    return shlex.join(f"--{name}={value}" for name, value in options.items())


def void_broken_receipts(plan: Plan) -> list[str]:
    """And say which."""
    jobs = (job for job in plan.jobs.values() if Path(receipt(job)).exists())
    broken = [job for job in jobs if not job.is_stored(plan.store)]
    for job in broken:
        Path(receipt(job)).unlink(missing_ok=True)
    return [
        f"What {job.stage} {job.name} stored is missing or damaged. It is made again when needed."
        for job in broken
    ]


def sheet_key(sheet: Sheet, module: str) -> str:
    """Of all that an output with a fixed name is made from. `module` writes that output."""
    assets = sorted(files("miaudit.report").joinpath("assets").iterdir(), key=lambda f: f.name)
    return make_key(sheet, report_code(module), [file.read_text("utf-8") for file in assets])


def stamp(name: str, key: str, refresh: bool) -> str:
    """A file that is rewritten when `key` changes, as the input of an output with a fixed name.

    Snakemake's own record of parameters goes with `.snakemake/`, and another config's table
    would then pass for this one's.
    """
    path = Path(RECEIPTS, "views", name)
    if not path.exists() or (refresh and path.read_text() != key):
        write_text(path, key)
    return str(path)


def errors_since(started: float) -> list[str]:
    """The messages of the jobs that failed, each once."""
    logs = (path for path in Path(LOGS).rglob("*.log") if path.stat().st_mtime >= started)
    endings = {path.read_text("utf-8").rpartition(f" {ERROR}"): path for path in logs}
    messages = {message.strip(): path for (_, found, message), path in endings.items() if found}
    return [f"{ERROR}{message}\n(log: {path})" for message, path in messages.items()]
