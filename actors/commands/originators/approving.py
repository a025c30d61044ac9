"""A second person's approval of a batch or a payment, and what they are shown first."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import get_args
from uuid import UUID

from actors.commands.originators import waking
from actors.commands.user_transaction import UserTransaction
from actors.rules.originators import approvals as rules
from actors.rules.originators.approvals import Difference, DifferenceKind, Differences, Payee
from actors.rules.refusals import Conflict
from actors.rules.sending import sec_codes
from actors.runtime.bad_rows import Keys, skipping_bad_rows
from storage.crypto.vault import Vault
from storage.model.methods import PaymentMethod
from storage.model.operator.core import Instruction
from storage.model.operator.originators import Approval, WaitingInstruction
from storage.model.payments import WAITING, Payment
from storage.postgres.database import Connection, Database
from storage.tables.core import core_transfers
from storage.tables.originators import approvals
from storage.tables.payments import batches, payments
from storage.tables.users import methods
from timers.timetable import Timetable

_PAGE = 1000
_ENTRIES_PER_PAGE = 200


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A batch or a payment that has not left, with where its approval stands."""

    waiting: WaitingInstruction
    first: Payment  # the one that is due soonest
    approval: Approval
    approve_by: datetime

    @property
    def version(self) -> str:
        """A value that changes with anything that would void an approval."""
        waiting, first = self.waiting, self.first
        terms = (
            waiting.debit_cents,
            waiting.credit_cents,
            first.payment_method_id,
            first.timing.target,
        )
        return sha256(repr((self.approval.changes, *map(str, terms))).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class Comparison:
    """How an instruction differs from its originator's last batch, or their recent payments."""

    previous_batch_id: UUID | None
    counts: dict[DifferenceKind, int]
    differences: list[Difference]


async def requests(
    conn: Connection, timetable: Timetable, waiting: Sequence[WaitingInstruction]
) -> list[ApprovalRequest]:
    """Return the requests of many users' instructions, leaving out any that is damaged."""
    by_key, found = {(each.user_id, each.id): each for each in waiting}, []

    async def read(keys: Keys) -> None:
        found.extend(await _requests(conn, timetable, [by_key[key] for key in keys]))

    await skipping_bad_rows(read, list(by_key), "approvals")
    return found


async def _requests(
    conn: Connection, timetable: Timetable, waiting: Sequence[WaitingInstruction]
) -> list[ApprovalRequest]:
    firsts = await payments.several(conn, [(w.user_id, w.first_payment_id) for w in waiting])
    standing = await approvals.of_payments(conn, firsts.values())
    return [
        ApprovalRequest(each, first, standing[first.id], rules.deadline(first, timetable))
        for each in waiting
        if (first := firsts.get(each.first_payment_id))
    ]


async def all_awaited(conn: Connection, timetable: Timetable) -> AsyncIterator[ApprovalRequest]:
    after = None
    while page := await approvals.awaited(conn, after, _PAGE):
        for request in await requests(conn, timetable, page):
            yield request
        if len(page) < _PAGE:
            return
        after = page[-1].id


async def find(conn: Connection, timetable: Timetable, instruction: Instruction) -> ApprovalRequest:
    """Return an instruction's request, or refuse one that has nothing left to approve."""
    payment = None if instruction.is_batch else await payments.get(conn, *instruction[:2])
    if payment and payment.batch_id:
        raise Conflict(None, f"This is approved with its batch. Approve batch {payment.batch_id}.")
    if (waiting := await approvals.waiting(conn, instruction)) is None:
        raise Conflict(
            None,
            "Nothing of this is waiting to go, so there is nothing to approve. A schedule's "
            "payment can be approved once it is the next.",
        )
    return (await _requests(conn, timetable, [waiting]))[0]


async def approve(
    user_tx: UserTransaction, instruction: Instruction, approver: str, version: str | None
) -> None:
    """Approve a batch or a payment, and put back in line whatever of it has come due."""
    request = await find(user_tx.tx, user_tx.timetable, instruction)
    rules.check_approver(approver, request.approval)
    if version not in (None, request.version):
        raise Conflict("version", "This has changed since it was shown. Look at it again.")
    if request.approval.approved_by:
        return
    if not request.approval.is_awaited:
        raise Conflict(None, "This is not over its user's threshold, so it needs no approval.")
    await approvals.approve(user_tx.tx, request.first, approver)
    if await core_transfers.has_core_account(user_tx.tx, instruction):
        await core_transfers.add_review(user_tx.tx, instruction, user_tx.tx.now)
    await waking.wake_held(user_tx.tx, user_tx.timetable, instruction.user_id)


async def compare(database: Database, vault: Vault, request: ApprovalRequest) -> Comparison:
    """Compare a batch with its company's last, or a payment with its user's recent ones.

    A connection is borrowed for each page, so that a large batch keeps none from other requests.
    """
    first, differences, previous_id = request.first, Differences(), None

    async def feed(page: list[Payment], take: Callable[[Payee], None]) -> None:
        async with database.connection() as conn:
            saved = await methods.several(conn, {(p.user_id, p.payment_method_id) for p in page})
        for payment in page:
            if method := saved.get(payment.payment_method_id):
                take(_as_payee(vault, payment, method))

    if request.waiting.is_batch:
        company = sec_codes.company_of(first)
        async with database.connection() as conn:
            previous_id = await approvals.batch_before(
                conn, Instruction.of(first), company.id if company else ""
            )
        async for page in _entries(database, first.user_id, previous_id):
            await feed([p for p in page if p.attempt_count], differences.add_earlier)
        async for page in _entries(database, first.user_id, first.batch_id):
            await feed([p for p in page if p.state in WAITING], differences.compare)
    else:
        async with database.connection() as conn:
            earlier = await approvals.paid_before(conn, first)
        await feed(earlier, differences.add_earlier)
        await feed([first], differences.compare)
    counts = dict.fromkeys(get_args(DifferenceKind), 0) | differences.counts
    return Comparison(previous_id, counts, differences.found)


async def _entries(
    database: Database, user_id: str, batch_id: UUID | None
) -> AsyncIterator[list[Payment]]:
    async with database.connection() as conn:
        batch, after = await batches.get(conn, user_id, batch_id) if batch_id else None, None
    while batch:
        async with database.connection() as conn:
            page = await batches.payments(conn, batch, after, _ENTRIES_PER_PAGE)
        if not page:
            return
        yield [payment for payment in page if not payment.goes_back]
        after = page[-1].id


def _as_payee(vault: Vault, payment: Payment, method: PaymentMethod) -> Payee:
    holder = methods.open_holder(vault, method)
    name = (holder and holder.name) or payment.merchant
    account = method.account_digest or method.id.bytes
    return Payee(payment.id, name, account, method.last4, payment.direction, payment.amount_cents)
