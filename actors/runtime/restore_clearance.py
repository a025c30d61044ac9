"""Whether this process has checked, recently enough, that its database is not a restored backup.

A restore shows itself to a running process as a new lease, a new connection or a database error.
After any of those, the process may send nothing until the restore guard has compared the database
with the providers again. The guard does the comparing, and everything else asks here.
"""

import trio

from actors.runtime.wakeup import Wakeup
from gateway.errors import OutcomeUnknown
from storage.postgres.database import Database
from storage.tables.installation import restore_holds
from storage.tables.installation.restore_holds import Evidence

_WAIT_SECONDS = 3

Exposure = tuple[int, int]


class RestoreClearance:
    """One process's permission to send, which the restore guard grants and any doubt takes away."""

    def __init__(self, database: Database, whole: "RestoreClearance | None" = None) -> None:
        self.wanted = Wakeup()  # by which the guard is asked to compare
        self.failing_on: str | None = None  # the rail whose provider the guard cannot reach
        self._database = database
        self._whole = whole or self
        self._parts = [self]
        self._doubts = 0
        self._cleared: Exposure | None = None

    def apart(self) -> "RestoreClearance":
        """Return one provider's permission. Any doubt takes it away, but it is granted alone."""
        self._parts.append(part := RestoreClearance(self._database, self))
        return part

    def has_cleared(self) -> bool:
        """Whether the guard's comparison is current. The database enforces any restore hold."""
        return self._cleared == self.exposure()

    def ask_to_clear(self) -> None:
        """Wake the restore guard, unless its comparison is current."""
        for part in self._parts:
            if not part.has_cleared():
                part.wanted.wake()

    async def until_cleared(self) -> None:
        """Wait a few seconds for a current comparison, and raise `OutcomeUnknown` without one."""
        with trio.move_on_after(_WAIT_SECONDS):
            while not self.has_cleared():
                self.ask_to_clear()
                await trio.sleep(_WAIT_SECONDS / 200)
        if not self.has_cleared():
            raise OutcomeUnknown(
                "the restore guard has not been able to compare with the providers"
            )

    def doubt(self) -> None:
        """Take the permission away until the guard has compared again."""
        self._whole._doubts += 1

    async def place_hold(self, evidence: Evidence) -> None:
        """Hold all releases, and have the guard adopt at once what the providers have."""
        async with self._database.connection() as conn:
            await restore_holds.place(conn, evidence)
        self.doubt()
        self._whole.ask_to_clear()

    def exposure(self) -> Exposure:
        """Return a value that changes whenever the database may have been swapped for another."""
        return self._database.disruptions, self._whole._doubts

    def grant(self, exposure: Exposure) -> None:
        """Record a comparison that began when `exposure()` had this value."""
        self._cleared, self.failing_on = exposure, None
