"""The meaning of returns and notifications of change, and whether one is about an entry."""

import re
from dataclasses import replace
from datetime import date, timedelta

from gateway.bank import ACCOUNT_NUMBER, BankAccount, is_routing_number, plain_account_number
from gateway.nacha.reading import ParsedEntry
from gateway.nacha.records import ACCOUNT_TYPES, Entry, Reply, parse_date

_RETURNS = {f"R{n:02}" for n in (*range(1, 48), *range(50, 54), *range(80, 86), 90)}
# These are one bank's answer to another's return, so they do not say where the money now is.
_DISPUTES = {f"R{n}" for n in range(61, 78)}
# A return can be delivered before a long weekend, and settle after it.
_SETTLES_WITHIN = timedelta(days=4)

_ROUTING = "(?P<routing_number>[0-9]{9})"
_ACCOUNT = f"(?P<account_number>{ACCOUNT_NUMBER})"
_CODE = "(?P<code>[2-5])[1-46-9]"
# Banks space corrected data in their own ways, so it is read by its parts and not by position.
# Whatever could be read in two ways, such as an account number with a space in it, fits none.
# Only an account number that fills its field may touch the transaction code.
_CHANGES = {
    "C01": _ACCOUNT,
    "C02": _ROUTING,
    "C03": f"{_ROUTING} +{_ACCOUNT}",
    "C05": _CODE,
    "C06": f"{_ACCOUNT}(?: +|(?<=[^ ]{{17}})){_CODE}",
    "C07": f"{_ROUTING} *{_ACCOUNT}(?: +|(?<=[^ ]{{26}})){_CODE}",
}


def is_return(reply: Reply) -> bool:
    return re.fullmatch("R[0-9]{2}", reply.code) is not None and reply.code not in _DISPUTES


def is_known_return(reply: Reply) -> bool:
    return reply.code in _RETURNS


def is_known_change(reply: Reply) -> bool:
    return reply.code in _CHANGES


def answers(returned: Entry, reply: Reply, sent: Entry) -> bool:
    """Return whether a return or a NOC is about the entry that was sent.

    Trace numbers repeat, so this compares the account, the RDFI, the direction and the amount.
    """
    ours, theirs = (plain_account_number(entry.account_number) for entry in (sent, returned))
    same_bank = reply.original_bank in (sent.routing_number[:8], "0" * 8, " " * 8)
    same_amount = returned.amount_cents == sent.amount_cents or reply.code.startswith("C")
    return ours == theirs and same_bank and same_amount and returned.is_credit == sent.is_credit


def corrected(account: BankAccount, reply: Reply) -> BankAccount | None:
    """Return the account as a NOC corrects it.

    Return None for a change that Duly does not make, or whose data has no one valid reading.
    """
    pattern = _CHANGES.get(reply.code)
    if not (pattern and (match := re.fullmatch(pattern, reply.information.strip()))):
        return None
    parts = match.groupdict()
    account = replace(
        account,
        routing_number=parts.get("routing_number", account.routing_number),
        account_number=parts.get("account_number", account.account_number),
        account_type=ACCOUNT_TYPES.get(parts.get("code", ""), account.account_type),
    )
    return account if is_routing_number(account.routing_number) else None


def settlement_date(returned: ParsedEntry, original_settled_on: date, today: date) -> date | None:
    """Return the day on which a return settled, if its batch header says.

    The ACH operator stamps it as a day of the year. The effective date is usually a copy of the
    original entry's, so it counts only where it is later than that.
    """
    latest = today + _SETTLES_WITHIN
    if day := returned.settlement_day:
        stamped = (date(year, 1, 1) + timedelta(day - 1) for year in (latest.year, latest.year - 1))
        return next((each for each in stamped if original_settled_on <= each <= latest), None)
    effective = parse_date(returned.batch.effective_date) if returned.batch else None
    return effective if effective and original_settled_on < effective <= latest else None
