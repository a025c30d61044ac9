"""Getting a file to the bank exactly once.

    commit its bytes -> record them -> stage a copy -> commit the copy's name -> rename it -> commit

A staged copy moves nothing. Only the one whose name was committed is ever renamed into the bank's
folder, and a rename uses it up. So any number of processes may repeat any step, and it arrives
once.

While that copy is still staged, the file has certainly not gone. Once it is not, and the file is
not in the bank's folder either, the bank has probably picked it up. But it may have cleared the
staging folder instead, so an operator decides.

Two more things stop the rename: another copy of this host has left its marker at the bank, or an
operator has taken the file to send it by hand. The record names the one sender of each round.
"""

import secrets
from datetime import datetime
from typing import Literal

import structlog

from actors.processors.nacha.archive import Archive, are_the_same
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.file_states import is_in, move
from actors.processors.nacha.outbound import markers
from actors.rules.timing.dating import LATEST
from gateway.errors import OutcomeUnknown
from gateway.nacha.exchange import BankFolders
from storage.errors import Unavailable
from storage.tables.installation import installation, restore_holds
from storage.tables.installation.restore_holds import Evidence
from storage.tables.operations import breaks
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.rails import ach_files
from storage.tables.rails.ach_files import AchFile, FileState
from timers.rails import Rail

log = structlog.get_logger()

_ACTOR = "duly"


class DatabaseBehindRecord(Unavailable):
    """The record knows more of this file than the database does. The restore guard will see it."""


async def keep_archive(nacha: NachaContext, file: AchFile) -> bytes:
    """Put a file's sealed archive in the record of files, and return the archive."""
    async with nacha.database.connection() as conn:
        sealed = await ach_files.archive(conn, file.number)
    kept = await nacha.record.keep_archive(file.number, sealed) if sealed else None
    if sealed is None or not are_the_same(nacha.vault, file.number, kept, sealed):
        raise DatabaseBehindRecord(f"another file has the number of {file.name}")
    return sealed


async def become_sender(
    nacha: NachaContext, file: AchFile, sender: Literal["duly", "operator"]
) -> bool:
    """Name the sender of this round, which no restore undoes. Return False if it is the other."""
    return await nacha.record.keep_mark(file.number, file.round, "sender", sender)


async def send(nacha: NachaContext, file: AchFile, now: datetime) -> None:
    """Upload a file that is ready, or finish an upload that was interrupted."""
    content = Archive(nacha.vault, file.number, await keep_archive(nacha, file)).content()
    async with nacha.exchange.open() as folders:
        if file.state is FileState.READY:
            if _is_too_late(file, now):
                await _mark_in_doubt(nacha, file, "it was never sent, and is over three days late")
                return
            if (staged := await _stage(nacha, folders, file, content)) is None:
                return
            file = staged
        if not await _reserve_number(nacha, folders, file):
            return
        if await _publish(nacha, folders, file, len(content), now):
            await _mark_sent(nacha, file)
        for name in await folders.staged():
            if name.startswith(f"{file.name}.") and name != file.staged_name:
                await folders.unstage(name)


async def withdraw(nacha: NachaContext, file: AchFile) -> None:
    """Remove a rejected file from the bank's folders, lest it be paid beside its replacement."""
    if file.staged_name is None and file.round == 1:
        return
    try:
        async with nacha.exchange.open() as folders:
            if file.staged_name:
                await folders.unstage(file.staged_name)
            await folders.unpublish(file.name)
    except OutcomeUnknown as error:
        detail = f"{file.name} was rejected, but may still be in the bank's folder: {error}."
        found = Break(BreakKind.NOT_WITHDRAWN, Rail.ACH, file.business_date, file.name, detail)
        async with nacha.database.connection() as conn:
            await breaks.add_breaks(conn, [found])


async def _stage(
    nacha: NachaContext, folders: BankFolders, file: AchFile, content: bytes
) -> AchFile | None:
    """Upload a copy to the staging folder and commit its name. Return None if the file moved on."""
    name = f"{file.name}.{secrets.token_hex(6)}.part"
    await folders.stage(name, content)
    ready = is_in(FileState.READY)
    return await move(
        nacha, file, FileState.PUBLISHING, _ACTOR, "staged", may=ready, staged_name=name
    )


async def _reserve_number(nacha: NachaContext, folders: BankFolders, file: AchFile) -> bool:
    """Leave the file's marker at the bank, or return False if the file must wait.

    A copy of this host whose files are held must leave no marker to stop the other.
    """
    assert file.staged_name
    if not await nacha.record.keep_mark(file.number, file.round, file.state, file.staged_name):
        raise DatabaseBehindRecord(f"{file.name} has been staged under another name")
    if await _is_held(nacha):
        return False
    if await markers.reserve_number(nacha, folders, file):
        return True
    async with nacha.database.connection() as conn:
        await restore_holds.place(conn, Evidence.FILE_NUMBER)
    await folders.unstage(file.staged_name)
    await _mark_in_doubt(
        nacha, file, "another copy of this host sends files, and may have sent this one"
    )
    return False


async def _publish(
    nacha: NachaContext, folders: BankFolders, file: AchFile, size: int, now: datetime
) -> bool:
    """Rename the staged copy into the bank's folder. Return whether it is known to have arrived."""
    assert file.staged_name
    staged_size = (await folders.staged()).get(file.staged_name)
    if file.name in await folders.published():
        return True
    if staged_size != size:
        await _mark_in_doubt(
            nacha, file, "its staged copy has gone, and it is not in the bank's folder"
        )
        return False
    if await _is_held(nacha):
        return False
    if _is_too_late(file, now):
        await folders.unstage(file.staged_name)
        await _mark_in_doubt(nacha, file, "it was withdrawn from staging, as over three days late")
        return False
    if not await become_sender(nacha, file, "duly"):
        await folders.unstage(file.staged_name)
        await _mark_in_doubt(nacha, file, "an operator took it, to send it by hand")
        return False
    await folders.publish(file.staged_name, file.name)
    return True


async def _is_held(nacha: NachaContext) -> bool:
    async with nacha.database.connection() as conn:
        return (await installation.status(conn)).files_held


async def _mark_sent(nacha: NachaContext, file: AchFile) -> None:
    unsure = is_in(FileState.PUBLISHING, FileState.IN_DOUBT)
    if await move(nacha, file, FileState.SENT, _ACTOR, "sent", may=unsure):
        log.info("a file was sent", file=file.name)


async def _mark_in_doubt(nacha: NachaContext, file: AchFile, why: str) -> None:
    if await move(nacha, file, FileState.IN_DOUBT, _ACTOR, why, may=is_in(file.state)):
        log.error("a file waits for an operator", file=file.name, cause=why)


def _is_too_late(file: AchFile, now: datetime) -> bool:
    """Whether too long has passed since its cutoff, or since an operator had it sent again."""
    return now - max(file.hard_cutoff, file.changed_at) > LATEST
