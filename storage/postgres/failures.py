"""Logging and counting each failure of the database, whatever its caller then does about it."""

import time

import structlog

from storage.errors import Unavailable

log = structlog.get_logger()

_QUIET_SECONDS = 10


class FailureLog:
    """Counts every failure. One that keeps recurring is logged only every few seconds."""

    def __init__(self) -> None:
        self.count = 0
        self._logged_at: dict[str, float] = {}

    def unavailable(self, error: Exception | str) -> Unavailable:
        """Record a failure, and return the error to raise for it."""
        cause, now = str(error) or "the database did not answer in time", time.monotonic()
        self.count += 1
        self._logged_at = {c: at for c, at in self._logged_at.items() if now - at < _QUIET_SECONDS}
        if cause not in self._logged_at:
            self._logged_at[cause] = now
            log.warning("the database failed", cause=cause.partition("\n")[0])
        return Unavailable(cause)
