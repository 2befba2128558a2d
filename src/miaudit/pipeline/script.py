"""What every rule's script does around its stage: arguments, log, errors and receipt."""

import argparse
import gc
import json
import logging
import sys
import time
from collections.abc import Callable, Iterator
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
StoreOpener = Callable[[dict[str, Any]], Store]


@dataclass(frozen=True)
class Call:
    """The arguments of one run of a script."""

    store: Store
    device: str
    outputs: list[Path]
    job_spec: dict[str, Any]


def allow_local_imports() -> None:
    """Make the modules in the working directory importable, such as a user's network."""
    sys.path.append(str(Path.cwd()))


def _study_store(job_spec: dict[str, Any]) -> Store:
    return Store(Path(job_spec["store_dir"]))


@contextmanager
def stage_job(
    kind: type[AnySpec], open_store: StoreOpener = _study_store
) -> Iterator[tuple[Call, list[AnySpec]]]:
    """Yield the call and the specs to store, and write the receipt if the block succeeds."""
    with _logged_call(open_store) as call:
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
    """Yield the call and the spec of a job that writes a table, a figure or the report."""
    with _logged_call(_study_store) as call:
        yield call, ReportSpec.model_validate(call.job_spec["spec"])


def errors_since(started: float, folder: Path) -> list[str]:
    """Return each distinct message that a failed job left in the folder of logs, with its log."""
    log_of = {}
    for path in folder.rglob("*.log"):
        if path.stat().st_mtime >= started:
            _, found, message = path.read_text("utf-8").rpartition(f" {ERROR}")
            if found:
                log_of[message.strip()] = path
    return [f"{ERROR}{message}\n(log: {path})" for message, path in log_of.items()]


@contextmanager
def _logged_call(open_store: StoreOpener) -> Iterator[Call]:
    """Yield the call. If the block raises, log the error and exit with status 1."""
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
        outputs = [path.absolute() for path in given.outputs]  # an audit's job changes directory
        yield Call(open_store(job_spec), job_spec["device"], outputs, job_spec)
    except Exception as error:
        if message := explain(error):
            log.debug("Traceback of the error below", exc_info=True)
            log.error("%s%s", ERROR, message)
        else:
            log.exception("Failed")
        sys.exit(1)
    log.debug("Finished in %.1f s", time.perf_counter() - started)
    gc.freeze()  # skipping the last collection saves half a second


def _log_to(path: Path) -> None:
    """Log everything to the file, and progress, warnings and errors to the terminal too."""
    file = logging.FileHandler(path, "w", "utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    terminal = logging.StreamHandler()
    terminal.setFormatter(logging.Formatter(f"[{path.stem.rsplit('-', 1)[0]}] %(message)s"))
    terminal.setLevel(logging.INFO)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # on a full disk, the terminal still gets the message
    for logger in (log, logging.getLogger("py.warnings")):
        logger.handlers = [file, terminal]
        logger.propagate = False
    log.setLevel(logging.DEBUG)
