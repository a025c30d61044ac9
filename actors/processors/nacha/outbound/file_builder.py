"""Making a window's entries into a file. This is the moment at which its payments are decided.

One transaction locks the entries, checks each payment again on the facts as they now are, writes
the file, and makes its payments `submitted`. Until an entry is locked here, a cancel or an
amendment withdraws it. If a freeze or a pause arrives while the file is being made, the transaction
rolls back and the file is made again. So a stop either wins or is told that it came too late, and a
file that is not made leaves every payment as it was.
"""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from string import ascii_uppercase, digits
from zoneinfo import ZoneInfo

import anyio
import structlog

from actors.commands.reference_data import ReferenceData
from actors.pipeline.banks.transfers import IF_NOT_PUSHED
from actors.pipeline.revalidation import Revalidated, revalidate
from actors.processors.nacha import entries
from actors.processors.nacha.archive import ArchiveWriter
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.outbound import windows
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from gateway.bank import EntryClass
from gateway.nacha.records import LARGEST_AMOUNT_CENTS, BatchHeader, FileHeader
from gateway.nacha.writing import Offset, Writer
from storage.crypto.vault import Unreadable
from storage.errors import Unavailable
from storage.model.payments import State
from storage.postgres.database import Connection, Transaction
from storage.tables.installation import installation
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.payments import payments
from storage.tables.rails import ach_entries, ach_files, rail_days
from storage.tables.rails.ach_entries import StoredEntry, WindowKey
from storage.tables.rails.ach_files import AchFile, FileTotals
from storage.tables.rails.rail_days import LogLine
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail
from timers.timetable import Window

log = structlog.get_logger()

MOST_IN_A_FILE = 100_000  # which bounds how long its transaction holds its entries
_MODIFIERS = ascii_uppercase + digits
_PAGE = 500
_LINKED_AT_ONCE = 5000
_IDLE_SECONDS = 30
_LONGEST_COMMAND = timedelta(minutes=1)  # from the time that it records to its commit
# Once half of the buffer is gone, a window that is still filling gets a file this often.
_BETWEEN_FILES = timedelta(minutes=3)


async def file_what_is_due(nacha: NachaContext) -> bool:
    """Make one file, or empty one window that has been missed. Return False if neither was due."""
    async with nacha.database.snapshot() as tx:
        timetable = (await nacha.reference_cache.of(tx)).timetable
        unfiled_windows = [
            await windows.resolve_window(tx, timetable, w) for w in await ach_entries.windows(tx)
        ]
        last = next(iter(await ach_files.newest(tx, 1)), None)
    for window, stopped in unfiled_windows:
        if stopped or tx.now >= window.hard_cutoff:
            await windows.empty_missed_window(nacha, timetable, window, tx.now)
            return True
        async with nacha.database.connection() as conn:
            is_due = await _is_file_due(conn, window, last, tx.now)
        if is_due:
            await _make(nacha, window)
            return True
    return False


async def _is_file_due(
    conn: Connection, window: Window, last: AchFile | None, now: datetime
) -> bool:
    if now >= windows.filing_deadline(window) and not (
        last and now - last.created_at < _BETWEEN_FILES
    ):
        return True
    if now >= window.soft_cutoff and not await rail_days.has_waiting(conn, window):
        return True
    key = WindowKey(window.business_date, window.name)
    return await ach_entries.count_unfiled(conn, key, MOST_IN_A_FILE) == MOST_IN_A_FILE


async def _make(nacha: NachaContext, window: Window) -> None:
    async with nacha.database.transaction("bank", long=True) as tx:
        await tx.end_if_idle(_IDLE_SECONDS)
        if not await ach_entries.try_lock_filing(tx):
            raise Unavailable("another process is making a file")
        reference_data = await nacha.reference_cache.of(tx)
        draft = _Draft(
            nacha, reference_data, window, next(iter(await ach_files.newest(tx, 1)), None), tx.now
        )
        await draft.fill(tx)
        if not draft.traces:
            return
        file, sealed = await draft.finish()
        await ach_files.add(tx, file, sealed)
        check_at = file.settles_at + IF_NOT_PUSHED
        for start in range(0, len(draft.traces), _LINKED_AT_ONCE):
            traces = draft.traces[start : start + _LINKED_AT_ONCE]
            await ach_entries.file(tx, file.number, traces, check_at)
        await draft.check_none_was_stopped(tx, file.number)
        await _check_can_still_go(tx, reference_data, window)
    log.info("a file is ready", file=file.name, entries=file.totals.entries)


async def _check_can_still_go(
    tx: Transaction, reference_data: ReferenceData, window: Window
) -> None:
    """Give the file up if its window was held or closed in the while that it took to make."""
    status = await installation.status(tx)
    key = WindowKey(window.business_date, window.name)
    _, stopped = await windows.resolve_window(tx, reference_data.timetable, key)
    if status.reference_stamp != reference_data.stamp:
        raise Unavailable("a calendar or the sanctions list changed while a file was being made")
    if status.files_held or stopped or status.now >= window.hard_cutoff:
        raise Unavailable("the window was held or closed while its file was being made")


class _Draft:
    """One file, while it is being written."""

    def __init__(
        self,
        nacha: NachaContext,
        reference_data: ReferenceData,
        window: Window,
        last: AchFile | None,
        now: datetime,
    ) -> None:
        self.traces: list[tuple[str, str]] = []  # each entry's ref and trace number
        self._nacha, self._reference_data, self._window, self._now = (
            nacha,
            reference_data,
            window,
            now,
        )
        self._number = last.number + 1 if last else 1
        self._local = local = now.astimezone(ZoneInfo(RAIL_ZONE))
        self._modifier = _next_modifier(last, local)
        self._settles_at = reference_data.timetable.ach_settles_at(window)
        self._effective_date = local_date(self._settles_at, RAIL_ZONE)
        us, stamp = nacha.us, (f"{local:%y%m%d}", f"{local:%H%M}", self._modifier)
        header = FileHeader(
            us.bank_routing_number, us.origin_id, *stamp, us.bank_name, us.company_name
        )
        self._writer = Writer(header, last.last_trace if last else 0, us.line_end)
        self._archive = ArchiveWriter()

    async def fill(self, tx: Transaction) -> None:
        """Write the window's entries. What does not fit is left for the next file."""
        key, after = WindowKey(self._window.business_date, self._window.name), None
        effective = f"{self._effective_date:%y%m%d}"
        headers: dict[str, BatchHeader] = {}
        while page := await ach_entries.lock_unfiled(tx, key, after, _PAGE):
            after, outdated = page[-1], await self._outdated(tx, page)
            await ach_entries.withdraw_refs(tx, outdated)
            for entry in (entry for entry in page if entry.ref not in outdated):
                try:
                    record = entries.open_record(self._nacha.vault, entry)
                    if entry.batch not in headers:
                        header = entries.batch_of(entry)
                        headers[entry.batch] = replace(header, effective_date=effective)
                except (Unreadable, ValueError, TypeError):
                    await _leave_out(tx, entry)
                    continue
                if len(self.traces) == MOST_IN_A_FILE or not self._writer.has_room_for(record):
                    return
                self.traces.append((entry.ref, self._writer.add(headers[entry.batch], record)))
                self._archive.add(entry)

    async def finish(self) -> tuple[AchFile, bytes]:
        """Return the file's row and its sealed archive."""
        window, local, writer = self._window, self._local, self._writer
        content = writer.finish(self._offset())
        file = AchFile(
            number=self._number,
            name=f"{self._nacha.us.file_prefix}-{local:%Y%m%d}-{self._modifier}.ach",
            created_at=self._now,
            created_on=local.date(),
            modifier=self._modifier,
            window_date=window.business_date,
            window_name=window.name,
            hard_cutoff=window.hard_cutoff,
            last_trace=writer.last_trace,
            totals=FileTotals(**asdict(writer.totals)),
            business_date=window.business_date,
            settles_at=self._settles_at,
            changed_at=self._now,
            log=(LogLine(self._now, "duly", "made"),),
        )
        seal = self._archive.seal
        return file, await anyio.to_thread.run_sync(seal, self._nacha.vault, file, content)

    async def check_none_was_stopped(self, tx: Transaction, number: int) -> None:
        """Give the file up if a user, method or schedule has since stopped one of its entries."""
        changed = await ach_entries.of_changed_users(tx, number, self._now - _LONGEST_COMMAND)
        for start in range(0, len(changed), _PAGE):
            if await self._outdated(tx, changed[start : start + _PAGE]):
                raise Unavailable("a payment was stopped while its file was being made")

    async def _outdated(self, tx: Transaction, page: list[StoredEntry]) -> set[str]:
        """Return the entries whose claims would now be different, and so must be made again."""
        by_payment = {(e.user_id, e.payment_id): e for e in page if e.user_id and e.payment_id}
        version = self._reference_data.timetable.calendar(Rail.ACH).version
        found: list[Revalidated] = []

        async def check(keys: Keys) -> None:
            stored = (await payments.several(tx, keys)).values()
            claimed = [replace(payment, state=State.RELEASED) for payment in stored]
            vault = self._nacha.vault
            found.extend(await revalidate(tx, self._reference_data, vault, claimed, self._now))

        # The next claim of a damaged one sets it aside.
        damaged = await skipping_bad_rows(check, list(by_payment), "file")
        pairs = ((by_payment[each.payment.user_id, each.payment.id], each) for each in found)
        return {by_payment[key].ref for key in damaged} | {
            entry.ref
            for entry, now in pairs
            if now.blocking_reason
            or now.payment.calendar_version != version
            or (now.method and now.method.token != entry.token)
        }

    def _offset(self) -> Offset | None:
        us, day = self._nacha.us, self._effective_date
        if us.offset_account is None:
            return None
        batch = BatchHeader(
            us.company_name, us.company_id, EntryClass.CCD, "OFFSET", f"{day:%y%m%d}"
        )
        limit_cents = self._reference_data.timetable.limit_cents(
            Rail.ACH, self._window.same_day, day
        )
        return Offset(us.offset_account, batch, min(limit_cents, LARGEST_AMOUNT_CENTS))


async def _leave_out(tx: Transaction, entry: StoredEntry) -> None:
    """Leave out an unreadable entry. A payment is claimed again, and a prenote becomes a break."""
    if await ach_entries.withdraw_refs(tx, [entry.ref]):
        log.error("an entry could not be read, and will be made again", entry=entry.ref)
        return
    await ach_entries.set_aside(tx, entry.ref)
    detail = f"{entry.ref} cannot be decrypted or read, and so was left out of its file."
    found = Break(BreakKind.BAD_ENTRY, Rail.ACH, entry.window_date, entry.ref, detail)
    await breaks.add_breaks(tx, [found])


def _next_modifier(last: AchFile | None, local: datetime) -> str:
    if last is None or last.created_on < local.date():
        return _MODIFIERS[0]
    if last.modifier == _MODIFIERS[-1]:
        raise RuntimeError(f"a day can have no more than {len(_MODIFIERS)} files")
    return _MODIFIERS[_MODIFIERS.index(last.modifier) + 1]
