"""Checking a Nacha file against what its user may originate."""

from dataclasses import dataclass, field

from actors.commands.batches.loading import LineMessage
from actors.rules.originators import permissions as rules
from actors.rules.originators.permissions import OwnCompany
from gateway.nacha.reading import ParsedEntry
from storage.model.users import User
from storage.postgres.database import Connection
from storage.tables.originators import originators

_MOST_COMPANIES = 1000


@dataclass(slots=True)
class Origination:
    """What a file does that needs its user's permission, each with the first line that does it."""

    company_ids: dict[str, int] = field(default_factory=dict)
    company_names: dict[str, int] = field(default_factory=dict)
    first_debit: int | None = None

    def add(self, placed: ParsedEntry) -> None:
        """Note an entry. A reversal need not be noted, since it goes as its original did."""
        assert placed.batch
        self.company_ids.setdefault(placed.batch.company_id, placed.line)
        self.company_names.setdefault(placed.batch.company_name, placed.line)
        if not placed.entry.is_credit:
            self.first_debit = self.first_debit or placed.line

    async def faults(self, conn: Connection, user: User, own: OwnCompany) -> list[LineMessage]:
        """Return each reason for which this user may not send the file."""
        if len(self.company_ids) > _MOST_COMPANIES and not user.company_ids:
            return [(1, f"A first file may have up to {_MOST_COMPANIES:,} company ids. Split it.")]
        of_others = await originators.ids_of_others(conn, user.id, self.company_ids)
        is_first = not (user.company_ids or await originators.has_sent_a_file(conn, user.id))
        found = [
            (
                line,
                rules.why_not_their_id(
                    user,
                    company_id,
                    own,
                    is_anothers=company_id in of_others,
                    is_first_file=is_first,
                ),
            )
            for company_id, line in self.company_ids.items()
        ]
        for name, line in self.company_names.items():
            fault = rules.why_not_their_name(user, name, own)
            if fault and not await originators.has_used_name(conn, user.id, name):
                found.append((line, fault))
        if self.first_debit:
            found.append((self.first_debit, rules.why_no_debits(user)))
        return [(line, fault) for line, fault in found if fault]
