"""`miaudit init` and `miaudit run`: the workflow, outside a checkout."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from miaudit.pipeline.workflow_files import workflow_folder
from miaudit.store.files import write_text

SNAKEFILE = """# The rules come with miaudit. The config and the profiles are this folder's.
from miaudit.cli.project import workflow_folder


include: str(workflow_folder() / "Snakefile")
"""


def add_commands(commands: Any) -> None:
    """Add `init` and `run` to the parser's subcommands."""
    init = commands.add_parser("init", help="make a folder for studies, with configs to edit")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(command=_init)
    run = commands.add_parser("run", help="run that folder's studies; takes Snakemake's arguments")
    run.set_defaults(command=_run)


def _init(options: dict[str, Any]) -> int:
    """Write a Snakefile, the configs and the profiles into a folder, and overwrite nothing."""
    folder = options["folder"]
    source = workflow_folder()
    copied = [
        source / "config.yaml",
        *source.glob("configs/*.yaml"),
        *source.glob("profiles/*/*.yaml"),
    ]
    files = {folder / path.relative_to(source): path.read_text("utf-8") for path in copied}
    files |= {
        folder / "Snakefile": SNAKEFILE,
        folder / ".gitignore": "/.snakemake/\n/data/\n/results/\n",
    }
    for path, text in files.items():
        if not path.exists():
            write_text(path, text)
        elif path.read_bytes() != text.encode():
            print(f"Kept your {path}")
    print(f"Next: go to {folder}, edit config.yaml if you like, and `miaudit run`.")
    return 0


def _run(options: dict[str, Any]) -> int:
    """Become Snakemake, with the folder's Snakefile or, without one, the installed defaults."""
    arguments = options["snakemake"]
    places = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    places.add_argument("--directory", "-d", type=Path, default=Path())
    snakefile = places.parse_known_args(arguments)[0].directory / "Snakefile"
    if not (snakefile.is_file() and b"miaudit" in snakefile.read_bytes()):
        snakefile = workflow_folder() / "Snakefile"
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(snakefile), *arguments]
    os.execv(sys.executable, command)
