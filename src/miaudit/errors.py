"""Errors that users can act on."""

import errno
import os
import re
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

SHORT_WRITE = re.compile(r"\d+ requested and \d+ written")  # NumPy's message on a full disk


class AuditError(Exception):
    """A fault in the input or the environment. Its message is shown without a traceback."""


class InapplicableError(AuditError):
    """An attack does not apply to the model or the design. The message continues its name."""


def explain(error: BaseException) -> str | None:
    """Return a message for the user, or None if the error is a bug."""
    # Compiled libraries wrap the system's message in their own error types.
    for cause in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if cause in str(error) or SHORT_WRITE.search(str(error)):
            return f"The disk is full ({error}). Make room and run again: finished work is kept."
    if isinstance(error, MemoryError):
        return "Out of memory. Run with fewer --cores, or fewer records."
    return str(error) if isinstance(error, AuditError | OSError) else None


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not a valid `what`, and offer the nearest one."""
    options = sorted(valid)
    nearest = get_close_matches(name.lower(), options, n=1, cutoff=0)
    hint = f"; the nearest valid one is '{nearest[0]}'" if nearest else ""
    return f"unknown {what} '{name}'{hint}"


def require_extra(module: str, extra: str) -> None:
    """Raise an error with the command that installs `extra`, if `module` is not installed."""
    if find_spec(module) is None:
        raise AuditError(f"This needs {module}. Run: {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """Return a pip command that names the extra's packages, to work for any kind of install."""
    from importlib.metadata import requires

    from packaging.requirements import Requirement

    wanted = [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, requires("miaudit") or ())
        if each.marker and each.marker.evaluate({"extra": extra})
    ]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
