"""A key for a recipe that is a user's live estimator or function.

It errs toward a new key: what cannot be looked into gets a random one, and so trains anew.
"""

import functools
import inspect
import os
import pickle
import sys
import sysconfig
import uuid
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import joblib

from miaudit.store.code import code_digest
from miaudit.store.files import checksum
from miaudit.store.keys import make_key

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
CONFIG_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg")


class RecipeKeys:
    """It reads each file once, so a later key differs only by what changed in memory."""

    def __init__(self) -> None:
        self.text, self.module = functools.cache(_text), functools.cache(_module)

    def __call__(self, recipe: object) -> str:
        try:
            return make_key(_describe(recipe, {}, self))
        except RecursionError:
            return uuid.uuid4().hex


def _describe(value: Any, seen: dict[int, Any], disk: RecipeKeys) -> Any:
    if isinstance(value, str | Path):
        return disk.text(str(value))
    if value is None or isinstance(value, int | float | bytes):
        return repr(value)
    if id(value) in seen:
        return ["again", seen[id(value)][0]]
    seen[id(value)] = len(seen), value  # kept alive, so that its id is not reused

    def each(*parts: Any) -> list[Any]:
        return [_describe(part, seen, disk) for part in parts]

    if isinstance(value, list | tuple):
        return each(*value)
    if isinstance(value, set | frozenset):
        return each(*sorted(value, key=repr))
    if isinstance(value, dict):
        return each(*value.items())
    if isinstance(value, ModuleType):
        return disk.module(value)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, *each(value.co_consts)]
    if isinstance(value, functools.partial):
        return each(value.func, value.args, value.keywords)
    if inspect.ismethod(value):
        return each(value.__func__, value.__self__)
    if isinstance(value, staticmethod | classmethod | property):
        return each(getattr(value, "fget", None) or value.__func__)  # type: ignore[union-attr]
    if inspect.isclass(value) or inspect.isroutine(value):
        home = sys.modules.get(getattr(value, "__module__", None) or "builtins")
        name = [getattr(value, "__qualname__", ""), disk.module(home)]
        if _is_installed(home) and not getattr(value, "__closure__", None):
            return name
        return [name, *each(*_workings(value, _is_installed(home)))]
    if hasattr(value, "detach"):  # a tensor's pickle holds its address
        return joblib.hash(value.detach().cpu().float().numpy())
    if hasattr(value, "__dict__") and not type(value).__module__.startswith(("pandas", "logging")):
        return each(type(value), vars(value))
    try:
        return [joblib.hash(value), *each(type(value))]
    except (pickle.PicklingError, TypeError, AttributeError):
        return uuid.uuid4().hex


def _workings(value: Any, installed: bool) -> list[Any]:
    """Code, and the values that it can read. In a notebook there is no file to digest."""
    if inspect.isclass(value):
        own = {
            n: v for n, v in vars(value).items() if not n.startswith("_") or inspect.isfunction(v)
        }
        return [value.__bases__, own]
    if not inspect.isfunction(value):
        return []
    cells = [cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)]
    if installed:
        return cells
    read = {
        n: value.__globals__[n] for n in sorted(_names(value.__code__)) if n in value.__globals__
    }
    # A module's attributes may have been set since it was imported.
    settings = [
        vars(module).get(name)
        for module in read.values()
        if isinstance(module, ModuleType) and not _is_installed(module)
        for name in sorted(_names(value.__code__))
    ]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, read, settings]


def _names(code: CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*map(_names, inner))


def _text(text: str) -> list[str | None]:
    """With what it names, if that is a config file or a variable of the environment."""
    is_config = text.endswith(CONFIG_SUFFIXES) and os.path.isfile(text)  # noqa: PTH113
    variable = os.environ.get(text) if text.isidentifier() else None
    return [text, checksum(Path(text)) if is_config else None, variable]


def _module(module: ModuleType | None) -> Any:
    if module is None:
        return None
    if _is_installed(module):
        top = sys.modules.get(module.__name__.partition(".")[0])
        return [module.__name__, str(getattr(top, "__version__", ""))]
    spec = getattr(module, "__spec__", None)
    if module.__name__ == "__main__" or spec is None:
        return module.__name__
    try:
        return code_digest.__wrapped__(module.__name__)
    except Exception:  # loaded from a path, where its name does not find it
        return checksum(Path(spec.origin))


def _is_installed(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file.startswith(LIBRARIES) if file else module.__name__ in sys.builtin_module_names
