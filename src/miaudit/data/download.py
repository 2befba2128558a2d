"""Downloads of published files, verified by their checksums."""

import logging
from pathlib import Path

import pooch

from miaudit.data.catalog import Download
from miaudit.errors import AuditError
from miaudit.progress import Progress
from miaudit.store.files import atomic, checksum

log = logging.getLogger(__name__)

RETRIES = 2


def fetch(download: Download, folder: Path) -> Path:
    """Return the path of the published file in `folder`, and download it if it is not there."""
    path = folder / download.name
    if path.exists():
        if not _is_published(path, download):
            raise AuditError(
                f"{path} is not the published file: its checksum should be {download.checksum}. "
                f"Move it away, or replace it with {download.url}"
            )
        return path
    advice = f"Get {download.url} some other way, and put it at {path.absolute()}"
    log.info("Downloading %s", download.url)
    with atomic(path) as scratch:
        # pooch gets no checksum, because some files are published only with that of a git blob.
        source = pooch.Pooch(folder, "", {scratch.name: None}, retry_if_failed=RETRIES)
        source.urls[scratch.name] = download.url
        try:
            source.fetch(scratch.name, progressbar=Progress("Downloading", total=1))
        except OSError as error:
            raise AuditError(f"Cannot download {download.name} ({error}). {advice}") from error
        if not _is_published(scratch, download):
            raise AuditError(f"The download of {download.name} is damaged. {advice}")
        scratch.chmod(folder.stat().st_mode & 0o666)  # pooch lets only the owner read it
    return path


def _is_published(path: Path, download: Download) -> bool:
    algorithm, _, expected = download.checksum.rpartition(":")
    return checksum(path, algorithm or "sha256") == expected
