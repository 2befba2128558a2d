"""The pickles through which an audit and its cluster jobs exchange what is only in memory.

They lie in a new folder that only this user can open, and that lasts only while the jobs run. So no
pickle of an earlier audit, or of anybody else, is ever loaded.
"""

import logging
import os
import pickle
import sys
import threading
import time
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from types import NoneType
from typing import Any

import cloudpickle
import numpy as np

from miaudit.auditing.store import AuditStore
from miaudit.errors import AuditError
from miaudit.models.base import Expectation, Model
from miaudit.specs import ModelSpec
from miaudit.store.entries import Shelf, Store
from miaudit.store.files import atomic
from miaudit.tasks.examples import Fitted, load_examples

log = logging.getLogger(__name__)

STORE = "store.pickle"
SECONDS_BETWEEN_CHECKS = 2
PLAIN_VALUES = (NoneType, int, float, str, tuple, list, np.ndarray, np.generic, np.dtype)


class _WithoutTarget(cloudpickle.Pickler):
    """Pickles only the target's plain attributes, which say how it prepares its inputs.

    That is all that a training function needs of it. Its weights and its token stay behind.
    """

    target: Model

    def reducer_override(self, part: Any) -> Any:
        if part is not self.target:
            return super().reducer_override(part)
        kept = (*PLAIN_VALUES, Expectation)
        state = {name: value for name, value in vars(part).items() if isinstance(value, kept)}
        return object.__new__, (type(part),), state


def send_store(
    folder: Path, store: AuditStore, references: list[ModelSpec], target: Model, needs_torch: bool
) -> dict[str, Any]:
    """Write the records, the split and the training functions, and return what a job spec adds."""
    split = references[0].split
    entries: list[tuple[Shelf, str]] = [("splits", split)]
    entries += [("data", key) for key in store.facts("splits", split)["data"]]
    entries += [("models", spec.function) for spec in references if spec.function]
    copy = AuditStore(store.root, kept=store.kept)
    for shelf, key in entries:
        copy.hold(shelf, key, store.held(shelf, key), store.facts(shelf, key))
    with (folder / STORE).open("wb") as file:
        pickler = _WithoutTarget(file)
        pickler.target = target
        try:
            pickler.dump(copy)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # users' objects may raise anything
            raise AuditError(
                f"The recipe cannot be saved for cluster jobs ({type(error).__name__}: {error}). "
                "Put a training function into a module and give --train MODULE:FUNCTION, or leave "
                "out --workflow-profile."
            ) from error
    return {
        "handover": folder,
        "working_dir": Path.cwd(),
        "import_path": [Path(each).absolute() for each in sys.path],
        "imports": ["torch"] if needs_torch else [],
    }


def receive_store(job_spec: dict[str, Any]) -> Store:
    """In a job: take on the audit's working directory and import path, and return its store."""
    path = Path(job_spec["handover"], STORE)
    threading.Thread(target=_exit_when_deleted, args=[path], daemon=True).start()
    os.chdir(job_spec["working_dir"])
    sys.path[:0] = job_spec["import_path"]
    with path.open("rb") as file:
        try:
            for name in job_spec["imports"]:  # a library is seeded only if it is loaded
                import_module(name)
            return pickle.load(file)
        except MemoryError:
            raise
        except Exception as error:  # importing users' code may raise anything
            raise AuditError(
                f"The job cannot load the recipe ({type(error).__name__}: {error}). Its modules "
                "must be importable on the cluster's nodes."
            ) from error


def _exit_when_deleted(path: Path) -> None:
    """End the job with its audit, even if the cancellation does not reach it."""
    while path.exists():
        time.sleep(SECONDS_BETWEEN_CHECKS)
    os._exit(1)


def send_models(folder: Path, store: Store, keys: Collection[str]) -> None:
    """In a job: write the references that the audit itself goes on to use, such as teachers."""
    for key in keys:
        model = store.held("models", key).model
        if hasattr(model.native, "cpu"):  # the login node may have no GPU
            model.native.cpu()
        try:
            content = cloudpickle.dumps(model)
        except Exception:  # users' objects may raise anything
            log.warning("A reference cannot be saved", exc_info=True)
            continue
        with atomic(folder / f"{key}.pickle") as path:
            path.write_bytes(content)


def receive_models(folder: Path, store: Store, keys: Collection[str]) -> None:
    """Hold the references that the jobs sent back."""
    for key in keys:
        if not (path := folder / f"{key}.pickle").exists():
            log.warning("A reference that an attack needs cannot be saved, so it trains here too.")
            continue
        facts = store.facts("models", key)
        fitted = Fitted(pickle.loads(path.read_bytes()), load_examples(store, facts["data"]))
        store.hold("models", key, fitted, facts)
