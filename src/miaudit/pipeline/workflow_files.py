"""Where the Snakefile, the rules and the profiles are."""

import re
from pathlib import Path

from miaudit.errors import AuditError, require_extra

USES_SLURM = re.compile(r"^executor:\W*slurm\b", re.MULTILINE)


def workflow_folder() -> Path:
    """Return the wheel's copy of the workflow, or the checkout that is installed."""
    package = Path(__file__).parent.parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent.parent


def find_profile(given: Path) -> Path:
    """Return the absolute path of a Snakemake profile: the user's own, or else one of miaudit's."""
    for folder in (Path.cwd(), workflow_folder()):
        for path in (folder / given.expanduser(), folder / "profiles" / given):
            if files := _profile_files(path):
                if any(USES_SLURM.search(file.read_text("utf-8", "replace")) for file in files):
                    require_extra("snakemake_executor_plugin_slurm", "slurm")
                return path
    raise AuditError(
        f"There is no Snakemake profile {given.absolute()}. --workflow-profile takes a folder with "
        "a config.yaml, such as the profiles/slurm that `miaudit init` writes."
    )


def _profile_files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [*path.glob("config*.yaml"), *path.glob("profile*.yaml")]
