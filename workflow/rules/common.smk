# Validates the config and plans the run before any job starts. The rules only look jobs up.

import sys
import time
from contextlib import contextmanager
from pathlib import Path

from miaudit.errors import AuditError
from miaudit.pipeline import receipts
from miaudit.pipeline.overlay import load_config
from miaudit.pipeline.plan import Plan
from miaudit.pipeline.script import allow_local_imports


@contextmanager
def plain_errors():
    try:
        yield
    except AuditError as error:
        sys.exit(f"Error: {error}")


allow_local_imports()

with plain_errors():
    PLAN = Plan(load_config(Path(workflow.basedir, "config.yaml"), config))

# A job on a cluster node reads this file too, and must not touch what the main process tracks.
IN_CHARGE = workflow.is_main_process
if IN_CHARGE:
    receipts.void_broken_receipts(PLAN)

STARTED = time.time()
PYTHON = sys.executable
SCRIPTS = Path(workflow.basedir, "workflow/scripts")
PLACES = receipts.places(PLAN)
# -P keeps the scripts off the import path, where train.py would hide a user's own.
RUN = "{PYTHON:q} -P {SCRIPTS:q}/{rule}.py {PLACES} --log {log:q} {output:q} < {params.order:q}"


def earlier_receipts(wildcards):
    # A job's name holds the keys of all that it reads, so the files' times say nothing.
    return [ancient(receipts.receipt(job)) for job in PLAN.jobs[wildcards.job].after]


def job_order(wildcards):
    return receipts.order_file(PLAN.jobs[wildcards.job], write=not workflow.dryrun)


wildcard_constraints:
    job=r"[\w.-]+",
    name=r"[\w.-]+",


onerror:
    print("", *receipts.errors_since(STARTED), "", sep="\n", file=sys.stderr)
