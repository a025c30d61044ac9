"""Where a payment stands, why, and what happens next."""

from typing import Any

from actors.notifications.reason_wording import short_cause
from actors.rules.staff_wording import CAUSES
from daemon.ops import formats
from daemon.ops.client import Json
from gateway.money import dollars

_WAITS = {
    "approval": "Waiting for approval",
    "balance": "Waiting for a balance",
    "core": "Waiting for the core",
    "exposure": "Over the exposure limit",
    "funds": "Waiting for funds",
    "short_balance": "Waiting for your funds",
}
_UNFINISHED = ("warehoused", "parked", "released", "submitted", "acknowledged")
_STATES = {"released": "Being sent", "submitted": "Being sent", "acknowledged": "With the bank"}


def title(payment: Json) -> str:
    amount, merchant = dollars(payment["amount_cents"]), payment["merchant"]
    if payment["kind"] != "payment":
        return f"{formats.label(payment['kind'])} of {amount}, {merchant}"
    is_from_a_company = payment["batch_id"] and payment["direction"] == "credit"
    return f"{amount} {'from' if is_from_a_company else 'to'} {merchant}"


def standing(payment: Json) -> str:
    """Return a few words for a payment's state, as a badge shows them."""
    state, reason = payment["state"], payment["reason"]
    if state == "warehoused":
        if reason == "paused":
            return "Will be skipped"
        if _will_be_parked(payment):
            return "Will be parked"
        if payment["is_held"]:
            return "Rail held"
        if reason == "retry":
            return "Waiting for a retry"
        return _WAITS.get(payment["waiting_for"], "Scheduled")
    if state == "settled":
        return _what_went_back(payment) or "Settled"
    if state == "failed" and reason not in CAUSES:
        return "Declined"
    return "Skipped" if reason == "skipped" else _STATES.get(state) or formats.label(state)


def tone(payment: Json) -> str:
    """Return the state whose colour a payment's badge has."""
    is_plain = standing(payment) in ("Scheduled", "Settled")
    return (
        "parked"
        if payment["state"] in ("warehoused", "settled") and not is_plain
        else str(payment["state"])
    )


def cause(reason: Any) -> str:
    return CAUSES.get(reason) or short_cause(reason)


def why(row: Json) -> str:
    """Return the cause of an attempt's outcome or of a change of state, with any return code."""
    if not row["reason"] or row["reason"] == "cancelled":
        return ""
    said, code = cause(row["reason"]), row.get("return_code")
    return f"{said[0].upper()}{said[1:]}{f' ({code})' if code else ''}"


def story(payment: Json) -> list[str]:
    """Return sentences that say what has happened to a payment, and what happens next."""
    return list(filter(None, (_last_try(payment), _its_method(payment), _next(payment))))


def receipt(payment: Json) -> str:
    """Return a receipt's number, with a warning if the money that it is for has gone back."""
    if not (number := payment["receipt_number"]):
        return ""
    gone = _what_went_back(payment) if payment["state"] == "settled" else "since returned"
    return f"{number} ({gone.lower()})" if gone else str(number)


def method(used: Json) -> str:
    kind = used["brand"] or used["type"].replace(
        "bank_account", used.get("account_type") or "account"
    )
    status = "" if used["status"] == "active" else f" ({used['status']})"
    return f"{formats.label(kind)} ending {used['last4']}{status}"


def _what_went_back(payment: Json) -> str | None:
    if any(each["taken_cents"] for each in payment["disputes"]):
        return "Disputed"
    for name in ("refunded", "reversed", "returned"):
        if cents := payment[f"{name}_cents"]:
            is_to_come = any(each["state"] in _UNFINISHED for each in payment["going_back"])
            said = f"Being {name}" if is_to_come and name != "returned" else name.capitalize()
            return said + (" in part" if cents < payment["amount_cents"] else "")
    return None


def _will_be_parked(payment: Json) -> str | None:
    is_ordinary, used = payment["kind"] == "payment", payment["method"]
    if payment["user_status"] == "frozen" or (is_ordinary and payment["user_status"] == "closed"):
        return f"the user is {payment['user_status']}"
    if is_ordinary and used and used["status"] != "active":
        return cause(f"method_{used['status']}")
    return None


def _last_try(payment: Json) -> str | None:
    unpaid = [each for each in payment["attempts"] if each["outcome"] in ("failed", "returned")]
    if not unpaid or unpaid[-1] != payment["attempts"][-1]:
        return None
    last = unpaid[-1]
    verb = "Failed" if last["reason"] in CAUSES else "Declined"
    verb = "Returned" if last["outcome"] == "returned" else verb
    code = f" ({last['return_code']})" if last["return_code"] else ""
    return f"{verb} on {formats.day(last['finished_at'])}, because {cause(last['reason'])}{code}."


def _its_method(payment: Json) -> str | None:
    used = payment["method"]
    if not used or used["status"] != "blocked" or payment["state"] not in ("failed", "returned"):
        return None
    kind = "card" if used["type"] == "card" else "account"
    return f"The {kind} ending {used['last4']} is blocked."


def _next(payment: Json) -> str | None:
    state, reason, value_date = payment["state"], payment["reason"], payment["value_date"]
    if state == "warehoused":
        return _while_waiting(payment)
    if (state, reason, payment["user_status"]) == ("parked", "user_frozen", "active"):
        return "It was parked while the user was frozen. They no longer are, so it can be released."
    if state == "parked":
        return f"It is parked, because {cause(reason)}. It waits to be released or retried."
    if state in ("failed", "returned"):
        return "It is not tried again, unless its payer asks for that or gives another way to pay."
    if state == "cancelled":
        return "It will not be paid" + (
            "." if reason == "cancelled" else f", because {cause(reason)}."
        )
    if state == "settled":
        return f"It settled on {payment['settlement_date']}."
    return f"It is on its way, for {value_date}. It is too late to cancel it."


def _while_waiting(payment: Json) -> str:
    reason, waits_for = payment["reason"], payment["waiting_for"]
    if reason == "paused":
        return "Its schedule is paused, so it will be skipped unless that is resumed first."
    if stopped_by := _will_be_parked(payment):
        return f"It will be parked when it comes due, because {stopped_by}."
    if payment["is_held"]:
        return "Releases on its rail are held, so it will not go until the hold is lifted."
    if waits_for in _WAITS:
        held_by = "awaiting_approval" if waits_for == "approval" else reason
        return f"It is waiting, because {cause(held_by)}."
    goes = f"on {formats.day(payment['release_at'])}, for {payment['value_date']}"
    if reason == "retry":
        return f"Duly will try it again {goes}."
    return f"Duly will send it {goes}" + (f", because {cause(reason)}." if reason else ".")
