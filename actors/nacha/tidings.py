"""Telling a file's payments, a page at a time, that it was taken, has settled or was rejected."""

from dataclasses import replace
from datetime import datetime

from actors.bank import progress
from actors.nacha import dispatch
from actors.nacha.provider import Office, transfers_of
from actors.nacha.states import is_in, move
from actors.observer import Observer
from storage import ach_entries, ach_files
from storage.ach_files import AchFile, FileState, Told

_PAGE = 128


async def pass_on(office: Office, observer: Observer) -> datetime | None:
    """Returns when a file next settles."""
    async with office.database.snapshot() as tx:
        files = await ach_files.live(tx)
    for file in files:
        if file.state is FileState.SENT and office.acknowledgement == "none":
            did, sent = "taken as acknowledged", is_in(FileState.SENT)
            file = await move(office, file, FileState.ACKNOWLEDGED, "duly", did, may=sent) or file
        if (news := _news(file, tx.now)) not in (None, file.told):
            if news is Told.REJECTED:
                await dispatch.withdraw(office, file)
            await _tell(office, file, observer)
            async with office.database.transaction("bank") as done:
                if (found := await ach_files.lock(done, file.number)) and found.state is file.state:
                    await ach_files.save(done, replace(found, told=news))
    return min((file.settles_at for file in files if file.settles_at > tx.now), default=None)


def _news(file: AchFile, now: datetime) -> Told | None:
    if file.state is FileState.ACKNOWLEDGED:
        return Told.SETTLED if file.settles_at <= now else Told.ACKNOWLEDGED
    return Told.REJECTED if file.state is FileState.REJECTED else None


async def _tell(office: Office, file: AchFile, observer: Observer) -> None:
    """After a crash it starts again, and those that have heard change nothing."""
    after = ""
    while True:
        async with office.database.transaction("bank") as tx:
            if not (page := await ach_entries.of_file(tx, file.number, after, _PAGE)):
                return
            timetable = (await office.almanacs.of(tx)).timetable
            finished = await progress.advance(tx, timetable, await transfers_of(tx, page))
        for payment in finished:
            observer.finished(payment)
        after = page[-1].trace_number or ""
