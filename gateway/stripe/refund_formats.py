"""Stripe's refunds and disputes, to and from Duly's terms.

Each is read with its PaymentIntent expanded, since that is what says whose payment it is about.
"""

from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from pydantic import BaseModel

from gateway.card_refunds import (
    Dispute,
    DisputeMovement,
    DisputeStage,
    Refund,
    RefundRequest,
    RefundStatus,
)
from gateway.stripe.formats import Listed, ListedIntent
from timers.local import local_date
from timers.rails import RAIL_ZONE

WITH_INTENT = {"expand[0]": "payment_intent"}
EACH_WITH_INTENT = {"expand[0]": "data.payment_intent"}

_STATUSES = {
    "succeeded": RefundStatus.SUCCEEDED,
    "failed": RefundStatus.FAILED,
    "canceled": RefundStatus.FAILED,
}
# The set of a dispute's statuses is open, so one that is not known here counts as a chargeback.
_CLOSED = {"lost", "prevented", "warning_closed", "won"}
_DENYING_CONSENT = {"fraudulent", "subscription_canceled"}


def refund_form(request: RefundRequest, installation: UUID) -> dict[str, object]:
    """Return a refund's form. It gives no `reason`, one of which would block-list the card."""
    return {
        "payment_intent": request.charge_ref,
        "amount": request.amount_cents,
        "metadata[duly_installation]": installation,
        "metadata[duly_payment_id]": request.payment_id,
        "metadata[duly_attempt]": request.attempt,
        "metadata[duly_original_payment_id]": request.original_payment_id,
        **WITH_INTENT,
    }


class RefundReply(Listed):
    """A Refund."""

    amount: int
    status: str | None = None
    failure_reason: str | None = None
    payment_intent: ListedIntent | None = None
    metadata: dict[str, str] | None = None

    def if_of(self, installation: UUID) -> Refund | None:
        """Return the refund, unless its charge was not made by this installation."""
        if not (charge := self.payment_intent and self.payment_intent.if_made_by(installation)):
            return None
        ours, payment_id, attempt = self.metadata or {}, None, None
        # A tool that copies the charge's metadata to its refunds does not give this one.
        if "duly_original_payment_id" in ours:
            with suppress(KeyError, ValueError):  # it can be edited in Stripe's dashboard
                payment_id, attempt = UUID(ours["duly_payment_id"]), int(ours["duly_attempt"])
        return Refund(
            ref=self.id,
            status=_STATUSES.get(self.status or "", RefundStatus.PENDING),
            amount_cents=self.amount,
            charge=charge,
            payment_id=payment_id,
            attempt=attempt,
            card_is_gone=self.failure_reason in ("expired_or_canceled_card", "lost_or_stolen_card"),
        )


class _BalanceTransaction(Listed):
    amount: int  # before any fee


class _EvidenceDetails(BaseModel):
    due_by: int | None = None  # or 0, if the cardholder's bank takes no response


class DisputeReply(Listed):
    """A Dispute."""

    amount: int
    reason: str
    status: str
    payment_intent: ListedIntent | None = None
    balance_transactions: tuple[_BalanceTransaction, ...] = ()
    evidence_details: _EvidenceDetails = _EvidenceDetails()

    def if_of(self, installation: UUID) -> Dispute | None:
        """Return the dispute, unless its charge was not made by this installation."""
        if not (charge := self.payment_intent and self.payment_intent.if_made_by(installation)):
            return None
        is_inquiry, due_by = self.status.startswith("warning_"), self.evidence_details.due_by
        open_stage = DisputeStage.INQUIRY if is_inquiry else DisputeStage.CHARGEBACK
        return Dispute(
            ref=self.id,
            charge=charge,
            amount_cents=self.amount,
            reason=self.reason,
            status=self.status,
            stage=DisputeStage.CLOSED if self.status in _CLOSED else open_stage,
            needs_response=self.status.endswith("needs_response"),
            denies_consent=self.reason in _DENYING_CONSENT,
            evidence_due_at=datetime.fromtimestamp(due_by, UTC) if due_by else None,
            opened_at=self.created_at,
            movements=tuple(
                DisputeMovement(each.id, -each.amount, local_date(each.created_at, RAIL_ZONE))
                for each in sorted(self.balance_transactions, key=lambda each: each.created)
                if each.amount
            ),
        )
