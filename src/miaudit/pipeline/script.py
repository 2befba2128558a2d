"""What every rule's script does around its stage: arguments, log, errors and receipt."""

import argparse
import gc
import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from miaudit.errors import explain
from miaudit.specs import ReportSpec, Spec
from miaudit.store.entries import MANIFEST, Store
from miaudit.store.files import checksum, write_text

log = logging.getLogger("miaudit")

ERROR = "Stopped: "

AnySpec = TypeVar("AnySpec", bound=Spec)


@dataclass(frozen=True)
class Call:
    store: Store
    data_dir: Path
    device: str
    outputs: list[Path]
    job_spec: dict[str, Any]


def allow_local_imports() -> None:
    """A user's network may be a module in the working directory."""
    sys.path.append(str(Path.cwd()))


@contextmanager
def stage_job(kind: type[AnySpec]) -> Iterator[tuple[Call, list[AnySpec]]]:
    """For a stage that fills the store. The receipt is written if the block succeeds."""
    with _logged_call() as call:
        specs = [kind.model_validate(each) for each in call.job_spec["specs"]]
        yield call, specs
        # With these checksums a receipt changes, and reruns later jobs, if an entry is made anew.
        entries = {
            f"{shelf}/{spec.key}": checksum(call.store.folder(shelf, spec.key) / MANIFEST)
            for spec in specs
            for shelf in kind.shelves
        }
        write_text(call.outputs[0], json.dumps(entries, indent=1))


@contextmanager
def report_job() -> Iterator[tuple[Call, ReportSpec]]:
    with _logged_call() as call:
        yield call, ReportSpec.model_validate(call.job_spec["spec"])


def errors_since(started: float, folder: Path) -> list[str]:
    """The messages that failed jobs left in the folder of logs, each once."""
    logs = (path for path in folder.rglob("*.log") if path.stat().st_mtime >= started)
    endings = {path.read_text("utf-8").rpartition(f" {ERROR}"): path for path in logs}
    messages = {message.strip(): path for (_, found, message), path in endings.items() if found}
    return [f"{ERROR}{message}\n(log: {path})" for message, path in messages.items()]


@contextmanager
def _logged_call() -> Iterator[Call]:
    parser = argparse.ArgumentParser()
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("outputs", type=Path, nargs="+")
    given = parser.parse_args()
    gc.set_threshold(100_000)  # importing torch would set off hundreds of collections
    _log_to(given.log)
    allow_local_imports()
    started = time.perf_counter()
    log.debug("Started")
    try:
        job_spec = json.load(sys.stdin.buffer)
        store, data_dir = Store(Path(job_spec["store_dir"])), Path(job_spec["data_dir"])
        yield Call(store, data_dir, job_spec["device"], given.outputs, job_spec)
    except Exception as error:
        if message := explain(error):
            log.debug("Traceback of the error below", exc_info=True)
            log.error("%s%s", ERROR, message)
        else:
            log.exception("Failed")
        sys.exit(1)
    log.debug("Finished in %.1f s", time.perf_counter() - started)
    gc.freeze()  # spares the exit half a second


def _log_to(path: Path) -> None:
    """Everything goes to the file; progress, warnings and errors to the terminal too."""
    file, terminal = logging.FileHandler(path, "w", "utf-8"), logging.StreamHandler()
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    terminal.setFormatter(logging.Formatter(f"[{path.stem.rsplit('-', 1)[0]}] %(message)s"))
    terminal.setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # on a full disk, the terminal still gets the message
    for logger in (log, logging.getLogger("py.warnings")):
        logger.handlers, logger.propagate = [file, terminal], False
    log.setLevel(logging.DEBUG)
