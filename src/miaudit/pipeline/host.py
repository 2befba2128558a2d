"""What a run takes from its machine: a lock on its folder, and the cores."""

from pathlib import Path

from filelock import FileLock, Timeout

from miaudit.errors import AuditError

LOCK = Path("results/.lock")


def lock_folder() -> FileLock:
    """Lock the working folder until the lock is garbage-collected or the process ends."""
    lock = FileLock(LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise AuditError(
            f"Another run is at work in {Path.cwd()}. Wait for it to end, or use another folder."
        ) from None
    return lock


def cores() -> int:
    """Return the number of cores, within a container's quota and the process's affinity."""
    from joblib import cpu_count

    return cpu_count()
