"""Making a window's entries into a file, between its soft cutoff and its hard one."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from string import ascii_uppercase, digits
from zoneinfo import ZoneInfo

import anyio
import structlog

from actors.bank import progress
from actors.nacha import entries
from actors.nacha.archive import ArchiveWriter
from actors.nacha.provider import Office, transfers_of
from actors.rules.release import LATEST
from gateway.bank import EntryClass
from gateway.nacha.records import LARGEST_AMOUNT_CENTS, BatchHeader, FileHeader
from gateway.nacha.writing import Offset, Writer
from storage import ach_entries, ach_files, exceptions, rail_days
from storage.ach_entries import StoredEntry, Window
from storage.ach_files import AchFile, FileTotals
from storage.database import Session, Transaction, Unavailable
from storage.exceptions import Break, BreakKind
from storage.rail_days import LogLine
from storage.vault import Unreadable
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Slot, Timetable

log = structlog.get_logger()

_MODIFIERS = ascii_uppercase + digits
_PAGE = 500
_LINKED_AT_ONCE = 5000
_IDLE_SECONDS = 30
# Once half of the buffer is gone, a window that is still filling gets a file this often.
_BETWEEN_FILES = timedelta(minutes=3)


async def file_what_is_due(office: Office) -> bool:
    """Make one file, or roll one window's entries on. False if neither was due."""
    async with office.database.snapshot() as tx:
        timetable = (await office.almanacs.of(tx)).timetable
        slots = {w: await _slot(tx, timetable, w) for w in await ach_entries.windows(tx)}
        last = next(iter(await ach_files.newest(tx, 1)), None)
    for window, (slot, stopped) in slots.items():
        if stopped or tx.now >= slot.hard_cutoff:
            await _roll(office, timetable, window, slot, tx.now)
            return True
        if tx.now >= slot.soft_cutoff and await _is_ripe(office, slot, last, tx.now):
            await _make(office, timetable, slot, last, tx.now)
            return True
    return False


async def times(session: Session, timetable: Timetable) -> list[datetime]:
    """At which the waiting entries may be filed."""
    slots = [(await _slot(session, timetable, w))[0] for w in await ach_entries.windows(session)]
    return [at for slot in slots for at in (slot.soft_cutoff, _pressed_at(slot))]


def _pressed_at(slot: Slot) -> datetime:
    return slot.soft_cutoff + (slot.hard_cutoff - slot.soft_cutoff) / 2


async def _slot(session: Session, timetable: Timetable, window: Window) -> tuple[Slot, bool]:
    """As its session has it, or the timetable if there is none yet; and whether it is stopped."""
    for stored in await rail_days.sessions(session, Rail.ACH, window.date, window.date):
        if stored.name == window.name:
            return stored, stored.stopped
    slots = timetable.slots(Rail.ACH, window.date)
    named = next((slot for slot in slots if slot.name == window.name), None)
    return named or slots[-1], named is None or not timetable.calendar(Rail.ACH).is_open(
        window.date
    )


async def _is_ripe(office: Office, slot: Slot, last: AchFile | None, now: datetime) -> bool:
    if now >= _pressed_at(slot) and not (last and now - last.created_at < _BETWEEN_FILES):
        return True
    async with office.database.session() as session:
        return await ach_entries.is_drained(session, Window(slot.business_date, slot.name))


async def _roll(
    office: Office, timetable: Timetable, window: Window, slot: Slot, now: datetime
) -> None:
    """Entries that missed their file go in the next window's. Those that are too late fail."""
    abandoned = now - slot.hard_cutoff > LATEST
    while abandoned:
        async with office.database.transaction("bank") as tx:
            page = await ach_entries.abandon(tx, window, slot.hard_cutoff, _PAGE)
            await progress.advance(tx, timetable, await transfers_of(tx, page))
        abandoned = bool(page)
    async with office.database.session() as session:
        new, moved = await _next_window(session, timetable, slot, now), _LINKED_AT_ONCE
    while moved:
        async with office.database.session() as session:
            moved = await ach_entries.move(session, window, new, _LINKED_AT_ONCE)
    log.warning("entries missed their window", window=f"{window.date} {window.name}")


async def _next_window(session: Session, timetable: Timetable, slot: Slot, now: datetime) -> Window:
    """A session keeps the hours that it opened with, whatever the timetable says since."""
    while True:
        slot = timetable.next_slot(Rail.ACH, max(now, slot.hard_cutoff), slot.same_day)
        window = Window(slot.business_date, slot.name)
        actual, stopped = await _slot(session, timetable, window)
        if now < actual.hard_cutoff and not stopped:
            return window


async def _make(
    office: Office, timetable: Timetable, slot: Slot, last: AchFile | None, now: datetime
) -> None:
    """It is written outside any transaction. Of two that get the same number, one commits."""
    us, window = office.us, Window(slot.business_date, slot.name)
    local, settles_at = now.astimezone(ZoneInfo(RAIL_ZONE)), timetable.ach_settles_at(slot)
    modifier, effective_date = _next_modifier(last, local), local_date(settles_at, RAIL_ZONE)
    stamp, effective = (f"{local:%y%m%d}", f"{local:%H%M}", modifier), f"{effective_date:%y%m%d}"
    header = FileHeader(us.bank_routing_number, us.origin_id, *stamp, us.bank_name, us.company_name)
    writer, archive = Writer(header, last.last_trace if last else 0, us.line_end), ArchiveWriter()
    traces = await _write_entries(office, window, effective, writer, archive)

    offset = None
    if us.offset_account:
        batch = BatchHeader(us.company_name, us.company_id, EntryClass.CCD, "OFFSET", effective)
        limit_cents = timetable.limit_cents(Rail.ACH, slot.same_day, effective_date)
        offset = Offset(us.offset_account, batch, min(limit_cents, LARGEST_AMOUNT_CENTS))
    content = writer.finish(offset)
    file = AchFile(
        number=last.number + 1 if last else 1,
        name=f"{us.file_prefix}-{local:%Y%m%d}-{modifier}.ach",
        created_at=now,
        created_on=local.date(),
        modifier=modifier,
        window_date=window.date,
        window_name=window.name,
        hard_cutoff=slot.hard_cutoff,
        last_trace=writer.last_trace,
        totals=FileTotals(**asdict(writer.totals)),
        business_date=window.date,
        settles_at=settles_at,
        changed_at=now,
        log=(LogLine(now, "duly", "made"),),
    )
    sealed = await anyio.to_thread.run_sync(archive.seal, office.vault, file, content)
    if traces:
        async with office.database.transaction("bank", long=True) as tx:
            await tx.end_if_idle(_IDLE_SECONDS)
            await _commit(tx, file, sealed, traces)
        log.info("a file is ready", file=file.name, entries=file.totals.entries)


async def _write_entries(
    office: Office, window: Window, effective: str, writer: Writer, archive: ArchiveWriter
) -> list[tuple[str, str]]:
    """Each one's ref and trace number. What does not fit is left for the next file."""
    traces: list[tuple[str, str]] = []
    after = None
    while True:
        async with office.database.session() as session:
            page = await ach_entries.unfiled(session, window, after, _PAGE)
        batches = {e.batch: replace(entries.batch_of(e), effective_date=effective) for e in page}
        for after in page:
            try:
                record = entries.open_record(office.vault, after)
            except Unreadable:
                await _set_aside(office, after)
                continue
            if not writer.has_room_for(record):
                return traces
            traces.append((after.ref, writer.add(batches[after.batch], record)))
            archive.add(after)
        if len(page) < _PAGE:
            return traces


async def _set_aside(office: Office, entry: StoredEntry) -> None:
    """Its payment fails, and the rest of the file goes."""
    detail = f"{entry.ref} cannot be decrypted, and so was left out of its file."
    about = (entry.ref, detail, entry.amount_cents, entry.user_id, entry.payment_id)
    async with office.database.transaction("bank") as tx:
        transfers = await transfers_of(tx, await ach_entries.set_aside(tx, entry.ref))
        await progress.advance(tx, (await office.almanacs.of(tx)).timetable, transfers)
        await exceptions.add_breaks(
            tx, [Break(BreakKind.BAD_ENTRY, Rail.ACH, entry.window_date, *about)]
        )


async def _commit(
    tx: Transaction, file: AchFile, sealed: bytes, traces: list[tuple[str, str]]
) -> None:
    await ach_files.add(tx, file, sealed)
    window = Window(file.window_date, file.window_name)
    for start in range(0, len(traces), _LINKED_AT_ONCE):
        if not await ach_entries.file(
            tx, file.number, window, traces[start : start + _LINKED_AT_ONCE]
        ):
            raise Unavailable("another process has taken some of this file's entries")


def _next_modifier(last: AchFile | None, local: datetime) -> str:
    if last is None or last.created_on < local.date():
        return _MODIFIERS[0]
    if last.modifier == _MODIFIERS[-1]:
        raise RuntimeError(f"a day can have no more than {len(_MODIFIERS)} files")
    return _MODIFIERS[_MODIFIERS.index(last.modifier) + 1]
