"""The audit, which changes nothing.

It checks the database's invariants, compares the database with the providers, and compares what was
sent with what people asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from actors.pipeline.listing import ProviderPayment, ProviderStatus
from actors.pipeline.processor import Processors
from actors.rules.refusals import Invalid
from actors.rules.schedules import due_dates
from storage.model import identity
from storage.postgres.database import Database
from storage.tables.operations import audit
from storage.tables.operations.audit import DatedSchedule, Finding, ListedPayment, Sums

_MAX_FINDINGS = 1000
_DATES_NAMED = 5
_CLOCK_SKEW = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class AuditReport:
    """The totals that an audit checked, and what it found wrong."""

    sums: Sums
    finding_count: int
    findings: list[Finding]  # the first thousand


async def run_audit(
    database: Database, processors: Processors, first: date = date.min
) -> AuditReport:
    """Audit the payments whose value date is `first` or later."""
    async with database.transaction("audit", long=True) as tx:
        if first > tx.now.date():
            raise Invalid("since", f"{first} is still to come. Give today or an earlier date.")
        since = await audit.begin(tx, first) - _CLOCK_SKEW
        for processor in processors:
            for rail in processor.rails:
                async for page in processor.list_since(rail, since):
                    await audit.add_charges(tx, list(_paid_for_duly(page.payments)))
            async for dispute in processor.list_disputes(since):
                await audit.add_taken_back(tx, dispute.charge.ref, dispute.taken_cents)
            await audit.add_findings(tx, await processor.audit_own_record(since, tx.now))
        async for schedules in audit.dated_schedules(tx, first):
            await audit.add_findings(tx, [f for s in schedules for f in _unaccounted(s, first)])
        findings, count = await audit.findings(tx, first, list(processors.by_name), _MAX_FINDINGS)
        return AuditReport(await audit.sums(tx, first), count, findings)


def _unaccounted(schedule: DatedSchedule, since: date) -> list[Finding]:
    """Find the due dates that a schedule has passed with no payment, in any state."""
    about = ("due_date_unaccounted", schedule.user_id, str(schedule.id))
    if not schedule.versions:
        return [Finding(*about, "The history of its dates is missing, or cannot be read")]
    if schedule.imported:  # the dates before its first payment were paid by another system
        first = schedule.first_planned_id and identity.occurrence_of(schedule.first_planned_id)
        since = max(since, first[1] if first else schedule.next_due)
    owed = due_dates.owed(schedule.versions, since, schedule.next_due)
    if not (missing := [day for day in owed if day not in schedule.due_dates]):
        return []
    named = ", ".join(map(str, missing[:_DATES_NAMED]))
    return [Finding(*about, f"It has no payment for {len(missing)} of its due dates: {named}")]


def _paid_for_duly(page: list[ProviderPayment]) -> Iterator[ListedPayment]:
    """Yield Duly's payments that moved money. Reconciliation makes a break of anyone else's."""
    for each in page:
        if each.origin and each.moves_money:
            whose, settled = (
                (each.origin.user_id, each.origin.payment_id),
                each.status is ProviderStatus.SETTLED,
            )
            yield ListedPayment(each.ref, *whose, each.amount_cents, settled, each.returned_cents)
