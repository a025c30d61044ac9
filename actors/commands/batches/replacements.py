"""Checking a Nacha file against the batch that it replaces, so that no change by hand is lost."""

from dataclasses import dataclass
from uuid import UUID

from actors.rules import validation
from actors.rules.refusals import Conflict
from gateway.money import dollars
from gateway.rendering.words import counted
from storage.postgres.database import Connection
from storage.tables.payments import batches
from storage.tables.payments.batches import Batch


@dataclass(frozen=True, slots=True)
class ReplacedBatch:
    """A batch that is being replaced, and its payments that a person had cancelled or amended."""

    batch: Batch
    changed_by_hand: list[UUID]

    @classmethod
    async def read(cls, conn: Connection, batch: Batch) -> "ReplacedBatch | None":
        """Read the batch before it is cancelled. Return None if none of it was to be paid."""
        if await batches.is_unpaid(conn, batch):
            return None
        return cls(batch, await batches.changed_by_hand(conn, batch))

    async def check(self, conn: Connection, new: Batch) -> str:
        """Refuse the new batch if it seems a mistake, and otherwise say what it has changed."""
        old = self.batch
        if undone := await batches.same_entries(conn, new, self.changed_by_hand):
            raise Conflict(
                "replaces",
                f"This file repeats {counted(len(undone), 'payment')} that someone has cancelled "
                f"or amended in batch {old.id}, first {undone[0]}. Make the same change in the "
                "file. To undo that change, cancel the batch first. Nothing was imported.",
            )
        had, has = [await batches.has_core_account(conn, each) for each in (old, new)]
        if lost := [direction for direction in has if had.get(direction) and not has[direction]]:
            field = validation.core_field(lost[0])
            raise Conflict(
                field,
                f"Batch {old.id} has `{field}`, and this file has none. Give it again. To go "
                "without it, cancel the batch first. Nothing was imported.",
            )
        found = await batches.compare_accounts(conn, old, new, self.changed_by_hand)
        dropped = (
            f"{counted(found.dropped, 'payment')}, for {dollars(found.dropped_cents)}, to accounts "
            "that this file does not have"
        )
        if not found.added and 2 * found.dropped > found.cancelled:
            raise Conflict(
                "replaces",
                f"Batch {old.id} has {dropped}, and replacing it would cancel those too. Send the "
                "whole file, or amend single payments with PATCH /v1/payments/{id}. To drop them, "
                "cancel the batch first. Nothing was imported.",
            )
        said = f"This cancels the {counted(found.cancelled, 'payment')} of batch {old.id}."
        return f"{said} That includes {dropped}." if found.dropped else said
