# Trains an audit's references with the rules of a study. `miaudit audit --workflow-profile` runs it,
# in a folder where it has written the job specs.

import json
from pathlib import Path

from miaudit.pipeline import launch

REQUEST = json.loads(Path("request.json").read_bytes())
PYTHON = launch.python(in_conda=False)
ENVIRONMENT = None  # pickles load only in the environment that wrote them
TRAINING_SCRIPT = "train_references"

if workflow.is_main_process:
    launch.stop_with_parent(Path(REQUEST["handover"]))


def earlier_receipts(wildcards):
    return []


def megabytes(wildcards, attempt):
    return REQUEST["megabytes"] * 2 ** (attempt - 1)


def minutes(wildcards, attempt):
    return REQUEST["minutes"] * 2 ** (attempt - 1)


include: "rules/commands.smk"
include: "rules/models.smk"


rule all:
    default_target: True
    input:
        expand("results/receipts/{rule}/{job}.json", rule=REQUEST["rule"], job=REQUEST["jobs"]),
