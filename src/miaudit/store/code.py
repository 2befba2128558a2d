"""Digests of source code that ignore comments, docstrings and layout."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from miaudit.errors import AuditError
from miaudit.store.keys import make_key


@cache
def code_digest(*modules: str, without: tuple[str, ...] = ()) -> str:
    """Return a digest of `code_sources`."""
    return make_key(code_sources(*modules, without=without))


@cache
def code_sources(*modules: str, without: tuple[str, ...] = ()) -> dict[str, str]:
    """Return the code of `modules` and of all that they import from their own packages.

    Nothing is run. Modules in `without`, and packages named there, are neither read nor followed.
    """
    for module in modules:
        if _source_file(module) is None:
            raise AuditError(f"Cannot find the source of the module '{module}'.")
    skipped = tuple(f"{name}." for name in without)
    sources: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in sources and not f"{module}.".startswith(skipped):
            sources[module], imported = _read(module)
            waiting += imported
    return sources


@cache
def _source_file(module: str) -> Path | None:
    top, *rest = module.split(".")
    spec = find_spec(top)
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        return Path(spec.origin) if spec.origin and spec.has_location and not rest else None
    places = (Path(root, *rest) for root in spec.submodule_search_locations)
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next((file for file in files if file.is_file()), None)


def _read(module: str) -> tuple[str, list[str]]:
    """Return the module's code without comments, and its imports from its own project."""
    path = _source_file(module)
    assert path is not None
    return _parse(module, path, path.read_bytes())


@cache
def _parse(module: str, path: Path, source: bytes) -> tuple[str, list[str]]:
    tree = ast.parse(source, path)
    for node in ast.walk(tree):
        documented = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if documented and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    own = [name for name in _imports(tree, package) if _is_own(name, module, path)]
    return ast.unparse(tree), own


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _is_own(name: str, importer: str, importer_file: Path) -> bool:
    """Whether `name` is in the importer's package, or is a loose file in the same folder."""
    top = name.partition(".")[0]
    near = top == importer.partition(".")[0] or (importer_file.parent / f"{top}.py").is_file()
    return near and _source_file(name) is not None
