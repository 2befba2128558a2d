"""`miaudit prune`: deleting the store's entries that no study uses."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from miaudit.errors import AuditError, unknown


def add_commands(commands: Any) -> None:
    """Add `prune` to the parser's subcommands."""
    parser = commands.add_parser(
        "prune",
        help="remove stored models and results that no study uses",
        description="Keeps all that the latest run of each config uses. Shows the rest, and asks.",
    )
    parser.set_defaults(command=_prune)
    parser.add_argument("--store", type=Path, default=Path("results/store"), help="the store_dir")
    parser.add_argument(
        "--forget", action="append", default=[], metavar="RUN", help="keep nothing for this run"
    )
    parser.add_argument("--yes", action="store_true", help="do not ask")


def _prune(options: dict[str, Any]) -> int:
    from miaudit.pipeline import host, usage
    from miaudit.store.entries import Store

    store = Store(options["store"])
    if not store.root.joinpath("runs").is_dir():
        raise AuditError(
            f"No run has recorded what it uses in {store.root}. Run your configs first."
        )
    with host.lock_folder():
        uses = usage.recorded_uses(store)
        for name in set(options["forget"]) - uses.keys():
            raise AuditError(unknown("run", name, uses))
        kept = {name: own for name, own in uses.items() if name not in options["forget"]}
        paths = usage.unused(store, {entry for own in kept.values() for entry in own})
        print("Keeping what the latest of these runs use:", *kept, sep="\n  ")
        _print_unused(paths)
        if paths and not (options["yes"] or _user_confirms()):
            print("Nothing was removed. To remove these, add --yes.")
            return 0
        # A run may have begun meanwhile, in another folder that shares the store.
        if usage.recorded_uses(store) != uses:
            raise AuditError("A run has begun to use the store, so nothing was removed.")
        for name in set(options["forget"]):
            usage.forget(store, name)
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        print(f"Removed {len(paths):,} entries.")
    return 0


def _print_unused(paths: list[Path]) -> None:
    print("Unused:" if paths else "Nothing is unused.")
    total = 0.0
    for path in paths:
        size = sum(file.lstat().st_size for file in (path, *path.rglob("*"))) / 1e6
        line = f"  {path.parent.name}/{path.name}  {size:,.1f} MB  {_describe_model(path)}"
        print(line.rstrip())
        total += size
    if paths:
        print(f"{len(paths):,} entries, {total:,.1f} MB in all.")


def _describe_model(entry: Path) -> str:
    """Return a model's role, kind and training time, or "" for any other entry."""
    with suppress(OSError, ValueError, KeyError):
        facts = json.loads((entry / "manifest.json").read_bytes())["facts"]
        recipe = facts["recipe"]
        kind = recipe["estimator"]["name"] if "estimator" in recipe else recipe["network"]["kind"]
        return f"{facts['role']} {facts['index']}, {kind}, trained in {facts['seconds']:,.0f} s"
    return ""


def _user_confirms() -> bool:
    return sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
