"""What `duly migrate` says of stored schedules and payments that this version sends otherwise."""

from dataclasses import dataclass, field

from actors.rules.sending import references
from storage.model.payments import Direction
from storage.postgres.database import Connection
from storage.tables.operations import stored_terms
from storage.tables.operations.stored_terms import StoredTerms

_NO_TEL = (
    "Its mandate was given by telephone, and this site's bank cannot send TEL entries. Record a "
    "written or an online mandate."
)
_AS_TEL = "Its mandate was given by telephone."


@dataclass(frozen=True, slots=True)
class Affected:
    """A schedule or a payment that an upgrade bears on, and why."""

    kind: str
    user_id: str
    id: str
    why: str


@dataclass(frozen=True, slots=True)
class UpgradeReport:
    """What will be parked when it comes due, and what will go as TEL and no longer as PPD."""

    will_park: list[Affected] = field(default_factory=list)
    will_go_as_tel: list[Affected] = field(default_factory=list)


async def upgrade_report(conn: Connection, *, sends_tel: bool) -> UpgradeReport:
    report = UpgradeReport()
    async for credit in stored_terms.credits_with_references(conn):
        if fault := references.why_rail_cannot_carry(
            credit.rail, Direction.CREDIT, credit.reference, has_addenda=credit.has_addenda
        ):
            report.will_park.append(_affected(credit, fault))
    by_telephone = report.will_go_as_tel if sends_tel else report.will_park
    async for debit in stored_terms.debits_by_telephone(conn):
        by_telephone.append(_affected(debit, _AS_TEL if sends_tel else _NO_TEL))
    return report


def _affected(terms: StoredTerms, why: str) -> Affected:
    return Affected(terms.kind, terms.user_id, str(terms.id), why)
