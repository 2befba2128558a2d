"""What a job's script is started with: an interpreter and a job spec.

Job specs are files, because they can be too long for a command line.
"""

import shlex
import sys
from importlib.metadata import files
from pathlib import Path

from pydantic_core import to_json

from miaudit.pipeline.outputs import all_outputs
from miaudit.pipeline.plan import Plan
from miaudit.store.files import write_text

JOB_SPECS = Path("results/specs")
PACKAGE_LINKS = Path(".snakemake/miaudit")


def python(in_conda: bool) -> str:
    """The command that starts a script. -P keeps train.py from hiding a user's own module."""
    interpreter = f"PYTHONPATH={PACKAGE_LINKS} python" if in_conda else shlex.quote(sys.executable)
    return f"{interpreter} -P"


def link_package() -> None:
    """Let a conda environment import this miaudit, and none of the packages beside it."""
    metadata = (file.locate() for file in files("miaudit") or () if file.name == "METADATA")
    PACKAGE_LINKS.mkdir(parents=True, exist_ok=True)
    for link in PACKAGE_LINKS.iterdir():
        link.unlink()
    for child in (Path(__file__).parent, *metadata):
        folder = Path(str(child)).absolute().parent
        (PACKAGE_LINKS / folder.name).symlink_to(folder)


def write_job_specs(plan: Plan) -> None:
    """No rule declares these files, so a new path or device in one reruns nothing."""
    places = plan.config.model_dump(include={"store_dir", "data_dir", "device"})
    for job in plan.jobs.values():
        _write(job.name, places | {"specs": job.specs, "head_start": plan.head_start(job)})
    for output in all_outputs(plan):
        _write(output.key, places | {"spec": output.spec, "figures": output.figures})


def _write(name: str, job_spec: dict[str, object]) -> None:
    path, text = JOB_SPECS / f"{name}.json", to_json(job_spec)
    if not (path.exists() and path.read_bytes() == text):
        write_text(path, text.decode())
