"""The job that wakes what was held for an originator's limits, and warns of approvals to give."""

from datetime import datetime, timedelta

from actors.commands.originators import approving, waking
from actors.commands.reference_data import ReferenceCache
from actors.rules.originators import approvals
from actors.runtime.bad_rows import passing_over
from storage.model.writes import Writes
from storage.postgres.database import Database
from storage.tables.installation import installation
from storage.tables.installation.jobs import Job
from storage.tables.originators import originators
from storage.tables.payments.writes import flush
from timers.rails import Rail

NAME = "originators"
_EVERY = timedelta(minutes=1)


class OriginatorJob:
    """Looks once a minute. A notice's id is derived, so looking twice says nothing twice."""

    def __init__(self, database: Database, reference_cache: ReferenceCache) -> None:
        self._database = database
        self._reference_cache = reference_cache

    async def run_once(self, _job: Job) -> datetime:
        now, _ = await self.look()
        return now + _EVERY

    async def look(self) -> tuple[datetime, datetime | None]:
        """Do what is due. Return the time, and when there will next be more if nothing settles."""
        async with self._database.connection() as conn:
            status = await installation.status(conn)
            timetable = (await self._reference_cache.at(conn, status.reference_stamp)).timetable
            requests = [each async for each in approving.all_awaited(conn, timetable)]
            held = await originators.users_held(conn)
        now = status.now
        warnings = [
            approvals.warning(r.waiting, r.first, r.approval, r.approve_by, now) for r in requests
        ]
        if notices := list(filter(None, warnings)):
            async with self._database.transaction(NAME) as tx:
                await flush(tx, Writes(notices=notices))
        for user_id in held:
            with passing_over(NAME, user_id, user_id):  # their wait ends by parking them
                async with self._database.transaction(NAME) as tx:
                    await waking.wake_held(tx, timetable, user_id)
        times = [at for each in requests for at in approvals.warning_times(each.approve_by)]
        if held:  # a return period ends at a kick-off
            today = timetable.business_date(Rail.ACH, now)
            days = (today, timetable.next_date(Rail.ACH, today))
            times += [timetable.kickoff_at(Rail.ACH, day) for day in days]
        return now, min((at for at in times if at > now), default=None)
