"""Progress lines for long jobs, plain enough for a log file."""

import logging
import time
from datetime import timedelta

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15.0


class Progress:
    def __init__(self, task: str, total: int, every: float = SECONDS_BETWEEN_LINES) -> None:
        self._task, self._total, self._done, self._every = task, total, 0, every
        self._started = self._last_line = time.monotonic()

    def skip(self, steps: int) -> None:
        """Leave out work that an earlier run did."""
        self._total -= steps

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        now = time.monotonic()
        if now - self._last_line < self._every or self._done >= self._total:
            return
        self._last_line = now
        share = self._done / self._total
        left = timedelta(seconds=round((now - self._started) * (1 - share) / share))
        log.info("%s: %.0f%%, about %s left", self._task, 100 * share, left)
