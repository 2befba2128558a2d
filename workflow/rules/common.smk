# Validates the config and plans the run before any job starts. The rules only look jobs up.

import gc
import sys
import time
from contextlib import contextmanager
from pathlib import Path

gc.set_threshold(100_000)  # planning makes many objects, and next to no garbage

from miaudit.errors import AuditError, explain
from miaudit.pipeline import host, receipts, resources, usage
from miaudit.pipeline.overlay import load_config
from miaudit.pipeline.plan import Plan
from miaudit.pipeline.script import allow_local_imports


@contextmanager
def plain_errors():
    try:
        yield
    except (AuditError, OSError) as error:
        sys.exit(f"Error: {explain(error)}")


allow_local_imports()

with plain_errors():
    PLAN = Plan(load_config(Path(workflow.basedir, "config.yaml"), config))

# A job on a cluster node reads this file too, and must not touch what the main process tracks.
IN_CHARGE = workflow.is_main_process
FOR_REAL = IN_CHARGE and not workflow.output_settings.dryrun

with plain_errors():
    if FOR_REAL:
        LOCK = host.lock_folder()
        name = usage.run_name(workflow.configfiles, workflow.config_settings.config, PLAN.store)
        usage.record_use(PLAN, name)
    for message in receipts.void_broken_receipts(PLAN) if IN_CHARGE else ():
        logger.warning(message)

# Each job has one thread, and more jobs than cores would only slow each other down.
if IN_CHARGE and workflow.resource_settings.cores and not workflow.resource_settings.nodes:
    workflow.register_resource("_cores", min(workflow.cores, host.cores()))

STARTED = time.time()
PYTHON = sys.executable
SCRIPTS = Path(str(workflow.current_basedir)).parent / "scripts"
PLACES = receipts.places(PLAN)
# -P keeps the scripts off the import path, where train.py would hide a user's own.
RUN = "{PYTHON:q} -P {SCRIPTS:q}/{rule}.py {PLACES} --log {log:q} {output:q} < {params.order:q}"


def earlier_receipts(wildcards):
    # A job's name holds the keys of all that it reads, so the files' times say nothing.
    return [ancient(receipts.receipt(job)) for job in PLAN.jobs[wildcards.job].after]


def job_order(wildcards):
    job = PLAN.jobs[wildcards.job]
    with plain_errors():
        if FOR_REAL and job.stage == "train":
            receipts.write_head_start(job, PLAN.head_start(job))
        return receipts.order_file(job, write=FOR_REAL)


def megabytes(wildcards, attempt):
    return resources.megabytes(PLAN, wildcards.get("job"), attempt)


def minutes(wildcards, attempt):
    return resources.minutes(PLAN, wildcards.get("job"), attempt)


wildcard_constraints:
    job=r"[\w.-]+",
    name=r"[\w.-]+",


onerror:
    print("", *receipts.errors_since(STARTED), "", sep="\n", file=sys.stderr)


onsuccess:
    for output in ("results/metrics.csv", "results/report.html"):
        if Path(output).exists() and Path(output).stat().st_mtime >= STARTED:
            print(f"Wrote {Path(output).absolute()}", file=sys.stderr)
