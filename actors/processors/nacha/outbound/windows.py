"""When a window's payments are released for its file, and what becomes of entries that miss it.

A window's payments wait in the warehouse until its soft cutoff, so that they can be stopped or
amended for as long as possible. A backlog that could not be filed in time from then starts earlier.
"""

from datetime import datetime, timedelta

import structlog

from actors.processors.nacha.context import NachaContext
from storage.model.operator.rails import RailSession
from storage.postgres.database import Connection
from storage.tables.rails import ach_entries, rail_days
from storage.tables.rails.ach_entries import WindowKey
from timers.rails import Rail
from timers.timetable import Timetable, Window

log = structlog.get_logger()

# From the warehouse into a file. It is well under what one small server has been measured to do.
ENTRIES_PER_SECOND = 200
_PAGE = 500


def filing_deadline(window: Window) -> datetime:
    """Return when a window should be in its files: halfway from its soft cutoff to its hard one."""
    return window.soft_cutoff + (window.hard_cutoff - window.soft_cutoff) / 2


def start_for(window: Window, backlog: int) -> datetime:
    """Return when to begin releasing, so that `backlog` payments are filed with time to spare."""
    return min(
        window.soft_cutoff,
        filing_deadline(window) - timedelta(seconds=backlog // ENTRIES_PER_SECOND),
    )


async def set_starts(conn: Connection, now: datetime) -> None:
    """Have each open window begin in time for the payments that it now has."""
    for window in await rail_days.running(conn, Rail.ACH):
        if now >= window.soft_cutoff and window.releases_from:
            continue
        start = start_for(window, await rail_days.count_waiting(conn, window, window.hard_cutoff))
        if start != window.releases_from and not await _is_draining(conn, window, now):
            await rail_days.release_from(conn, window, start)


async def clear_starts(conn: Connection) -> None:
    """Stop the open windows from waiting for a file, now that ACH goes through another provider."""
    for session in await rail_days.running(conn, Rail.ACH):
        if session.releases_from:
            await rail_days.release_from(conn, session, None)


async def times(conn: Connection, timetable: Timetable) -> list[datetime]:
    """Return the instants at which payments may next be released for a file, or a file be made."""
    found = [
        window.releases_from
        for window in await rail_days.running(conn, Rail.ACH)
        if window.releases_from and await rail_days.has_waiting(conn, window)
    ]
    for key in await ach_entries.windows(conn):
        window, _ = await resolve_window(conn, timetable, key)
        found += [window.soft_cutoff, filing_deadline(window)]
    return found


async def is_claiming(conn: Connection, now: datetime) -> bool:
    """Whether some window's payments are being released for its file."""
    running = await rail_days.running(conn, Rail.ACH)
    return any([await _is_draining(conn, window, now) for window in running])


async def resolve_window(
    conn: Connection, timetable: Timetable, key: WindowKey
) -> tuple[Window, bool]:
    """Return a window and whether it is stopped, from its session or else from the timetable."""
    for stored in await rail_days.sessions(conn, Rail.ACH, key.date, key.date):
        if stored.name == key.name:
            return stored, stored.stopped
    days_windows = timetable.windows_on(Rail.ACH, key.date)
    named = next((window for window in days_windows if window.name == key.name), None)
    is_closed = not timetable.calendar(Rail.ACH).is_open(key.date)
    return named or days_windows[-1], named is None or is_closed


async def withdraw_all(nacha: NachaContext) -> None:
    """Return to the warehouse every payment that is in no file yet, for a restore or rail hold."""
    async with nacha.database.connection() as conn:
        waiting = await ach_entries.windows(conn)
    for key in waiting:
        await _withdraw(nacha, key)


async def empty_missed_window(
    nacha: NachaContext, timetable: Timetable, window: Window, now: datetime
) -> None:
    """Empty a window that can have no more files.

    Its payments are decided again, so their claims move them to the next window, or park them.
    """
    key, moved = WindowKey(window.business_date, window.name), _PAGE
    await _withdraw(nacha, key)
    async with nacha.database.connection() as conn:
        new = await _next_window(conn, timetable, window, now)
        while moved:
            moved = await ach_entries.move_prenotes(conn, key, new, _PAGE)
    log.warning("entries missed their window", window=f"{key.date} {key.name}")


async def _is_draining(conn: Connection, window: RailSession, now: datetime) -> bool:
    """Whether it has begun and has more that are due. If so, it goes on until it has none."""
    has_begun = window.releases_from is not None and window.releases_from <= now
    return has_begun and await rail_days.count_waiting(conn, window, now) > 0


async def _withdraw(nacha: NachaContext, key: WindowKey) -> None:
    withdrawn = _PAGE
    while withdrawn:
        async with nacha.database.transaction("bank") as tx:
            withdrawn = await ach_entries.withdraw_window(tx, key, _PAGE)


async def _next_window(
    conn: Connection, timetable: Timetable, window: Window, now: datetime
) -> WindowKey:
    """Find the next window that can still have a file.

    A session keeps the hours that it opened with, whatever the timetable says since.
    """
    while True:
        window = timetable.next_window(Rail.ACH, max(now, window.hard_cutoff), window.same_day)
        key = WindowKey(window.business_date, window.name)
        actual, stopped = await resolve_window(conn, timetable, key)
        if now < actual.hard_cutoff and not stopped:
            return key
