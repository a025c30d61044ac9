"""Decisions, gathered in memory and then written with one statement per kind."""

from dataclasses import dataclass, field
from uuid import UUID

from storage import queries, schedules
from storage.database import Transaction
from storage.notices import Notice
from storage.records import Attempt, Payment, Schedule

_SQL = queries.load("changes")


@dataclass(slots=True)
class Changes:
    """The caller holds the lock on every row named here, or on the schedule that owns it."""

    new_schedules: dict[UUID, Schedule] = field(default_factory=dict)
    schedules: dict[UUID, Schedule] = field(default_factory=dict)
    dropped_payments: dict[UUID, Payment] = field(default_factory=dict)
    new_payments: dict[UUID, Payment] = field(default_factory=dict)
    payments: dict[UUID, Payment] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    async def write(self, tx: Transaction) -> None:
        """Write them, and start afresh."""
        if self.new_schedules:
            await schedules.add(tx, list(self.new_schedules.values()))
        if self.schedules:
            await schedules.save(tx, list(self.schedules.values()))
        for name, records in (
            ("drop", list(self.dropped_payments.values())),
            ("add", list(self.new_payments.values())),
            ("save", list(self.payments.values())),
            ("add_attempts", self.attempts),
            ("add_notices", self.notices),
        ):
            if records:
                await tx.value(_SQL[name], records)
        for name in self.__slots__:
            getattr(self, name).clear()
