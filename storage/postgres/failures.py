"""Recording each failure of the database, and each bad row, whatever the caller then does."""

import time
from contextvars import ContextVar

import structlog

from storage.errors import Unavailable

log = structlog.get_logger()

_QUIET_SECONDS = 10
_MOST_BAD_ROWS = 1000

# Each is a user and an id. A daemon sets this for all its tasks, and stores what gathers in it.
unstored_bad_rows: ContextVar[set[tuple[str, str]]] = ContextVar("unstored_bad_rows")


def note_bad_row(user_id: str, id: object) -> None:
    """Have the alert `bad_rows` name a row that a loop has passed over."""
    if len(noted := unstored_bad_rows.get(set())) < _MOST_BAD_ROWS:
        noted.add((user_id, str(id)))


class FailureLog:
    """Counts every failure. One that keeps recurring is logged only every few seconds."""

    def __init__(self) -> None:
        self.count = 0
        self._logged_at: dict[str, float] = {}

    def unavailable(self, error: Exception | str) -> Unavailable:
        """Record a failure, and return the error to raise for it."""
        self.record(cause := str(error) or "the database did not answer in time")
        return Unavailable(cause)

    def record(self, cause: str) -> None:
        now = time.monotonic()
        self.count += 1
        self._logged_at = {c: at for c, at in self._logged_at.items() if now - at < _QUIET_SECONDS}
        if cause not in self._logged_at:
            self._logged_at[cause] = now
            log.warning("the database failed", cause=cause.partition("\n")[0])
