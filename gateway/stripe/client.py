"""The Stripe adapter. It retries nothing and invents no key: its processor decides both."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from datetime import datetime
from urllib.parse import quote
from uuid import UUID

import structlog

from gateway.card_refunds import NOTHING_LEFT, Dispute, Refund, RefundPage, RefundRequest
from gateway.cards import (
    MIN_CENTS,
    NUMBERS_REFUSED,
    Card,
    CardNumber,
    Charge,
    ChargePage,
    ChargeRequest,
    ChargeStatus,
    Decline,
    DeclineReason,
    Setup,
)
from gateway.errors import BadSignature, OutcomeUnknown, Refused
from gateway.events import Event
from gateway.http_pool import HttpPool
from gateway.stripe import events, formats, refund_formats
from gateway.stripe.errors import StripeRefused
from gateway.stripe.formats import Created, Intent, ListedIntent, Method, Page, SetupIntent
from gateway.stripe.http import StripeHttp
from gateway.stripe.refund_formats import EACH_WITH_INTENT, WITH_INTENT, DisputeReply, RefundReply

log = structlog.get_logger()

LIVE_URL = "https://api.stripe.com"

_CARDS_ONLY = {"allowed_payment_method_types[0]": "card"}
_EVENTS_IN_A_PAGE = 100


class Stripe:
    """Stripe's API, as a `CardApi`."""

    name = "stripe"

    def __init__(
        self, pool: HttpPool, key: str, installation: UUID, webhook_secret: str | None = None
    ) -> None:
        self._http = StripeHttp(pool, key)
        self._installation = installation
        self._webhook_secret = webhook_secret

    async def check_account(self) -> None:
        """Make a charge with no card, and cancel it. No read would show all that could stop one."""
        form = {"amount": MIN_CENTS, "currency": "usd", "description": "Duly's check of its key"}
        intent = await self._http.post(Created, "create", "payment_intents", form | _CARDS_ONLY)
        await self.withdraw(intent.id)

    # Cards.

    async def tokenise(self, number: CardNumber) -> Card:
        form = {
            "type": "card",
            "card[number]": number.number,
            "card[exp_month]": number.exp_month,
            "card[exp_year]": number.exp_year,
            "card[cvc]": number.cvc,
        }
        try:
            return _card(await self._http.post(Method, "tokenise", "payment_methods", form))
        except StripeRefused as refusal:
            raise Refused(
                NUMBERS_REFUSED if refusal.error.refuses_numbers else refusal.code
            ) from None

    async def begin_setup(self, customer: str) -> Setup:
        form = {"customer": customer, "usage": "off_session", **_CARDS_ONLY}
        return (await self._http.post(SetupIntent, "setup", "setup_intents", form)).as_setup()

    async def read_setup(self, ref: str) -> Setup:
        path = f"setup_intents/{quote(ref)}"
        return (await self._http.get(SetupIntent, "read_setup", path)).as_setup()

    async def find_card(self, token: str) -> Card:
        return _card(await self._http.get(Method, "find_card", f"payment_methods/{quote(token)}"))

    async def create_customer(self, user_id: str) -> str:
        form = {
            "metadata[duly_installation]": self._installation,
            "metadata[duly_user_id]": user_id,
        }
        return (await self._http.post(Created, "create_customer", "customers", form)).id

    async def attach(self, token: str, customer: str) -> None:
        path = f"payment_methods/{quote(token)}/attach"
        await self._http.post(Created, "attach", path, {"customer": customer})

    async def detach(self, token: str) -> None:
        try:
            await self._http.post(Created, "detach", f"payment_methods/{quote(token)}/detach", {})
        except Refused as refusal:  # it is attached to nobody, or is gone
            log.info("the provider refused to detach a card", code=refusal.code)

    # Charges.

    async def create_unconfirmed(self, request: ChargeRequest, generation: int) -> str:
        form = formats.intent_form(request, self._installation)
        key = self._key(request, "create", generation)
        return (await self._http.post(Created, "create", "payment_intents", form, key)).id

    async def confirm(self, ref: str, request: ChargeRequest, generation: int) -> Charge:
        path, key = f"payment_intents/{ref}/confirm", self._key(request, "confirm", generation)
        form = {"use_stripe_sdk" if request.payer_is_present else "off_session": "true"}
        try:
            intent = await self._http.post(Intent, "confirm", path, form, key)
        except StripeRefused as refusal:
            if refusal.code == "payment_intent_unexpected_state":
                return await self.read(ref)
            # Safe whatever became of an earlier confirm: a decline counts only once cancelled.
            if refusal.error.type == "card_error":
                return Charge(ref, ChargeStatus.DECLINED, refusal.error.decline())
            return Charge(ref, ChargeStatus.DECLINED, Decline(DeclineReason.REFUSED))
        return intent.as_charge()

    async def cancel(self, ref: str, request: ChargeRequest, generation: int) -> Charge:
        return await self._cancel(ref, self._key(request, "cancel", generation))

    async def withdraw(self, ref: str) -> Charge:
        return await self._cancel(ref, key=None)

    async def read(self, ref: str) -> Charge:
        if charge := await self.look_for(ref):
            return charge
        raise OutcomeUnknown("the intent was not found")  # the wrong account's key, perhaps

    async def look_for(self, ref: str) -> Charge | None:
        intent = await self._http.look_for(Intent, "read", f"payment_intents/{ref}")
        return intent.as_charge() if intent else None

    async def list_charges(
        self, since: datetime, customer: str | None = None
    ) -> AsyncGenerator[ChargePage, None]:
        filters = _created(since) | {"customer": customer}
        listed = self._http.pages(Page[ListedIntent], "list", "payment_intents", filters)
        async with aclosing(listed) as pages:
            async for page in pages:
                ours = [found for each in page if (found := each.if_made_by(self._installation))]
                yield ChargePage(ours, newest=page[0].created_at)

    # Refunds and disputes.

    async def refund(self, request: RefundRequest) -> Refund:
        form = refund_formats.refund_form(request, self._installation)
        key = self._key(request, "refund", generation=0)  # a new one would be a second refund
        try:
            reply = await self._http.post(RefundReply, "refund", "refunds", form, key)
        except StripeRefused as refusal:
            raise Refused(
                NOTHING_LEFT if refusal.error.has_nothing_left else refusal.code
            ) from None
        if refund := reply.if_of(self._installation):
            return refund
        raise OutcomeUnknown("the refund's charge is no longer marked as Duly's")

    async def find_refund(self, request: RefundRequest) -> Refund | None:
        async with aclosing(self._refunds({"payment_intent": request.charge_ref})) as pages:
            found = [refund async for page in pages for refund in page.refunds]
        wanted = (request.payment_id, request.attempt)
        return next((r for r in reversed(found) if (r.payment_id, r.attempt) == wanted), None)

    async def look_for_refund(self, ref: str) -> Refund | None:
        path = f"refunds/{quote(ref)}"
        reply = await self._http.look_for(RefundReply, "read_refund", path, WITH_INTENT)
        return reply.if_of(self._installation) if reply else None

    def list_refunds(self, since: datetime) -> AsyncGenerator[RefundPage, None]:
        return self._refunds(_created(since))

    async def list_disputes(self, since: datetime) -> AsyncGenerator[list[Dispute], None]:
        filters = _created(since) | EACH_WITH_INTENT
        listed = self._http.pages(Page[DisputeReply], "list_disputes", "disputes", filters)
        async with aclosing(listed) as pages:
            async for page in pages:
                yield [found for each in page if (found := each.if_of(self._installation))]

    # Events.

    async def list_events(self, since: datetime) -> AsyncGenerator[list[Event], None]:
        filters = _created(since) | {f"types[{n}]": name for n, name in enumerate(events.TYPES)}
        listed = self._http.pages(Page[events.EventReply], "list_events", "events", filters)
        async with aclosing(listed) as pages:
            found = [each.as_event() async for page in pages for each in page]
        found.reverse()  # Stripe lists them newest first only
        for start in range(0, len(found), _EVENTS_IN_A_PAGE):
            yield found[start : start + _EVENTS_IN_A_PAGE]

    def open_webhook(self, body: bytes, headers: Mapping[str, str]) -> Event | None:
        if not self._webhook_secret:
            raise BadSignature
        return events.open_webhook(body, headers.get("stripe-signature", ""), self._webhook_secret)

    async def subject_of(self, event: Event) -> Refund | Dispute | Card | None:
        path = f"{event.subject_kind}s/{quote(event.subject_ref)}"
        match event.subject_kind:
            case "refund":
                return await self.look_for_refund(event.subject_ref)
            case "dispute":
                reply = await self._http.look_for(DisputeReply, "read_dispute", path, WITH_INTENT)
                return reply.if_of(self._installation) if reply else None
            case "payment_method":
                method = await self._http.look_for(Method, "find_card", path)
                return method.as_card() if method else None
        return None

    async def _refunds(self, filters: Mapping[str, object]) -> AsyncGenerator[RefundPage, None]:
        filters = {**filters, **EACH_WITH_INTENT}
        listed = self._http.pages(Page[RefundReply], "list_refunds", "refunds", filters)
        async with aclosing(listed) as pages:
            async for page in pages:
                ours = [found for each in page if (found := each.if_of(self._installation))]
                yield RefundPage(ours, newest=page[0].created_at)

    async def _cancel(self, ref: str, key: str | None) -> Charge:
        path = f"payment_intents/{ref}/cancel"
        try:
            return (await self._http.post(Intent, "cancel", path, {}, key)).as_charge()
        except Refused:
            return await self.read(ref)

    def _key(self, request: ChargeRequest | RefundRequest, step: str, generation: int) -> str:
        return f"{self._installation}:{request.payment_id}:{request.attempt}:{step}:{generation}"


def _created(since: datetime) -> dict[str, object]:
    return {"created[gte]": int(since.timestamp())}


def _card(method: Method) -> Card:
    if card := method.as_card():
        return card
    raise Refused("not_a_card")
