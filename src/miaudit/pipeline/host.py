"""What a run takes from its machine: a lock on its folder, and the cores."""

from pathlib import Path

from filelock import FileLock, Timeout

from miaudit.errors import AuditError

LOCK = Path("results/.lock")


def lock_folder() -> FileLock:
    """Held while it is referred to. The system lets go of it however the process ends."""
    lock = FileLock(LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise AuditError(
            f"Another run is at work in {Path.cwd()}. Wait for it to end, or use another folder."
        ) from None
    return lock


def cores() -> int:
    """Within a container's quota and the process's affinity."""
    from joblib import cpu_count

    return cpu_count()
