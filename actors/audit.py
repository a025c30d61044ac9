"""Checks the invariants, and this database against the providers. It changes nothing."""

from dataclasses import dataclass
from datetime import date, timedelta

from actors.engine import BANK_RAILS, Providers
from actors.rules.refusals import Invalid
from gateway.bank import Transfer
from gateway.cards import ChargeStatus, ListedCharge
from storage import audit
from storage.audit import Finding, ProviderCharge, Sums
from storage.database import Database

_MAX_FINDINGS = 1000
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Report:
    sums: Sums
    finding_count: int
    findings: list[Finding]  # the first thousand


async def run_audit(database: Database, providers: Providers, first: date = date.min) -> Report:
    """Of the payments whose value date is `first` or later."""
    async with database.transaction("audit", long=True) as tx:
        if first > tx.now.date():
            raise Invalid("since", f"{first} is still to come. Give today or an earlier date.")
        since = await audit.begin(tx, first) - _CLOCK_SKEW
        if providers.cards:
            async for page in providers.cards.list_charges(since):
                await audit.add_charges(tx, [_charge(c) for c in page.charges if c.moved_money])
        if providers.bank:
            for rail in BANK_RAILS:
                async for transfers in providers.bank.list_transfers(rail, since):
                    await audit.add_charges(tx, [c for t in transfers for c in _transfer(t)])
        findings, count = await audit.findings(tx, first, _MAX_FINDINGS)
        return Report(await audit.sums(tx, first), count, findings)


def _charge(charge: ListedCharge) -> ProviderCharge:
    request, succeeded = charge.request, charge.status is ChargeStatus.SUCCEEDED
    return ProviderCharge(
        charge.ref, request.user_id, request.payment_id, request.amount_cents, succeeded
    )


def _transfer(transfer: Transfer) -> list[ProviderCharge]:
    """One that Duly did not make is found by the end of day, as a break."""
    if (origin := transfer.origin) is None or transfer.rejected or transfer.return_code:
        return []
    settled = transfer.settled_at is not None
    return [
        ProviderCharge(
            transfer.ref, origin.user_id, origin.payment_id, transfer.amount_cents, settled
        )
    ]
