"""The route /v1/events, at which the operator's backend reports balances, deposits and bills."""

from dataclasses import replace
from typing import Annotated, Literal, Self
from uuid import UUID

from fastapi import Body, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt, model_validator

from actors.commands.conditions import events
from actors.commands.user_transaction import UserTransaction
from actors.notifications import reminders
from actors.rules.conditions.funding import USUAL_GOOD_FOR_DAYS
from daemon.api.calls import KeyedCall
from daemon.api.fields.conditions import AccountName, LineItems, Money, as_line_items
from daemon.api.middleware import guarded_router
from daemon.fields import Date, Instant, Name, Strict
from storage.model.events import BalanceEvent, BillEvent, DepositEvent
from storage.tables.installation import jobs

router = guarded_router("/v1/events", "events")

_MOST_INCLUDED = 1000


class _EventIn(Strict):
    id: Name = Field(description="The backend's own, the same each time that it is sent.")
    account: AccountName


class BalanceIn(_EventIn):
    """An account's balance at one instant."""

    type: Literal["balance"]
    balance_cents: Money
    occurred_at: Instant
    good_for_days: StrictInt | None = Field(
        None,
        ge=1,
        le=366,
        description=f"For how long it can fund payments. By default {USUAL_GOOD_FOR_DAYS}.",
    )
    included_payment_ids: list[UUID] | None = Field(
        None,
        max_length=_MOST_INCLUDED,
        description="Payments that had not settled by then, but are already taken from it.",
    )

    def as_record(self) -> BalanceEvent:
        included = tuple(sorted(set(self.included_payment_ids or ())))
        return replace(BalanceEvent(**dict(self)), included_payment_ids=included)


class DepositIn(_EventIn):
    """A deposit that has arrived in an account."""

    type: Literal["deposit"]
    amount_cents: Money = Field(gt=0)
    occurred_at: Instant
    payment_id: UUID | None = Field(None, description="If one of Duly's payments made it.")
    external: StrictBool = Field(False, description="If none of Duly's payments can have made it.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.payment_id and self.external:
            raise ValueError("An `external` deposit has no `payment_id`. Give only one of them.")
        return self

    def as_record(self) -> DepositEvent:
        return DepositEvent(**dict(self))


class BillIn(_EventIn):
    """A bill, or a later revision of one."""

    type: Literal["bill"]
    revision: StrictInt = Field(1, ge=0, le=10**9)
    total_cents: Money
    minimum_cents: Money | None = None
    due_date: Date
    line_items: LineItems | None = None
    separate: StrictBool = Field(
        False, description="If it is owed as well as another bill with this account and due date."
    )

    def as_record(self) -> BillEvent:
        terms = {name: value for name, value in self if name != "separate"}
        return replace(BillEvent(**terms), line_items=as_line_items(self.line_items))


class EventOut(BaseModel):
    """What came of a reported event."""

    id: str
    type: str
    account: str
    outcome: Literal["applied", "stale", "duplicate"]
    payment_ids: list[UUID] = Field(description="The payments that it made or bears on.")


@router.post("", operation_id="reportEvent", response_model=EventOut, status_code=201)
async def report_event(
    call: KeyedCall, body: Annotated[BalanceIn | DepositIn | BillIn, Body(discriminator="type")]
) -> Response:
    """Report a balance, a deposit or a bill, which may fire schedules. Only the service may."""
    call.need_service("type")

    async def change(user_tx: UserTransaction) -> EventOut:
        is_separate = isinstance(body, BillIn) and body.separate
        taken = await events.take(user_tx, body.as_record(), is_separate=is_separate)
        about = {"id": body.id, "type": body.type, "account": body.account}
        return EventOut(**about, outcome=taken.outcome, payment_ids=list(taken.payment_ids))

    response = await call.write(change, 201)
    if body.type == "balance":
        async with call.services.store.database.connection() as conn:
            await jobs.hurry(conn, [reminders.NAME])
    call.services.engine.hurry()
    return response
