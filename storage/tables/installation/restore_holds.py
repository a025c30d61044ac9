"""The restore guard's records: restore holds and stray charges."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from enum import StrEnum
from uuid import UUID

import structlog

from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_rows

log = structlog.get_logger()

_SQL = queries.load(__name__)


class Evidence(StrEnum):
    """Why a restore hold was placed. The `releases_held` alert shows it."""

    OTHER_CLUSTER = "the database is in another cluster"
    OTHER_DATABASE = "the data is in another database"
    LOADED_FROM_DUMP = "the data was loaded from a dump"
    NEW_TIMELINE = "the database is on a new timeline"
    LOST_COMMIT = "the database has lost a commit"
    STRAY = "a provider has payments that are not here"
    USED_KEY = "another copy has used a payment's key"
    FILE_RECORD = "the record of files is ahead"
    FILE_NUMBER = "another copy has used a file's number"
    OPERATOR = "an operator reported a restore"


@dataclass(frozen=True, slots=True)
class AttemptMatch:
    """What this database knows of a charge that a provider has listed."""

    provider_ref: str
    recorded: bool  # as an attempt's
    claimed: bool  # its attempt is here, with this id or another or none
    awaited: bool  # its attempt is here, unfinished, and has no id yet
    known_stray: bool


class StrayOutcome(StrEnum):
    """What the restore guard did with a stray."""

    ADOPTED = "adopted"
    WITHDRAWN = "withdrawn"
    UNMATCHED = "unmatched"


@dataclass(frozen=True, slots=True)
class Stray:
    """A charge that a provider has for this installation, with no record here of its sending."""

    user_id: str
    provider_ref: str
    payment_id: UUID
    amount_cents: int
    outcome: StrayOutcome


async def match_attempts(
    conn: Connection, charges: Sequence[tuple[str, UUID, int, str]]
) -> dict[str, AttemptMatch]:
    """Look up each (user, payment, attempt, provider's id), and key the results by the last."""
    rows = await conn.rows(_SQL["match_attempts"], *zip(*charges, strict=True)) if charges else []
    return {found.provider_ref: found for found in from_rows(AttemptMatch, rows)}


async def place(conn: Connection, evidence: Evidence | None = None) -> bool:
    """Place a restore hold, or return False if one is already in force."""
    if placed := await conn.value(_SQL["place"], evidence) is not None:
        log.critical("releases are held", evidence=evidence)
    return placed


async def is_in_force(conn: Connection) -> bool:
    return bool(await conn.value(_SQL["is_in_force"]))


async def lift(tx: Transaction, because: str) -> bool:
    """Lift the restore hold, or return False if none is in force."""
    return await tx.value(_SQL["lift"], because) is not None


async def add_stray(tx: Transaction, stray: Stray) -> None:
    await tx.value(_SQL["add_stray"], *astuple(stray))


async def payable_strays(conn: Connection) -> int:
    """Count the strays whose payments could still be paid a second time from here."""
    return int(await conn.value(_SQL["payable_strays"]))


async def unmatched(conn: Connection, limit: int) -> list[Stray]:
    return from_rows(Stray, await conn.rows(_SQL["unmatched"], limit))


async def resolve(tx: Transaction, provider_ref: str, resolution: str) -> bool:
    """Resolve an unmatched stray, or return False if no such stray is waiting."""
    return await tx.value(_SQL["resolve"], provider_ref, resolution) is not None


async def has_unmatched(conn: Connection, user_id: str, payment_id: UUID) -> bool:
    """Whether a provider has made this payment by an attempt that could not be adopted."""
    return bool(await conn.value(_SQL["has_unmatched"], user_id, payment_id))
