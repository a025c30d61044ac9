"""From a payment's request to an entry, and from an entry and its file back to a transfer."""

from dataclasses import replace
from datetime import datetime

import orjson

from actors.commands.batches import entries
from actors.processors.nacha.archive import EntryOwner
from gateway import remittance
from gateway.bank import BankAccount, EntryClass, Origin, Receiver, Transfer, TransferRequest
from gateway.nacha.reading import ParsedEntry
from gateway.nacha.records import (
    ACCOUNT_TYPES,
    BatchHeader,
    Entry,
    Originator,
    remittance_addenda,
    transaction_code,
)
from storage.crypto.vault import Vault
from storage.tables.rails.ach_entries import StoredEntry, WindowKey
from storage.tables.rails.ach_files import AchFile, FileState
from timers.local import local_date
from timers.rails import RAIL_ZONE, Rail

# An entry has this for its return code if the bank rejected it, and took the rest of its file.
REJECTED = "REJ"
_SAY_IF_RECURRING = (EntryClass.TEL, EntryClass.WEB)


def ref_of(request: TransferRequest) -> str:
    return f"entry_{request.payment_id.hex}_{request.attempt}"


def for_payment(
    request: TransferRequest, receiver: Receiver, us: Originator, vault: Vault, now: datetime
) -> StoredEntry:
    """Build the entry for a payment's request, with the header of the batch that it belongs in."""
    assert request.entry_class
    assert request.window_date
    assert request.window_name
    company, kind = request.company, request.entry_class
    batch = BatchHeader(
        company_name=us.company_name if request.is_in_operators_name else request.merchant,
        company_id=us.company_id,
        entry_class=kind,
        description=request.entry_description or "PAYMENT",
    )
    if company:
        batch = replace(
            batch,
            company_name=company.name,
            company_id=company.id or us.company_id,
            discretionary_data=company.discretionary_data,
            descriptive_date=company.descriptive_date,
        )
    carried = remittance.for_ach(request, receiver)
    record = replace(
        _record(receiver, credit=request.credit, amount_cents=request.amount_cents),
        identification=carried.identification or ("" if company else remittance.own_id(request)),
        discretionary_data=("R" if request.scheduled else "S") if kind in _SAY_IF_RECURRING else "",
        name=receiver.payer_name or receiver.name if kind is EntryClass.CIE else receiver.name,
        addenda=remittance_addenda(carried.addenda),
    )
    whose = (request.user_id, request.payment_id, request.attempt, request.scheduled)
    owner = EntryOwner(
        ref_of(request), *whose, request.token, request.merchant, request.original_payment_id
    )
    return _stored(
        owner, batch, record, WindowKey(request.window_date, request.window_name), vault, now
    )


def for_prenote(
    owner: EntryOwner,
    receiver: Receiver,
    window: WindowKey,
    us: Originator,
    vault: Vault,
    now: datetime,
) -> StoredEntry:
    """Build the zero-dollar entry that asks the RDFI to validate an account."""
    kind = EntryClass.CCD if receiver.is_business else EntryClass.PPD
    batch = BatchHeader(us.company_name, us.company_id, kind, "PRENOTE")
    return _stored(
        owner, batch, _record(receiver, credit=False, amount_cents=0), window, vault, now
    )


def recovered(owner: EntryOwner, placed: ParsedEntry, file: AchFile, vault: Vault) -> StoredEntry:
    """Rebuild a stored entry from a file in the record."""
    assert placed.batch
    window = WindowKey(file.window_date, file.window_name)
    stored = _stored(owner, placed.batch, placed.entry, window, vault, file.created_at)
    return replace(stored, file_number=file.number, trace_number=placed.entry.trace_number)


def open_record(vault: Vault, entry: StoredEntry) -> Entry:
    """Decrypt an entry's detail record, which has the account's numbers."""
    fields = orjson.loads(vault.open(entry.sealed_record, f"ach_entries/{entry.ref}"))
    return Entry(**fields | {"addenda": tuple(fields["addenda"])})


def account_of(record: Entry) -> BankAccount:
    return BankAccount(record.routing_number, record.account_number, ACCOUNT_TYPES[record.code[0]])


def batch_of(entry: StoredEntry) -> BatchHeader:
    return BatchHeader(**orjson.loads(entry.batch))


def as_stray(entry: StoredEntry, file: AchFile | None, now: datetime) -> Transfer:
    """Return a recovered entry as a transfer, with the batch header that a reversal must repeat."""
    return replace(as_transfer(entry, file, now), company=entries.company(batch_of(entry)))


def as_transfer(entry: StoredEntry, file: AchFile | None, now: datetime) -> Transfer:
    """Return an entry as a transfer, whose status comes from its file.

    No bank says that an entry has settled. It has, once its file is acknowledged and its settlement
    time has come.
    """
    origin = None
    if entry.user_id and entry.payment_id and entry.attempt:
        whose = (entry.user_id, entry.payment_id, entry.attempt)
        origin = Origin(*whose, entry.scheduled, entry.original_payment_id)
    transfer = Transfer(
        ref=entry.ref,
        rail=Rail.ACH,
        origin=origin,
        credit=entry.credit,
        amount_cents=entry.amount_cents,
        token=entry.token,
        merchant=entry.merchant,
        created_at=entry.created_at,
        trace_number=entry.trace_number,
        rejected=entry.abandoned,
        return_code=entry.return_code,
        pushed=True,
    )
    if entry.return_code == REJECTED:
        return replace(transfer, rejected=True, return_code=None)
    if file is None:
        return transfer
    taken = file.state is FileState.ACKNOWLEDGED or entry.return_code is not None
    return replace(
        transfer,
        acknowledged_at=file.acknowledged_at,
        cycle_date=file.business_date,
        effective_date=local_date(file.settles_at, RAIL_ZONE),
        settles_at=file.settles_at,
        settled_at=file.settles_at if taken and file.settles_at <= now else None,
        rejected=file.state is FileState.REJECTED and not taken,
    )


def _record(receiver: Receiver, *, credit: bool, amount_cents: int) -> Entry:
    account = receiver.account
    assert account
    code = transaction_code(account.account_type, credit=credit, prenote=not amount_cents)
    return Entry(
        code, account.routing_number, account.account_number, amount_cents, "", receiver.name
    )


def _stored(
    owner: EntryOwner,
    batch: BatchHeader,
    record: Entry,
    window: WindowKey,
    vault: Vault,
    now: datetime,
) -> StoredEntry:
    return StoredEntry(
        ref=owner.ref,
        user_id=owner.user_id,
        payment_id=owner.payment_id,
        attempt=owner.attempt,
        scheduled=owner.scheduled,
        token=owner.token,
        merchant=owner.merchant,
        credit=record.is_credit,
        amount_cents=record.amount_cents,
        batch=orjson.dumps(batch).decode(),
        sealed_record=vault.seal(orjson.dumps(record), f"ach_entries/{owner.ref}"),
        window_date=window.date,
        window_name=window.name,
        created_at=now,
        original_payment_id=owner.original_payment_id,
    )
