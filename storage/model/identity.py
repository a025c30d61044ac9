"""Ids that are derived from a command, so that a repeat of the command meets the same row.

These derivations are part of the stored format, and the provider holds their results: changing
one would pay things twice.

A schedule's id ends in three zero bytes, and its payments put their due date there. So a payment
that is planned but has no row yet can still be found from its id.
"""

import os
from base64 import b32encode
from datetime import date
from hashlib import sha256
from uuid import UUID

import orjson

from timers.calendars import FIRST_DATE, LAST_DATE

_DATE_BYTES = 3
_DATE_MASK = (1 << 8 * _DATE_BYTES) - 1
_ENTRY_EPOCH = date(1999, 12, 31).toordinal()
_WITHOUT_LOOKALIKES = bytes.maketrans(b"IO", b"89")


def new_schedule() -> UUID:
    return _uuid(os.urandom(16 - _DATE_BYTES))


def keyed_schedule(user_id: str, idempotency_key: str, *, by_payer: bool = False) -> UUID:
    """Derive a schedule's id from an idempotency key.

    A payer's keys and the service's are apart, so that neither can use up the other's.
    """
    kind = "payer's schedule" if by_payer else "schedule"
    return _uuid(_digest(kind, user_id, idempotency_key)[: 16 - _DATE_BYTES])


def imported_schedule(user_id: str, name: str) -> UUID:
    return _uuid(_digest("import", user_id, name)[: 16 - _DATE_BYTES])


def scheduled_payment(schedule_id: UUID, due_date: date) -> UUID:
    return UUID(int=schedule_id.int | due_date.toordinal())


def occurrence_of(payment_id: UUID) -> tuple[UUID, date] | None:
    """Return the schedule and due date that would give this id, if any would."""
    ordinal = payment_id.int & _DATE_MASK
    if not FIRST_DATE.toordinal() <= ordinal <= LAST_DATE.toordinal():
        return None
    return UUID(int=payment_id.int - ordinal), date.fromordinal(ordinal)


def names_its_schedule(payment_id: UUID, schedule_id: UUID | None) -> bool:
    return schedule_id is not None and payment_id.int & ~_DATE_MASK == schedule_id.int


def just_before_schedule_of(payment_id: UUID) -> UUID:
    return UUID(int=max((payment_id.int & ~_DATE_MASK) - 1, 0))


def single_payment(user_id: str, idempotency_key: str, *, by_payer: bool = False) -> UUID:
    return _uuid(_digest("payer's payment" if by_payer else "payment", user_id, idempotency_key))


def triggered_payment(schedule_id: UUID, cause: str) -> UUID:
    return _uuid(_digest("triggered", str(schedule_id), cause))


def second_leg(first_leg_id: UUID) -> UUID:
    """Derive a second leg's id from its first leg's.

    It is the same whichever schedule sends it, so what one payment settled is passed on only once.
    """
    return _uuid(_digest("leg", str(first_leg_id)))


def refund(user_id: str, idempotency_key: str) -> UUID:
    return _uuid(_digest("refund", user_id, idempotency_key))


def outside_refund(provider_ref: str) -> UUID:
    """Derive the id of a refund that was made at the provider, and not through Duly."""
    return _uuid(_digest("outside refund", provider_ref))


def reversal(original_id: UUID) -> UUID:
    """Derive a reversal's id from its original's alone, so that nothing is reversed twice.

    The original is a payment or a batch.
    """
    return _uuid(_digest("reversal", str(original_id)))


def batch(user_id: str, content_digest: bytes, generation: int) -> UUID:
    """Derive a batch's id from its file's content.

    The generation rises when a file whose payments were all cancelled is given a value date.
    """
    return _uuid(_digest("batch", user_id, content_digest.hex(), str(generation)))


def entry_payment(content_digest: bytes, stated: date | None, serial: int) -> UUID:
    """Derive the id of the payment for an imported file's entry.

    Ten bytes are for what the entry pays, two for its date in the file, and four to tell identical
    entries apart.

    A provider gives back only the id. By that, an entry that comes again after a restore is known.
    """
    return _uuid(content_digest[:10] + stated_bytes(stated) + serial.to_bytes(4))


def stated_bytes(stated: date | None) -> bytes:
    return (stated.toordinal() - _ENTRY_EPOCH if stated else 0).to_bytes(2)


def stated_date(payment_id: UUID) -> date | None:
    days = int.from_bytes(payment_id.bytes[10:12])
    return date.fromordinal(days + _ENTRY_EPOCH) if days else None


def entry_serial(payment_id: UUID) -> int:
    return int.from_bytes(payment_id.bytes[12:])


def entry_family(payment_id: UUID) -> tuple[UUID, UUID]:
    """Return the first and last ids of the entries that pay the same, on any date."""
    head = payment_id.bytes[:10]
    return UUID(bytes=head.ljust(16, b"\0")), UUID(bytes=head.ljust(16, b"\xff"))


def imported_account(blind_digest: bytes) -> UUID:
    return _uuid(blind_digest)


def request_digest(request: object) -> bytes:
    """Digest a dataclass. Empty values are left out, so a new optional field changes nothing."""

    def stated(value: object) -> object:
        if isinstance(value, dict):
            return {name: stated(inner) for name, inner in value.items() if inner}
        return value

    content = stated(orjson.loads(orjson.dumps(request)))
    return sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).digest()


def notice(subject: UUID, kind: str, occasion: str) -> UUID:
    return _uuid(_digest("notice", str(subject), kind, occasion))


def receipt_number(payment_id: UUID) -> str:
    """Derive a receipt number from a payment's id.

    A sequence would not do: a restored backup would wind it back and hand its numbers out again.
    """
    return _readable(_digest("receipt", str(payment_id)))


def invoice_number(payment_id: UUID) -> str:
    return f"INV-{_readable(_digest('invoice', str(payment_id)))}"


def _readable(digest: bytes) -> str:
    return as_printed(b32encode(digest[:10]).translate(_WITHOUT_LOOKALIKES).decode())


def as_printed(number: str) -> str:
    """Return a receipt number in its printed form, however it was typed."""
    text = "".join(filter(str.isalnum, number)).upper()
    return "-".join(text[at : at + 4] for at in range(0, len(text), 4))


def _digest(*parts: str) -> bytes:
    return sha256(orjson.dumps(parts)).digest()


def _uuid(head: bytes) -> UUID:
    """Return a version 8 UUID (RFC 9562) that begins with these bytes."""
    raw = bytearray(head[:16].ljust(16, b"\0"))
    raw[6] = raw[6] & 0x0F | 0x80
    raw[8] = raw[8] & 0x3F | 0x80
    return UUID(bytes=bytes(raw))
