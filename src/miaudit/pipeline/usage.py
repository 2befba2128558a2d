"""Which of the store's entries the studies use, so that the others can be removed.

Every run notes its entries in the store, in place of the last run with the same arguments.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from miaudit.pipeline.upgrades import remember_comparisons
from miaudit.store.entries import Shelf, Store, check_format
from miaudit.store.files import PARTIAL, write_text
from miaudit.store.keys import make_key

if TYPE_CHECKING:
    from miaudit.pipeline.plan import Plan

FORMAT_VERSION = 1
ABANDONED_SECONDS = 7 * 24 * 3600


def run_name(configfiles: Iterable[Path], options: Mapping[str, object], store: Store) -> str:
    """Name a run by its arguments and, if the store is outside its folder, by that folder."""
    files = [os.path.relpath(path) for path in configfiles] or ["config.yaml"]
    shared = not store.root.resolve().is_relative_to(Path.cwd().resolve())
    settings = (f"{key}={value}" for key, value in sorted(options.items()))
    name = " ".join([*files, *settings])
    return f"{name} in {Path.cwd()}" if shared else name


def record_use(plan: "Plan", name: str) -> None:
    """Note in the store which entries the plan uses, under the run's name."""
    specs = plan.graph.specs.values()
    remember_comparisons(plan.store, specs)
    entries = {f"{shelf}/{spec.key}" for spec in specs for shelf in spec.shelves}
    entries |= {f"queries/{log}" for spec in specs if (log := getattr(spec, "log", None))}
    note = {"format_version": FORMAT_VERSION, "name": name, "entries": sorted(entries)}
    write_text(_note(plan.store, name), json.dumps(note))


def recorded_uses(store: Store) -> dict[str, list[str]]:
    """Return the entries that each run uses, by the run's name."""
    uses = {}
    for path in sorted(store.root.glob("runs/[!.]*.json")):
        note = json.loads(path.read_bytes())
        check_format(note["format_version"], FORMAT_VERSION, path)
        uses[note["name"]] = note["entries"]
    return uses


def forget(store: Store, name: str) -> None:
    """Delete a run's note, so that its entries count as unused."""
    _note(store, name).unlink()


def unused(store: Store, used: set[str]) -> list[Path]:
    """Return the entries that are not in `used`, and drafts and checkpoints over a week old.

    A newer draft may belong to a job that is still running in another folder.
    """
    found = []
    for shelf in (*get_args(Shelf), "checkpoints"):
        for path in sorted(store.root.glob(f"{shelf}/*")):
            if shelf == "checkpoints" or path.name.startswith(PARTIAL):
                is_unused = time.time() - path.lstat().st_mtime > ABANDONED_SECONDS
            else:
                is_unused = f"{shelf}/{path.name}" not in used
            if is_unused:
                found.append(path)
    return found


def _note(store: Store, name: str) -> Path:
    return store.root / "runs" / f"{make_key(name)}.json"
