"""Finding the strays on a page of a provider's list, and having its processor adopt them.

A stray is a payment that bears this installation's id, and that this database did not send. It
proves that the database is a restored backup, or that a copy of it is running.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfoNotFoundError

import structlog

from actors.pipeline.listing import ProviderPage, ProviderPayment
from actors.pipeline.processor import Processor
from storage.errors import DamagedRow
from storage.postgres.database import Connection
from storage.postgres.failures import note_bad_row
from storage.tables.installation import restore_holds
from storage.tables.installation.restore_holds import AttemptMatch, Evidence

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class PageFindings:
    """What one page of a provider's list had on it."""

    has_recorded: bool  # a payment whose id is in this database
    has_strays: bool
    has_new_strays: bool  # that had not been found before


async def adopt_strays(processor: Processor, page: ProviderPage) -> PageFindings:
    """Hold all releases if the page has a new stray, and then adopt each of its strays."""
    async with processor.deps.database.connection() as conn:
        matches = await match_attempts(conn, page.payments)
        strays = [p for p in page.payments if p.origin and processor.is_stray(p, matches[p.ref])]
        if has_new := any(not matches[stray.ref].known_stray for stray in strays):
            await restore_holds.place(conn, Evidence.STRAY)
    # One that cannot be adopted is not passed over, since its twin under another id would be paid.
    for stray in strays:
        try:
            outcome = await processor.adopt(stray)
        except (DamagedRow, ZoneInfoNotFoundError):
            if origin := stray.origin:
                log.exception("a stray cannot be adopted", payment_id=str(origin.payment_id))
                note_bad_row(origin.user_id, origin.payment_id)
            raise
        log.warning("stray payment", provider_ref=stray.ref, outcome=outcome)
    return PageFindings(any(match.recorded for match in matches.values()), bool(strays), has_new)


async def match_attempts(
    conn: Connection, listed: Sequence[ProviderPayment]
) -> dict[str, AttemptMatch]:
    """Return, by the provider's id, what this database knows of each that Duly made."""
    keys = [(o.user_id, o.payment_id, o.attempt, p.ref) for p in listed if (o := p.origin)]
    return await restore_holds.match_attempts(conn, keys)
