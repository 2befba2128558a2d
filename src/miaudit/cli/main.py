"""Choosing a subcommand, and showing its errors."""

import argparse
import sys
from collections.abc import Sequence

from miaudit.cli import audit
from miaudit.errors import AuditError

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="miaudit", description="Does this model reveal who was in its training set?"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    audit.add_command(commands)
    given = vars(parser.parse_args(arguments))
    try:
        return given.pop("command")(given)
    except (AuditError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted. What was finished is kept: run again to go on.", file=sys.stderr)
        return INTERRUPTED
