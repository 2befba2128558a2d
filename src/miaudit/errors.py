"""Errors that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class AuditError(Exception):
    """A fault in the input or the environment. Its message is shown without a traceback."""


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not a valid `what`, and offer the nearest one."""
    options = sorted(valid)
    nearest = get_close_matches(name.lower(), options, n=1, cutoff=0)
    hint = f"; the nearest valid one is '{nearest[0]}'" if nearest else ""
    return f"unknown {what} '{name}'{hint}"


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise AuditError(f"This needs {module}. In the checkout, run: pip install '.[{extra}]'")
