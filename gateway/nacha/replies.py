"""The meaning of returns and notifications of change, and whether one is about an entry."""

import re
from dataclasses import replace

from gateway.bank import BankAccount, is_routing_number
from gateway.nacha.records import ACCOUNT_TYPES, Entry, Reply

_RETURNS = {f"R{n:02}" for n in (*range(1, 48), *range(50, 54), *range(80, 86), 90)}
# These are one bank's answer to another's return, so they do not say where the money now is.
_DISPUTES = {f"R{n}" for n in range(61, 78)}
# Where the corrected data has a routing number, an account number and a transaction code.
_CHANGES = {
    "C01": (None, 0, None),
    "C02": (0, None, None),
    "C03": (0, 12, None),
    "C05": (None, None, 0),
    "C06": (None, 0, 20),
    "C07": (0, 9, 26),
}


def is_return(reply: Reply) -> bool:
    return re.fullmatch("R[0-9]{2}", reply.code) is not None and reply.code not in _DISPUTES


def is_known_return(reply: Reply) -> bool:
    return reply.code in _RETURNS


def is_known_change(reply: Reply) -> bool:
    return reply.code in _CHANGES


def answers(came_back: Entry, reply: Reply, sent: Entry) -> bool:
    """Besides the trace number, which repeats: the account, bank, direction and amount."""
    same_account = _plain(came_back.account_number) == _plain(sent.account_number)
    same_bank = reply.original_bank in (sent.routing_number[:8], "0" * 8, " " * 8)
    same_amount = came_back.amount_cents == sent.amount_cents or reply.code.startswith("C")
    return same_account and same_bank and same_amount and came_back.is_credit == sent.is_credit


def corrected(account: BankAccount, reply: Reply) -> BankAccount | None:
    """None for a change that Duly does not make, or whose data is not what its code says."""
    if reply.code not in _CHANGES:
        return None
    routing_at, number_at, code_at = _CHANGES[reply.code]
    data = reply.corrected_data
    if routing_at is not None:
        account = replace(account, routing_number=data[routing_at : routing_at + 9])
    if number_at is not None:
        account = replace(account, account_number=data[number_at : number_at + 17].strip())
    if code_at is not None:
        if (account_type := ACCOUNT_TYPES.get(data[code_at])) is None:
            return None
        account = replace(account, account_type=account_type)
    sound = re.fullmatch("[0-9A-Za-z-]{1,17}", account.account_number)
    return account if sound and is_routing_number(account.routing_number) else None


def _plain(account_number: str) -> str:
    return re.sub("[ -]", "", account_number).lstrip("0").upper()
