"""Applying a file's acknowledgement, settlement or rejection to its payments, a page at a time."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

import trio

from actors.pipeline import results
from actors.pipeline.banks import transfers
from actors.pipeline.settle import Settler
from actors.processors.nacha.context import NachaContext, transfers_of
from actors.processors.nacha.file_states import is_in, move
from actors.processors.nacha.outbound import upload
from actors.runtime.bad_rows import skipping_bad_rows
from storage.model.payments import State
from storage.postgres.database import Transaction
from storage.tables.payments import in_flight
from storage.tables.rails import ach_entries, ach_files
from storage.tables.rails.ach_entries import FiledPayment
from storage.tables.rails.ach_files import AchFile, AppliedStatus, FileState
from timers.local import local_date
from timers.rails import RAIL_ZONE

_PAGE = 128
_PAGES_AT_ONCE = 2  # so that one is being worked out here while the database writes the other


async def apply_all(nacha: NachaContext) -> datetime | None:
    """Bring the payments of every unfinished file up to date, and return when one next settles."""
    async with nacha.database.snapshot() as tx:
        files = await ach_files.live(tx)
    for file in files:
        if file.state is FileState.SENT and nacha.acknowledgement == "none":
            did, sent = "taken as acknowledged", is_in(FileState.SENT)
            file = await move(nacha, file, FileState.ACKNOWLEDGED, "duly", did, may=sent) or file
        if (status := _status(file, tx.now)) not in (None, file.applied_status):
            if status is AppliedStatus.REJECTED:
                await upload.withdraw(nacha, file)
            await _apply(nacha, file)
            async with nacha.database.transaction("bank") as done:
                if (found := await ach_files.lock(done, file.number)) and found.state is file.state:
                    await ach_files.save(done, replace(found, applied_status=status))
    return min((file.settles_at for file in files if file.settles_at > tx.now), default=None)


def _status(file: AchFile, now: datetime) -> AppliedStatus | None:
    if file.state is FileState.ACKNOWLEDGED:
        return AppliedStatus.SETTLED if file.settles_at <= now else AppliedStatus.ACKNOWLEDGED
    return AppliedStatus.REJECTED if file.state is FileState.REJECTED else None


async def _apply(nacha: NachaContext, file: AchFile) -> None:
    """Update a file's payments. A repeat after a crash changes none that it had reached."""
    after, reading = "", trio.Lock()

    async def next_page() -> list[FiledPayment]:
        nonlocal after
        async with reading, nacha.database.connection() as conn:
            page = await ach_entries.payments_in(conn, file.number, after, _PAGE)
            after = page[-1].trace_number if page else after
        return page

    async def work() -> None:
        while page := await next_page():
            if bad := await skipping_bad_rows(partial(_apply_to, nacha, file.number), page, "file"):
                async with nacha.database.transaction("bank") as tx:  # so that recovery has them
                    await in_flight.check_again(
                        tx, {(each.user_id, each.payment_id): tx.now for each in bad}
                    )

    async with trio.open_nursery() as nursery:
        for _ in range(_PAGES_AT_ONCE):
            nursery.start_soon(work)


async def _apply_to(nacha: NachaContext, number: int, page: Sequence[FiledPayment]) -> None:
    """Move together the payments that share the file's fate, and any others by their entries."""
    async with nacha.database.transaction("bank") as tx:
        file, refs = (await ach_files.several(tx, [number]))[number], {each.ref for each in page}
        if file.state is FileState.ACKNOWLEDGED:
            refs -= await _move_together(nacha.deps.settler, tx, file, refs)
        if refs:
            others = list((await ach_entries.several(tx, refs)).values())
            await transfers.advance(nacha.deps, tx, await transfers_of(tx, others))


async def _move_together(
    settler: Settler, tx: Transaction, file: AchFile, refs: set[str]
) -> set[str | None]:
    """Acknowledge those that went as planned, settle them if it is time, and return their refs."""
    day = local_date(file.settles_at, RAIL_ZONE)
    going = await ach_entries.lock_going_as_planned(tx, refs, file.business_date, day)
    check_at = file.settles_at + transfers.IF_NOT_PUSHED
    unanswered = [attempt for attempt, state in going if state is State.SUBMITTED]
    await settler.settle(tx, [results.acknowledged(a, check_at=check_at) for a in unanswered])
    if file.settles_at <= tx.now:
        await settler.settle(tx, [results.settled(attempt, day) for attempt, _ in going])
    return {attempt.provider_ref for attempt, _ in going}
