"""One request's view of the simulated Stripe account, and what all of its objects share."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from gateway.simulator.faults import Faults
from gateway.simulator.ledger import Json, Ledger
from gateway.simulator.stripe.parameters import Form, StripeError


@dataclass(frozen=True, slots=True)
class Account:
    """The account. `now` is the sandbox's time, but an object's `created` is real."""

    ledger: Ledger
    now: datetime
    faults: Faults
    draw_decline: Callable[[], bool]

    def find(self, kind: str, object_id: str, status_if_missing: int) -> Json:
        if resource := self.ledger.get(kind, object_id):
            return resource
        message = f"No such {kind}: '{object_id}'"
        raise StripeError(status_if_missing, message, code="resource_missing", param=kind)

    def read(self, kind: str, object_id: str, form: Form) -> Json:
        expand = form.nested("expand").values()
        form.finish()
        return self.expanded(self.find(kind, object_id, 404), "payment_intent" in expand)

    def page(self, kind: str, form: Form, owner: str | None = None) -> Json:
        """Return a page of a list, newest first. `owner` names the filter that this list has."""
        limit, since = form.integer("limit", 10), form.integer("created[gte]", 0)
        whose, after = form.optional(owner or ""), form.optional("starting_after")
        expand = form.nested("expand").values()
        form.finish()
        if not 1 <= limit <= 100:
            raise StripeError(400, "limit runs from 1 to 100.", param="limit")
        if after:
            self.find(kind, after, 400)
        found = self.ledger.newest(kind, limit + 1, owner=whose, since=since, before_id=after)
        data = [self.expanded(each, "data.payment_intent" in expand) for each in found[:limit]]
        return {
            "object": "list",
            "url": f"/v1/{kind}s",
            "data": data,
            "has_more": len(found) > limit,
        }

    def expanded(self, resource: Json, with_intent: bool) -> Json:
        if not with_intent:
            return resource
        intent = self.find("payment_intent", resource["payment_intent"], 500)
        return resource | {"payment_intent": intent}

    def announce(self, event_type: str, resource: Json) -> Json:
        """Store an object that has changed, with the event that says so."""
        self.ledger.put(new("event", "evt", type=event_type, data={"object": resource}))
        return self.ledger.put(resource)

    def check_enabled(self) -> None:
        if self.faults.account_disabled:
            raise StripeError(400, "Your account cannot currently make live charges.")


def new(kind: str, prefix: str, /, **fields: object) -> Json:
    identity = {"id": f"{prefix}_{secrets.token_hex(12)}", "object": kind}
    return identity | {"created": int(time.time()), "livemode": False} | fields


def with_secret(intent: Json) -> Json:
    return intent | {"client_secret": f"{intent['id']}_secret_{secrets.token_hex(12)}"}
