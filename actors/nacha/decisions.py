"""What an operator can say of a file, having asked the bank."""

from collections.abc import Callable
from dataclasses import replace

from actors.nacha import dispatch
from actors.nacha.provider import Office
from actors.nacha.states import is_in, move
from actors.rules.refusals import Conflict, Invalid
from storage import ach_entries, ach_files
from storage.ach_files import AchFile, FileState, Told
from storage.rail_days import LogLine

AT_THE_BANK = is_in(FileState.IN_DOUBT, FileState.SENT)


async def acknowledge(
    office: Office, file: AchFile, operator: str, entries: int, debit_cents: int, credit_cents: int
) -> AchFile:
    stated = {"entries": entries, "debit_cents": debit_cents, "credit_cents": credit_cents}
    for name, theirs in stated.items():
        if theirs != (ours := getattr(file.totals, name)):
            raise Invalid(
                name, f"The file has {ours}, not {theirs}. Ask the bank what it received."
            )
    did = "confirmed the bank's totals"
    return await _decide(office, file, FileState.ACKNOWLEDGED, operator, did, AT_THE_BANK)


async def confirm_sent(office: Office, file: AchFile, operator: str, reason: str) -> AchFile:
    did, may = f"said that the bank has it: {reason}", is_in(FileState.IN_DOUBT)
    return await _decide(office, file, FileState.SENT, operator, did, may)


async def send_again(office: Office, file: AchFile, operator: str, reason: str) -> AchFile:
    did = f"said that the bank does not have it: {reason}"
    return await _decide(office, file, FileState.READY, operator, did, AT_THE_BANK)


async def reject(office: Office, file: AchFile, operator: str, reason: str) -> AchFile:
    """All its payments fail. Once they have begun to settle, it is too late."""
    async with office.database.snapshot() as tx:
        now = tx.now
        if await ach_entries.any_returned(tx, file.number):
            raise Conflict(None, "The bank has returned an entry of this file, so it has taken it.")

    def may(found: AchFile) -> bool:
        unsettled = found.state is FileState.ACKNOWLEDGED and now < found.settles_at
        return unsettled or is_in(FileState.READY)(found) or AT_THE_BANK(found)

    await dispatch.record(office, file)  # or the record's numbers would have a gap
    return await _decide(office, file, FileState.REJECTED, operator, f"rejected it: {reason}", may)


async def read_out(office: Office, file: AchFile, operator: str) -> bytes:
    """Its sealed archive."""
    async with office.database.transaction(operator) as tx:
        found, sealed = (
            await ach_files.lock(tx, file.number),
            await ach_files.archive(tx, file.number),
        )
        if found is None or sealed is None:
            raise Conflict(None, "This file has just been withdrawn.")
        await ach_files.save(
            tx, replace(found, log=(*found.log, LogLine(tx.now, operator, "read it")))
        )
    return sealed


async def _decide(
    office: Office,
    file: AchFile,
    state: FileState,
    operator: str,
    did: str,
    may: Callable[[AchFile], bool],
) -> AchFile:
    if decided := await move(office, file, state, operator, did, may=may):
        return decided
    where = "settled" if file.told is Told.SETTLED else file.state.replace("_", " ")
    raise Conflict(None, f"This file is {where}, which does not allow that. Look at its log.")
