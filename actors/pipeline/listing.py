"""A payment as its provider lists it, for the restore guard, reconciliation and the audit."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any

from gateway.bank import Origin
from storage.model.payments import Attempt, Direction
from storage.tables.operations.breaks import Break, BreakKind
from timers.rails import Rail


class ProviderStatus(Enum):
    """How far a payment has got, by its provider's account."""

    OPEN = auto()  # it has moved nothing, and may yet be confirmed
    PENDING = auto()
    SETTLED = auto()
    FAILED = auto()
    RETURNED = auto()


@dataclass(frozen=True, slots=True)
class ProviderPayment:
    """A charge, a transfer or an entry in a file."""

    ref: str
    rail: Rail
    origin: Origin | None  # None if Duly did not make it
    direction: Direction
    amount_cents: int
    status: ProviderStatus
    original: Any = None  # the provider's own object, which only its processor looks inside
    returned_cents: int = 0  # if only a part of it has come back

    @property
    def moves_money(self) -> bool:
        return self.status in (ProviderStatus.PENDING, ProviderStatus.SETTLED)


@dataclass(frozen=True, slots=True)
class ProviderPage:
    """One page of a provider's list."""

    payments: list[ProviderPayment]
    newest: datetime  # when its newest was made, by the provider's clock


@dataclass(frozen=True, slots=True)
class ScannedList:
    """One of a provider's lists, newest first, in which the restore guard looks for strays."""

    name: str  # of its watermark, so it can never change
    rail: Rail
    pages_since: Callable[[datetime], AsyncGenerator[ProviderPage, None]]
    comparisons_apart: int = 1  # in how many of the guard's routine comparisons it is read once


def attempt_of(listed: ProviderPayment, attempts: Sequence[Attempt]) -> Attempt | None:
    """Find its attempt by number or, where an adoption had to number it otherwise, by its id."""
    for attempt in attempts:
        awaits_its_id = attempt.provider_ref is None and attempt.outcome is None
        has_its_number = listed.origin is not None and attempt.number == listed.origin.attempt
        if has_its_number and attempt.rail is listed.rail and awaits_its_id:
            return attempt
    return next((attempt for attempt in attempts if attempt.provider_ref == listed.ref), None)


def amount_breaks(listed: ProviderPayment, attempt: Attempt) -> list[Break]:
    """Return a break if the provider has the attempt for another amount or direction."""
    if (listed.direction, listed.amount_cents) == (attempt.direction, attempt.amount_cents):
        return []
    detail = (
        f"The provider has {listed.ref} as a {listed.direction} of {listed.amount_cents} cents, "
        f"and Duly has it as a {attempt.direction} of {attempt.amount_cents}."
    )
    return [Break.about(attempt, BreakKind.OTHER_AMOUNT, listed.ref, detail)]


def missing_break(attempt: Attempt) -> Break:
    """Return the break for an attempt whose id its provider does not know."""
    ref = attempt.provider_ref or ""
    return Break.about(attempt, BreakKind.MISSING, ref, f"The provider has no {ref}.")
