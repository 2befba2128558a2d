"""Choosing a subcommand, and showing its errors."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from miaudit.cli import audit, project, prune
from miaudit.errors import AuditError, explain

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="miaudit", description="Does this model reveal who was in its training set?"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (audit, project, prune):
        module.add_commands(commands)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # All that follows `run` is Snakemake's.
    own, rest = (words[:1], words[1:]) if words[:1] == ["run"] else (words, [])
    given: dict[str, Any] = vars(parser.parse_args(own)) | ({"snakemake": rest} if rest else {})
    try:
        return given.pop("command")(given)
    except (AuditError, OSError, MemoryError) as error:
        print(f"Error: {explain(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted. What was finished is kept: run again to go on.", file=sys.stderr)
        return INTERRUPTED
