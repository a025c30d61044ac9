"""What the record of files tells the restore guard, and the recovery of what the database lost."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import count, islice

import structlog

from actors.pipeline import adoption
from actors.pipeline.banks import transfers
from actors.pipeline.strays import match_attempts
from actors.processors.nacha import entries, file_states
from actors.processors.nacha.archive import Archive, are_the_same
from actors.processors.nacha.bank import NachaBank
from actors.processors.nacha.context import NachaContext, transfers_of
from actors.runtime.bad_rows import passing_over
from storage.errors import Duplicate
from storage.tables.installation import restore_holds
from storage.tables.installation.restore_holds import Evidence, StrayOutcome
from storage.tables.rails import ach_entries, ach_files
from storage.tables.rails.ach_entries import StoredEntry
from storage.tables.rails.ach_files import AchFile, FileState
from storage.tables.rails.rail_days import LogLine

log = structlog.get_logger()

_PAGE = 64
_STRAYS = 1000
_ORDER = list(FileState)


class FileRecovery:
    """Finds where the record of files is ahead of the database, and catches the database up."""

    def __init__(self, nacha: NachaContext) -> None:
        self._nacha = nacha

    async def catch_up(self) -> bool:
        """Return whether the database was behind the record. If so, the restore hold is placed."""
        nacha, behind = self._nacha, False
        async with nacha.database.connection() as conn:
            newest, live = await ach_files.newest(conn, 1), await ach_files.live(conn)
        await nacha.record.claim(nacha.installation, is_new=not newest)
        for file in live:
            behind |= await self._catch_up_with(file)
        for number in count(newest[0].number + 1 if newest else 1):
            if (sealed := await nacha.record.archive(number)) is None:
                break
            behind |= await self._recover(number, sealed)
        return behind

    async def adopt_retries(self) -> None:
        """Adopt the retries that had to wait for their first attempts' returns or rejections."""
        nacha, adopted = self._nacha, True
        while adopted:
            async with nacha.database.connection() as conn:
                strays = await restore_holds.unmatched(conn, _STRAYS)
                found = await ach_entries.several(conn, [stray.provider_ref for stray in strays])
            adopted = False
            for entry in sorted(found.values(), key=lambda entry: entry.attempt or 0):
                with passing_over("adoption", entry.user_id or "", entry.payment_id):
                    async with nacha.database.transaction(adoption.ACTOR) as tx:
                        (transfer,) = await transfers_of(tx, [entry])
                        outcome = await transfers.adopt(nacha.deps, tx, NachaBank.name, transfer)
                    adopted |= outcome is StrayOutcome.ADOPTED and len(strays) == _STRAYS

    async def _catch_up_with(self, file: AchFile) -> bool:
        """Bring one file up to the state that the record has, and return whether it was behind.

        The record is read first. All that it then held had been committed here before.
        """
        nacha = self._nacha
        if file.state is FileState.READY and (sealed := await nacha.record.archive(file.number)):
            async with nacha.database.connection() as conn:
                ours = await ach_files.archive(conn, file.number)
            if not are_the_same(nacha.vault, file.number, ours, sealed):
                return await self._recover(file.number, sealed)
        marked = await self._as_marked(file)
        if marked == file:
            return False
        async with nacha.database.transaction(adoption.ACTOR) as tx:
            found = await ach_files.lock(tx, file.number)
            if found is None or not _is_ahead(marked, found):
                return False
            await restore_holds.place(tx, Evidence.FILE_RECORD)
            line = LogLine(tx.now, adoption.ACTOR, f"found it {marked.state} in the record")
            await ach_files.save(tx, replace(marked, log=(*found.log, line)))
        log.critical("releases are held: the record of files is ahead", file=file.name)
        return True

    async def _as_marked(self, file: AchFile) -> AchFile:
        """Return the file in the furthest round and state that the record has for it."""
        timetable = self._nacha.reference_cache.loaded.timetable
        for round in count(file.round):
            was = file
            for state in file_states.MARKED:
                if (text := await self._nacha.record.mark(file.number, round, state)) is None:
                    continue
                if state is FileState.PUBLISHING:
                    marked = replace(file, state=state, round=round, staged_name=text)
                else:
                    marked = file_states.moved(file, state, timetable, datetime.fromisoformat(text))
                if _is_ahead(marked := replace(marked, round=round), file):
                    file = marked
            if round > was.round and file == was:
                break
        return file

    async def _recover(self, number: int, sealed: bytes) -> bool:
        """Rebuild a file that the database lacks, and adopt its payments.

        Its row is written last, so that a recovery that is cut short starts again.
        """
        nacha, archive = self._nacha, Archive(self._nacha.vault, number, sealed)
        async with nacha.database.transaction(adoption.ACTOR, long=True) as tx:
            ours = await ach_files.archive(tx, number)
            if are_the_same(nacha.vault, number, ours, sealed):
                return False  # it has just been made
            await restore_holds.place(tx, Evidence.FILE_RECORD)
            if ours:  # a clone's went out in its place
                await ach_files.drop(tx, number)
        log.critical("releases are held: a file was made that is not here", file=archive.file.name)
        filed = (entries.recovered(*each, archive.file, nacha.vault) for each in archive.entries())
        while page := list(islice(filed, _PAGE)):
            await self._adopt(page, archive.file)
        file = await self._as_marked(archive.file)
        with suppress(Duplicate):  # another process has recovered it too
            async with nacha.database.transaction(adoption.ACTOR, long=True) as tx:
                line = LogLine(tx.now, adoption.ACTOR, "recovered it from the record")
                await ach_files.add(tx, replace(file, log=(*file.log, line)), sealed)
        return True

    async def _adopt(self, page: list[StoredEntry], file: AchFile) -> None:
        nacha = self._nacha
        async with nacha.database.transaction(adoption.ACTOR) as tx:
            # What was claimed here under the same refs need not be what went in the file.
            await ach_entries.withdraw_refs(tx, [entry.ref for entry in page])
            await ach_entries.add(tx, page)
            ours = sorted((e for e in page if e.payment_id), key=lambda entry: entry.user_id or "")
            listed = [transfers.as_listed(entries.as_stray(e, file, tx.now)) for e in ours]
            matches = await match_attempts(tx, listed)
            for each in listed:
                if not (matches[each.ref].recorded or matches[each.ref].awaited):
                    await transfers.adopt(nacha.deps, tx, NachaBank.name, each.original)


def _is_ahead(marked: AchFile, here: AchFile) -> bool:
    restaged = here.state is FileState.PUBLISHING and marked.staged_name != here.staged_name
    rank = [(file.round, _ORDER.index(file.state)) for file in (marked, here)]
    return rank[0] > rank[1] or (rank[0] == rank[1] and restaged)
