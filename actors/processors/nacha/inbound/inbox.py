"""Reading the bank's files: acknowledgements, returns and notifications of change.

Duly leaves them where they are, and keeps a sealed copy in the record. Each part of one is applied
by itself and can be applied again, so a file that is read twice, or in part, changes nothing more.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime

import structlog
import trio

from actors.pipeline.banks.updates import TransferUpdates
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.inbound.acknowledgements import Acknowledgements
from actors.processors.nacha.inbound.returns_and_nocs import ReplyHandler
from gateway.errors import OutcomeUnknown
from gateway.nacha.exchange import ListedFile
from gateway.nacha.reading import Reader
from storage.errors import Unavailable
from storage.tables.operations.breaks import Break, BreakKind, add_breaks
from storage.tables.rails import ach_files
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

log = structlog.get_logger()

MAX_FILE_BYTES = 128 * 1024**2
_ENDS_WHOLE = re.compile(rb"(9{94}|9[0-9]{54} *)[\r\n\x1a]*\Z")
_UNFINISHED = (".part", ".tmp", ".filepart")


class Inbox:
    """Reads the bank's incoming folder, and applies each file in it."""

    def __init__(self, nacha: NachaContext, updates: TransferUpdates) -> None:
        self._nacha = nacha
        self._replies = ReplyHandler(nacha, updates)
        self._acknowledgements = Acknowledgements(nacha)
        self._last_listing: set[ListedFile] = set()

    async def collect(self, now: datetime) -> None:
        """Fetch, record and apply each new file that the bank has finished writing."""
        nacha = self._nacha
        async with nacha.exchange.open() as folders:
            listed = [file for file in await folders.incoming() if _is_finished(file.name)]
            async with nacha.database.connection() as conn:
                unseen = await ach_files.unseen(
                    conn, [(f.name, f.size, f.modified) for f in listed]
                )
            unchanged, self._last_listing = self._last_listing, set(listed)
            for file in (file for file in listed if file.name in unseen):
                try:
                    content = await folders.fetch(file.name, MAX_FILE_BYTES) if file.size else b""
                except OutcomeUnknown as error:
                    if file in await folders.incoming() and file in unchanged:
                        detail, today = f"{file.name}: {error}", local_date(now, RAIL_ZONE)
                        await self._add_breaks(
                            [Break(BreakKind.BAD_FILE, Rail.ACH, today, file.name, detail)]
                        )
                    continue
                # One that does not end in a control record may still be on its way.
                if file in unchanged or _ENDS_WHOLE.search(content[-200:]):
                    await self._take(file, content, now)

    async def read_again(self, now: datetime) -> None:
        """Apply the recorded files that this database has not applied, as after a restore."""
        nacha, kept = self._nacha, await self._nacha.record.received()
        async with nacha.database.connection() as conn:
            unapplied = await ach_files.unapplied(conn, list(kept))
        for digest in (digest for digest in kept if digest in unapplied):
            sealed = await nacha.record.received_copy(kept[digest])
            async with self._or_a_break(digest, kept[digest], now):
                name, _, content = nacha.vault.open(sealed, f"received/{digest}").partition(b"\0")
                await self._apply(digest, name.decode(), content, now)

    async def _take(self, file: ListedFile, content: bytes, now: datetime) -> None:
        nacha, digest = self._nacha, self._nacha.vault.blind(content).hex()[:32]
        async with nacha.database.connection() as conn:
            is_new = await ach_files.unapplied(conn, [digest])
        if is_new and content:
            sealed = nacha.vault.seal(f"{file.name}\0".encode() + content, f"received/{digest}")
            await nacha.record.keep_received(now, digest, sealed)
        async with self._or_a_break(digest, file.name, now):
            if is_new and content:
                await self._apply(digest, file.name, content, now)
            async with nacha.database.connection() as conn:
                await ach_files.mark_seen(conn, file.name, file.size, file.modified)

    async def _apply(self, digest: str, name: str, content: bytes, now: datetime) -> None:
        reader = Reader.of_bytes(content)
        today, others = local_date(now, RAIL_ZONE), 0
        for placed in reader:
            await trio.lowlevel.checkpoint()
            if reply := placed.entry.reply:
                await self._add_breaks(await self._replies.apply(name, placed, reply, today))
            else:
                others += 1
        if len(content) >= MAX_FILE_BYTES:
            faults = ["It is over 128 MiB, and only that much was read."]
        elif _may_be_an_acknowledgement(reader, others):
            faults = await self._acknowledgements.apply(name, content, reader, today)
        else:
            faults = _faults(reader, others)
        if faults:
            del faults[2:-1]  # the last may say that the rest of the file was not read
            detail = f"{name}: {' '.join(faults)}"
            await self._add_breaks([Break(BreakKind.BAD_FILE, Rail.ACH, today, digest, detail)])
        async with self._nacha.database.connection() as conn:
            await ach_files.mark_applied(conn, digest, name)
        log.info("a file was read", file=name, entries=reader.totals.entries)

    @asynccontextmanager
    async def _or_a_break(self, digest: str, name: str, now: datetime) -> AsyncIterator[None]:
        """Go on to the next file if this one cannot be applied. It is tried again later."""
        try:
            yield
        except (OutcomeUnknown, Unavailable):
            raise
        except Exception as error:
            log.exception("a file could not be applied", file=name)
            detail = f"{name} could not be applied in full: {type(error).__name__}."
            today = local_date(now, RAIL_ZONE)
            await self._add_breaks([Break(BreakKind.BAD_FILE, Rail.ACH, today, digest, detail)])

    async def _add_breaks(self, breaks: list[Break]) -> None:
        if breaks:
            async with self._nacha.database.connection() as conn:
                await add_breaks(conn, breaks)


def _is_finished(name: str) -> bool:
    return name.isprintable() and not (name.startswith(".") or name.endswith(_UNFINISHED))


def _may_be_an_acknowledgement(reader: Reader, others: int) -> bool:
    """Whether a file has a file control, and certainly no returns or NOCs.

    An entry that could not be read may be a return, or the one that the bank has rejected.
    """
    has_no_replies = others == reader.totals.entries and not reader.unread_entries
    return has_no_replies and reader.stated is not None and reader.stated.records > 0


def _faults(reader: Reader, others: int) -> list[str]:
    faults = [str(flaw) for flaw in reader.flaws if not flaw.only_missing]
    if others:
        faults.insert(
            0, f"{others} of its entries are neither returns nor notifications of change."
        )
    elif not (reader.totals.entries or reader.stated or faults):
        faults.append("It has no entries and no file control, so it may be cut short.")
    return faults
