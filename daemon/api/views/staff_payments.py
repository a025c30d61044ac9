"""A payment as staff see it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from uuid import UUID

import structlog
from pydantic import BaseModel, Field

from actors.rules.money_back.sending import last_day_to_reverse
from daemon.api.services import Moment
from daemon.api.views import notices
from daemon.api.views.notices import NoticeOut
from daemon.api.views.payments import DisputeOut, PaymentOut, views
from storage.crypto.vault import Unreadable, Vault
from storage.model.methods import MethodStatus, MethodType
from storage.model.operator.core import CoreStep, Instruction
from storage.model.payments import Payment, PaymentKind, State
from storage.model.users import UserStatus
from storage.postgres.database import Connection
from storage.postgres.failures import note_bad_row
from storage.tables.core import core_transfers
from storage.tables.installation import installation
from storage.tables.operations.audit_log import StaffAction
from storage.tables.payments import disputes, originals, payments
from storage.tables.payments import schedules as stored_schedules
from storage.tables.rails import ach_entries, rail_holds
from storage.tables.users import methods, sanctions, users
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

log = structlog.get_logger()

_NOTICES = 50


class MatchOut(BaseModel, from_attributes=True):
    """A name on a payment that matches an entry of the sanctions list."""

    subject: str
    entry: int
    listed_name: str
    version: int
    proposed_by: str | None


class GoingBackOut(BaseModel, from_attributes=True):
    """One of a payment's refunds, or its reversal."""

    id: UUID
    kind: PaymentKind
    amount_cents: int
    value_date: date
    state: State
    reason: str | None
    stated_reason: str | None


class CoreTransferOut(BaseModel, from_attributes=True):
    """A transfer in the core for a payment or, if it is in one, for its whole batch."""

    number: int
    step: CoreStep
    amount_cents: int
    at: datetime
    state: str
    reason: str | None


class UsedMethodOut(BaseModel, from_attributes=True):
    """The card or account that a payment uses, as it stands now."""

    type: MethodType
    brand: str | None
    last4: str
    status: MethodStatus


class StaffPaymentOut(PaymentOut):
    """A payment as staff see it, with its user's status, its matches and what has gone back."""

    user_status: UserStatus
    method: UsedMethodOut | None
    may_be_skipped: bool = Field(description="Whether it is one of a schedule's dates, and waits.")
    may_be_reversed: bool
    goes_by_file: bool
    is_held: bool = Field(description="Whether a hold is stopping releases on its rail.")
    sanctions_matches: list[MatchOut]
    going_back: list[GoingBackOut]
    disputes: list[DisputeOut]
    core_transfers: list[CoreTransferOut]


class PaymentDetailOut(StaffPaymentOut):
    """One payment, with who it is for, what they were told, and what staff have done to it."""

    user_name: str | None
    holder_name: str | None
    schedule_name: str | None
    file: str | None = Field(description="The Nacha file that its latest attempt was in.")
    notifications: list[NoticeOut]
    staff_actions: list[StaffAction]


async def staff_views(
    conn: Connection, moment: Moment, found: Sequence[Payment]
) -> list[StaffPaymentOut]:
    statuses = await users.statuses(conn, {payment.user_id for payment in found})
    saved = await methods.sound(conn, {(p.user_id, p.payment_method_id) for p in found})
    matches = await sanctions.of_payments(conn, found)
    going_back, disputed = (
        await originals.going_back(conn, found),
        await disputes.of_payments(conn, found),
    )
    transfers = await core_transfers.of_instructions(conn, set(map(Instruction.of, found)))
    entries = [(p.user_id, p.id) for p in found if p.rail is Rail.ACH and p.attempt_count]
    sent, today = await originals.several(conn, entries), local_date(moment.now, RAIL_ZONE)
    held = {hold.rail for hold in await rail_holds.in_force(conn)}
    all_are_held, shown = (await installation.status(conn)).held, []
    without_remittance = [replace(payment, sealed_remittance=None) for payment in found]
    for payment, view in zip(found, await views(conn, moment, without_remittance), strict=True):
        is_whole = payment.id in sent and view.remaining_cents == payment.amount_cents
        more = {
            "remittance": _remittance(moment.vault, payment),
            "user_status": statuses[payment.user_id],
            "method": saved.get(payment.payment_method_id),
            "may_be_skipped": is_a_schedules_date(payment) and payment.state is State.WAREHOUSED,
            "may_be_reversed": is_whole
            and payment.state in (State.ACKNOWLEDGED, State.SETTLED)
            and today <= last_day_to_reverse(sent[payment.id], moment.timetable),
            "goes_by_file": payment.rail is Rail.ACH and bool(moment.timetable.by_file),
            "is_held": all_are_held or payment.rail in held,
            "sanctions_matches": [each for each in matches if each.payment_id == payment.id],
            "going_back": [each for each in going_back if each.original_payment_id == payment.id],
            "disputes": [each for each in disputed if each.payment_id == payment.id],
            "core_transfers": [t for t in transfers if t.instruction_id == payment.instruction_id],
        }
        shown.append(StaffPaymentOut.model_validate(dict(view) | more))
    return shown


def _remittance(vault: Vault, payment: Payment) -> str | None:
    """Open the remittance. Staff must still see a payment whose remittance is damaged."""
    try:
        return payments.open_remittance(vault, payment)
    except Unreadable:
        log.exception("a remittance cannot be read", payment_id=str(payment.id))
        note_bad_row(payment.user_id, payment.id)
        return "(This cannot be read.)"


async def detail(
    conn: Connection, moment: Moment, payment: Payment, staff_actions: list[StaffAction]
) -> PaymentDetailOut:
    (view,), vault, user_id = (
        await staff_views(conn, moment, [payment]),
        moment.vault,
        payment.user_id,
    )
    method_id, schedule_id = payment.payment_method_id, payment.schedule_id
    method = await methods.get(conn, user_id, method_id) if method_id else None
    holder = methods.open_holder(vault, method) if method else None
    schedule = await stored_schedules.get(conn, user_id, schedule_id) if schedule_id else None
    trace = view.attempts[-1].trace_number if view.attempts else None
    told = await notices.page_of(conn, vault, user_id, _NOTICES, payment_id=payment.id)
    return PaymentDetailOut(
        **dict(view),
        user_name=users.open_profile(vault, await users.get(conn, user_id)).name,
        holder_name=holder.name if holder else None,
        schedule_name=schedule.name if schedule else None,
        file=await ach_entries.file_name(conn, payment.id, trace) if trace else None,
        notifications=told.data,
        staff_actions=staff_actions,
    )


def is_a_schedules_date(payment: Payment) -> bool:
    return payment.schedule_id is not None and not payment.cause
