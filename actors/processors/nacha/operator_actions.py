"""What an operator can do with a file, having asked the bank what became of it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from actors.pipeline.banks import update_job
from actors.processors.nacha import file_worker
from actors.processors.nacha.archive import Archive
from actors.processors.nacha.context import NachaContext
from actors.processors.nacha.file_states import is_in, move
from actors.processors.nacha.outbound import markers, upload
from actors.rules.refusals import Conflict, Invalid, Missing
from gateway.money import dollars
from storage.tables.installation import jobs
from storage.tables.rails import ach_entries, ach_files
from storage.tables.rails.ach_files import AchFile, AppliedStatus, FileState
from storage.tables.rails.rail_days import LogLine

AT_THE_BANK = is_in(FileState.IN_DOUBT, FileState.SENT)
UNSENT = is_in(FileState.READY, FileState.PUBLISHING)


FileAction = Callable[[NachaContext, AchFile], Awaitable[AchFile]]


async def act(nacha: NachaContext, name: str, action: FileAction) -> AchFile:
    """Do one of the actions below to the named file, and have the jobs carry on from there."""
    await nacha.deps.clearance.until_cleared()  # or it could be about a file that has moved on
    file = await action(nacha, await find(nacha, name))
    async with nacha.database.connection() as conn:
        await jobs.hurry(conn, [file_worker.SENDING, update_job.NAME])
    return file


async def acknowledge(
    nacha: NachaContext,
    file: AchFile,
    operator: str,
    entries: int,
    debit_cents: int,
    credit_cents: int,
) -> AchFile:
    """Acknowledge a file, if the totals that the bank has given are the file's own."""
    stated = {"entries": entries, "debit_cents": debit_cents, "credit_cents": credit_cents}
    for name, theirs in stated.items():
        if theirs != (ours := getattr(file.totals, name)):
            has, given = (f"{n:,}" if name == "entries" else dollars(n) for n in (ours, theirs))
            raise Invalid(name, f"The file has {has}, not {given}. Ask the bank what it received.")
    did = "confirmed the bank's totals"
    return await _decide(nacha, file, FileState.ACKNOWLEDGED, operator, did, AT_THE_BANK)


async def take(nacha: NachaContext, file: AchFile, operator: str, reason: str) -> AchFile:
    """Stop Duly sending a file, so that an operator can. It is in doubt until they say it went."""
    if not UNSENT(file):
        raise _not_allowed(file)
    stopped = await _stop_sending(nacha, file)
    did = f"took it, to send it by hand: {reason}"
    taken = await move(nacha, file, FileState.IN_DOUBT, operator, did, may=UNSENT, by_hand=stopped)
    if taken is None:
        raise Conflict(None, "This file has just changed state. Read its log before trying again.")
    if not stopped:
        raise Conflict(
            None,
            f"Duly had begun to deliver {file.name}, so the bank may have it. The file is now in "
            "doubt, and Duly will not try again. Ask the bank before you download and send it.",
        )
    return taken


async def confirm_sent(nacha: NachaContext, file: AchFile, operator: str, reason: str) -> AchFile:
    """Record that the bank has a file, and stop Duly from sending it."""
    if UNSENT(file):
        await _stop_sending(nacha, file)
    did = f"said that the bank has it: {reason}"
    may = is_in(FileState.READY, FileState.PUBLISHING, FileState.IN_DOUBT)
    return await _decide(nacha, file, FileState.SENT, operator, did, may)


async def send_again(
    nacha: NachaContext, file: AchFile, operator: str, reason: str, round: int | None
) -> AchFile:
    """Have Duly send a file again, since the bank says that it does not have that round of it."""

    def may(found: AchFile) -> bool:
        if round not in (None, found.round):
            raise Conflict(None, "Someone has had this file sent again since then. Read its log.")
        return AT_THE_BANK(found)

    did = f"said that the bank does not have it: {reason}"
    return await _decide(nacha, file, FileState.READY, operator, did, may)


async def reject(
    nacha: NachaContext, file: AchFile, operator: str, reason: str, withdrawn_by_bank: bool
) -> AchFile:
    """Reject a file, which fails all its payments. It is too late once they begin to settle."""
    async with nacha.database.snapshot() as tx:
        now = tx.now
        if await ach_entries.any_returned(tx, file.number):
            raise Conflict(None, "The bank has returned an entry of this file, so it has taken it.")

    def may(found: AchFile) -> bool:
        unsettled = found.state is FileState.ACKNOWLEDGED and now < found.settles_at
        if unsettled and nacha.acknowledgement != "none" and not withdrawn_by_bank:
            raise Conflict(
                "withdrawn_by_bank",
                "The bank has acknowledged this file and will pay it. Rejecting it here recalls "
                "nothing, and lets its payments be sent again. Ask the bank to withdraw it, and "
                "when it has, repeat this with `withdrawn_by_bank`.",
            )
        return unsettled or is_in(FileState.READY)(found) or AT_THE_BANK(found)

    await upload.keep_archive(nacha, file)  # or the record's numbers would have a gap
    return await _decide(nacha, file, FileState.REJECTED, operator, f"rejected it: {reason}", may)


async def download(nacha: NachaContext, name: str, operator: str) -> bytes:
    """Return a file's content. Whoever has an unsent file may upload it, so they take it."""
    if UNSENT(await find(nacha, name)):
        await nacha.deps.clearance.until_cleared()
    if UNSENT(file := await find(nacha, name)):
        await take(nacha, file, operator, "they downloaded it before it was sent")
    async with nacha.database.transaction(operator) as tx:
        found, sealed = (
            await ach_files.lock(tx, file.number),
            await ach_files.archive(tx, file.number),
        )
        if found is None or sealed is None:
            raise Conflict(None, "This file has just been withdrawn.")
        await ach_files.save(
            tx, replace(found, log=(*found.log, LogLine(tx.now, operator, "read it")))
        )
    return Archive(nacha.vault, file.number, sealed).content()


async def find(nacha: NachaContext, name: str) -> AchFile:
    async with nacha.database.connection() as conn:
        if file := await ach_files.by_name(conn, name):
            return file
    raise Missing("name", "There is no such file. Check its name.")


async def _stop_sending(nacha: NachaContext, file: AchFile) -> bool:
    """Return whether it is certain that Duly has not delivered this round, and never will."""
    await upload.keep_archive(nacha, file)
    is_first = await upload.become_sender(nacha, file, "operator")
    # A release that left no marker also named no sender before it renamed a file.
    return is_first and (file.state is FileState.READY or await markers.was_left_for(nacha, file))


async def _decide(
    nacha: NachaContext,
    file: AchFile,
    state: FileState,
    operator: str,
    did: str,
    may: Callable[[AchFile], bool],
) -> AchFile:
    if decided := await move(nacha, file, state, operator, did, may=may):
        return decided
    raise _not_allowed(file)


def _not_allowed(file: AchFile) -> Conflict:
    where = (
        "settled" if file.applied_status is AppliedStatus.SETTLED else file.state.replace("_", " ")
    )
    return Conflict(None, f"This file is {where}, which does not allow that. Look at its log.")
