"""Checked, atomic downloads."""

import logging
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from miaudit.data.catalog import Download
from miaudit.errors import AuditError
from miaudit.progress import Progress
from miaudit.store.files import atomic, checksum

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**20


def fetch(download: Download, folder: Path) -> Path:
    """The published file in `folder`, downloaded if it is not there."""
    path = folder / download.name
    if path.exists():
        if not _is_published(path, download):
            raise AuditError(
                f"{path} is not the published file: its checksum should be {download.checksum}. "
                f"Move it away, or replace it with {download.url}"
            )
        return path
    by_hand = f"Get {download.url} some other way, and put it at {path.absolute()}"
    log.info("Downloading %s", download.url)
    try:
        with atomic(path) as scratch:
            _copy(download.url, scratch)
            if not _is_published(scratch, download):
                raise AuditError(f"The download of {download.name} is damaged. {by_hand}")
    except (OSError, HTTPException) as error:
        raise AuditError(f"Cannot download {download.name} ({error}). {by_hand}") from error
    return path


def _is_published(path: Path, download: Download) -> bool:
    algorithm, _, expected = download.checksum.partition(":")
    return checksum(path, algorithm) == expected


def _copy(url: str, path: Path) -> None:
    with urlopen(url, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        progress = Progress("Downloading", response.length) if response.length else None
        while chunk := response.read(CHUNK_BYTES):
            file.write(chunk)
            if progress:
                progress.advance(len(chunk))
