"""Duly's record of the transfers that go with other rails' payments, kept equal to the core's."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from actors.commands.methods import core_accounts
from actors.pipeline import adoption
from actors.pipeline.processor import Dependencies
from actors.processors.core import keys
from actors.processors.core.connection import CoreConnection
from actors.processors.core.keys import TransferContext
from actors.rules.sending.core_steps import NOT_ASKED
from gateway.core.contract import CoreRecord, CoreRequest
from gateway.money import dollars
from storage.model.operator.core import CorePosition, CoreStep, CoreTransfer, Instruction
from storage.postgres.database import Connection, Transaction
from storage.tables.core import core_transfers
from storage.tables.installation.restore_holds import Evidence
from storage.tables.operations import breaks
from storage.tables.operations.audit import Finding
from storage.tables.operations.breaks import Break, BreakKind
from storage.tables.users import methods
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

_Side = Literal["user", "suspense", "settlement"]
# Where each step takes money from and to, and what a statement says of it.
_STEPS: dict[CoreStep, tuple[_Side, _Side, str]] = {
    CoreStep.FUND: ("user", "suspense", "{}"),
    CoreStep.COVER: ("user", "suspense", "{}"),
    CoreStep.UNFUND: ("suspense", "user", "Not paid: {}"),
    CoreStep.CLEAR: ("suspense", "settlement", "Settled: {}"),
    CoreStep.UNCLEAR: ("settlement", "suspense", "Returned: {}"),
    CoreStep.CREDIT: ("settlement", "user", "{}"),
    CoreStep.TAKE_BACK: ("user", "settlement", "Returned: {}"),
}
_ERASED = "erased"  # in place of the number of an account whose user has been erased
_LONGEST_CALL = timedelta(minutes=10)


class FundingLedger:
    """Stores each transfer before it is asked for, and then what the core says of it."""

    def __init__(self, deps: Dependencies, core: CoreConnection) -> None:
        self._deps = deps
        self._core = core

    async def begin(
        self,
        tx: Transaction,
        instruction: Instruction,
        earlier: Sequence[CoreTransfer],
        position: CorePosition,
        step: CoreStep,
        cents: int,
    ) -> CoreTransfer:
        """Store an instruction's next transfer as pending, with the whole of its request."""
        context = TransferContext(
            user_id=instruction.user_id,
            instruction_id=instruction.id,
            is_batch=instruction.is_batch,
            number=max((each.number for each in earlier), default=0) + 1,
            step=step,
            core_account_id=position.core_account_id,
        )
        numbers = self._core.own._asdict() | {"user": await self._number_of(tx, context, earlier)}
        source, target, words = _STEPS[step]
        sides, description = (
            (numbers[source], numbers[target]),
            words.format(position.merchant or "payment"),
        )
        request = keys.request_for(self._core.installation, context, sides, cents, description)
        await core_transfers.save(tx, transfer := self._as_transfer(context, request, tx.now))
        return transfer

    def request_of(self, transfer: CoreTransfer) -> CoreRequest:
        place = _place(transfer.instruction_id)
        return CoreRequest.model_validate_json(
            self._deps.vault.open(transfer.sealed_request, place)
        )

    async def finish(
        self, tx: Transaction, asked: CoreTransfer, record: CoreRecord
    ) -> CoreTransfer | None:
        """Store a transfer's outcome, and return it unless another process has stored it first."""
        if context := keys.context_of(self._core.installation, record):
            return await self._store(tx, context, record)
        return (
            voided
            if await core_transfers.save(tx, voided := replace(asked, state="void"))
            else None
        )

    async def leave_to_an_operator(self, tx: Transaction, transfer: CoreTransfer) -> None:
        """Record as declined a transfer that is not to be asked for, and raise its break."""
        await core_transfers.save(tx, replace(transfer, state="declined", reason=NOT_ASKED))
        detail = (
            "Duly has not moved {}, since the core declined the transfer that this would undo. If "
            "you made that one by hand, make this one too."
        )
        await _add_break(tx, transfer, self.request_of(transfer), detail)

    async def adopt_strays(self, records: Sequence[CoreRecord]) -> None:
        """Hold all releases if the core has a transfer that is not here, and write each one in."""
        strays = [
            (context, record)
            for context, record, stored in await self._matched(records)
            if not stored
        ]
        if strays:
            await self._deps.clearance.place_hold(Evidence.STRAY)
        for context, record in strays:
            instruction = Instruction(context.user_id, context.instruction_id, context.is_batch)
            async with self._deps.database.transaction(adoption.ACTOR) as tx:
                await core_transfers.lock(tx, instruction)
                await self._store(tx, context, record)
                await core_transfers.lapse(tx, instruction)  # their money may have gone back
                await core_transfers.add_review(tx, instruction, tx.now)

    async def audit(self, since: datetime, before: datetime) -> list[Finding]:
        """Compare the transfers that the core has posted with those that are stored as posted."""
        findings, confirmed, settled_by = [], 0, before - _LONGEST_CALL
        async for page in self._core.records_since(since):
            for context, record, stored in await self._matched(page):
                if stored and stored.state == "pending":
                    continue
                if stored and (stored.state, stored.amount_cents) == (
                    record.status,
                    record.amount_cents,
                ):
                    confirmed += stored.state == "posted" and stored.at < settled_by
                else:
                    detail = f"The core has {record.key} as {record.status}, and Duly does not"
                    findings.append(
                        Finding(
                            "core_differs", context.user_id, str(context.instruction_id), detail
                        )
                    )
        async with self._deps.database.connection(long=True) as conn:
            if (
                missing := await core_transfers.count_posted(conn, since, settled_by) - confirmed
            ) > 0:
                detail = f"The core does not list {missing} transfers that it had said were posted"
                findings.append(Finding("core_differs", None, None, detail))
        return findings

    async def _matched(
        self, records: Sequence[CoreRecord]
    ) -> list[tuple[TransferContext, CoreRecord, CoreTransfer | None]]:
        """Return each record that is not a book payment's, with any transfer stored for it."""
        read = ((keys.context_of(self._core.installation, record), record) for record in records)
        steps = [(c, record) for c, record in read if c and c.step is not CoreStep.PAY]
        async with self._deps.database.connection() as conn:
            instructions = {Instruction(c.user_id, c.instruction_id, c.is_batch) for c, _ in steps}
            found = await core_transfers.of_instructions(conn, instructions)
        stored = {(each.instruction_id, each.number, each.step): each for each in found}
        return [
            (c, record, stored.get((c.instruction_id, c.number, c.step))) for c, record in steps
        ]

    async def _store(
        self, tx: Transaction, context: TransferContext, record: CoreRecord
    ) -> CoreTransfer | None:
        transfer = replace(
            self._as_transfer(context, record.request(), record.created_at),
            state="declined" if record.reason else "posted",
            reason=record.reason,
        )
        if not await core_transfers.save(tx, transfer):
            return None
        if record.reason and transfer.step is not CoreStep.FUND:
            detail = (
                f"The core declined to move {{}} ({record.reason}). Duly will not try again, and "
                "counts it as moved. Move it in the core, or write it off."
            )
            await _add_break(tx, transfer, record.request(), detail)
        return transfer

    def _as_transfer(
        self, context: TransferContext, request: CoreRequest, at: datetime
    ) -> CoreTransfer:
        sealed = self._deps.vault.seal(
            request.model_dump_json().encode(), _place(context.instruction_id)
        )
        key = (
            context.user_id,
            context.instruction_id,
            context.is_batch,
            context.number,
            context.step,
        )
        return CoreTransfer(*key, context.core_account_id, request.amount_cents, sealed, at)

    async def _number_of(
        self, conn: Connection, context: TransferContext, earlier: Sequence[CoreTransfer]
    ) -> str:
        """Return the user's account number. Earlier transfers outlast an erasure and a restore."""
        method = await methods.get(conn, context.user_id, context.core_account_id)
        if number := core_accounts.number_of(self._deps.vault, method):
            return number
        for transfer in (
            each for each in earlier if each.core_account_id == context.core_account_id
        ):
            request, (source, target, _) = self.request_of(transfer), _STEPS[transfer.step]
            if number := {source: request.from_account, target: request.to_account}.get("user"):
                return number
        return _ERASED  # which the core declines, so that it becomes a break


async def _add_break(
    tx: Transaction, transfer: CoreTransfer, request: CoreRequest, detail: str
) -> None:
    """Raise a break for a transfer that was not made, whose description goes into `detail`."""
    sides = zip(_STEPS[transfer.step][:2], (request.from_account, request.to_account), strict=True)
    source, target = (
        f"the user's core account ending {number[-4:]}" if side == "user" else f"the {side} account"
        for side, number in sides
    )
    what = f"{'batch' if transfer.is_batch else 'payment'} {transfer.instruction_id}"
    said = detail.format(f"{dollars(transfer.amount_cents)} from {source} to {target}, for {what}")
    whose = (transfer.user_id, None if transfer.is_batch else transfer.instruction_id)
    about = (Rail.BOOK, local_date(tx.now, RAIL_ZONE), request.key, said, transfer.amount_cents)
    await breaks.add_breaks(tx, [Break(BreakKind.CORE_DECLINED, *about, *whose)])


def _place(instruction_id: UUID) -> str:
    return f"core_transfers/{instruction_id}"
