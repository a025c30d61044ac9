"""The notice of a notification of change: whose entry it was, and what to correct."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from actors.notifications.notice_text import NoticeText
from gateway.rendering.emails import Message
from storage.crypto.vault import Unreadable, Vault
from storage.model.notices import NoticeKind
from storage.model.payments import Direction
from storage.postgres.database import Connection
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.users import methods


async def with_personal_facts(
    conn: Connection, vault: Vault, notices: Iterable[StoredNotice]
) -> list[StoredNotice]:
    """Give each notice of a NOC its holder's name and routing number, which the outbox lacks."""
    filled = []
    for notice in notices:
        facts = notice.facts
        if notice.kind is NoticeKind.ACCOUNT_CORRECTED and facts.payment_method_id:
            method = await methods.get(conn, notice.user_id, facts.payment_method_id)
            with suppress(Unreadable):  # the notice still says which account it is
                if holder := methods.open_holder(vault, method) if method else None:
                    facts = replace(facts, holder_name=holder.name)
                    if "routing_number" in (facts.corrected or ()):
                        facts = replace(facts, routing_number=holder.routing_number)
        filled.append(replace(notice, facts=facts))
    return filled


def account_corrected(t: NoticeText) -> Message:
    """Whoever pays others, or sends files, has the old details in records of their own."""
    facts = t.facts
    if facts.direction is Direction.DEBIT and facts.batch_id is None:
        return t.message(
            "The bank has corrected an account's details",
            "An account's details were corrected",
            f"The bank sent us corrected details for the account of your {t.payment}. "
            f"It is now the {t.method}. You do not need to do anything.",
        )
    whose = facts.holder_name or f"the account ending in {facts.previous_last4 or facts.last4}"
    identified = f", identification {facts.reference}" if facts.reference else ""
    code = f" ({facts.noc_code})" if facts.noc_code else ""
    changes = {
        "routing_number": f"The routing number is now {facts.routing_number or 'another'}.",
        "account_number": (
            f"The account number, which ended in {facts.previous_last4}, now ends in "
            f"{facts.last4}. We never send a whole account number, so ask us for it."
        ),
        "account_type": f"It is a {facts.account_type} account.",
    }
    return t.message(
        f"Correct your records for {whose}",
        "Please correct your records",
        f"The bank has sent a notification of change{code} for your entry of {t.amount} on "
        f"{t.on_date}, for {whose}{identified}.",
        " ".join(changes[name] for name in facts.corrected or ()) or f"It is now the {t.method}.",
        "We already use the new details. Nacha's rules require that you correct your own records "
        "too, within six banking days or before your next entry to this account, whichever is "
        "later.",
        urgent=True,
    )
