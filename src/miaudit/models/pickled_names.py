"""The user's own functions and classes, of which a pickle holds only the names."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from miaudit.errors import AuditError


@contextmanager
def as_main_module(name: str | None) -> Iterator[None]:
    """Look up the names of `__main__` in the module that --definitions gives, if it gives one."""
    main = sys.modules["__main__"]
    if name:
        try:
            sys.modules["__main__"] = import_module(name.removesuffix(".py").replace("/", "."))
        except (Exception, SystemExit) as error:  # a script may raise anything, or parse arguments
            raise AuditError(
                f"Cannot import '{name}' ({type(error).__name__}: {error}). --definitions takes a "
                "module in the working directory, which defines names and runs nothing."
            ) from error
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def missing_code(error: Exception) -> str:
    """Return advice to follow the error's message, if loading failed for want of some code."""
    if isinstance(error, AttributeError) and "'__main__'" in str(error):
        return (
            "\nThe file holds only the names of the functions and classes that your script or "
            "notebook defined. Copy those, with their imports, into a file definitions.py in the "
            "working directory, and add --definitions definitions.py."
        )
    if isinstance(error, ModuleNotFoundError):
        return (
            f"\nThe model needs the module {error.name}. If that is a library, install it. If it "
            "is yours, add the folder from which your script imports it to PYTHONPATH."
        )
    return ""
