"""Checks the invariants, and this database against the provider. It changes nothing."""

from dataclasses import dataclass
from datetime import timedelta

from gateway.cards import CardProvider, ChargeStatus, ListedCharge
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


async def run_audit(database: Database, cards: CardProvider) -> Report:
    async with database.transaction("audit", long=True) as tx:
        installed_at = await audit.begin(tx)
        async for page in cards.list_charges(installed_at - _CLOCK_SKEW):
            await audit.add_charges(tx, [_copy(c) for c in page.charges if c.moved_money])
        findings, count = await audit.findings(tx, _MAX_FINDINGS)
        return Report(await audit.sums(tx), count, findings)


def _copy(charge: ListedCharge) -> ProviderCharge:
    request, succeeded = charge.request, charge.status is ChargeStatus.SUCCEEDED
    return ProviderCharge(
        charge.ref, request.user_id, request.payment_id, request.amount_cents, succeeded
    )
