"""Finding users by name, email or phone number, none of which is stored in the clear.

Each word of those is stored as a keyed digest, so only a whole word can be looked for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import structlog
from anyascii import anyascii

from storage.crypto.vault import Unreadable, Vault
from storage.model.users import User
from storage.postgres import queries
from storage.postgres.database import Connection, Database, Transaction
from storage.postgres.rows import from_rows, from_sound_rows, page_of_sound_rows
from storage.tables.users.users import Profile, open_profile

log = structlog.get_logger()

_SQL = queries.load(__name__)
_PAGE = 2000
_PHONE_DIGITS = 10  # without the country's code
_TERM_BYTES = 12


@dataclass(frozen=True, slots=True)
class StatusChange:
    """When a user's status was last changed, by whom and, if they are staff, why."""

    at: datetime
    actor: str
    reason: str | None


async def index(tx: Transaction, vault: Vault, found: Sequence[User]) -> None:
    """Make these users' terms those of the profiles that they now have."""
    if not found:
        return
    pairs = [
        (_digest(vault, term), user.id)
        for user in found
        for term in _terms(open_profile(vault, user))
    ]
    await tx.value(_SQL["forget"], [user.id for user in found])
    if pairs:
        await tx.value(_SQL["add"], *zip(*pairs, strict=True))


async def index_older_users(database: Database, vault: Vault) -> None:
    """Work out the terms of the users who were stored by a release that kept none."""
    while True:
        async with database.connection() as conn:
            if not await conn.value(_SQL["any_without_terms"]):
                return
        async with database.transaction("migration", long=True) as tx:
            if not (
                page := from_sound_rows(
                    User, await tx.rows(_SQL["take_without_terms"], _PAGE), metadata={}
                )
            ):
                return  # another process has the rest
            await index(tx, vault, [user for user in page if _is_readable(vault, user)])


async def find(
    conn: Connection, vault: Vault, typed: str, after: str, limit: int
) -> tuple[list[User], str | None]:
    """Return a page of the users who match, and its last id if more follow.

    A user matches by their id, email or phone number, or by having all these words in their name.
    """
    contact = [_digest(vault, term) for term in _contact_terms(typed, typed)]
    # A longer word is likely to be rarer, and so should lead.
    words = sorted(_words(typed), key=len, reverse=True)
    named = [_digest(vault, word) for word in words]
    rows = await conn.rows(_SQL["find"], typed, contact, named, after, limit + 1)
    return page_of_sound_rows(User, rows, limit, "id", metadata={})


async def id_as_stored(conn: Connection, typed: str) -> str:
    """Return the id of the one user who has this id in any case, or else the id as it is."""
    return str(await conn.value(_SQL["id_as_stored"], typed))


async def status_change(conn: Connection, user_id: str) -> StatusChange | None:
    return next(
        iter(from_rows(StatusChange, await conn.rows(_SQL["status_change"], user_id))), None
    )


def _is_readable(vault: Vault, user: User) -> bool:
    try:
        open_profile(vault, user)
    except Unreadable:
        log.error("a user's profile cannot be read, so only their id finds them", user_id=user.id)
        return False
    return True


def _terms(profile: Profile) -> set[str]:
    """O'Brien has the words of both "OBrien" and "O Brien"."""
    name = anyascii(profile.name or "")
    contact = _contact_terms(profile.email or "", profile.phone or "")
    return contact | _words(name) | _words(name.replace("'", " "))


def _words(name: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", anyascii(name).lower().replace("'", "")))


def _contact_terms(email: str, phone: str) -> set[str]:
    number = re.split("[A-Za-z#]", phone)[0]  # without an extension
    parts = {"email": email.casefold(), "phone": re.sub("[^0-9]", "", number)[-_PHONE_DIGITS:]}
    return {f"{kind} {text}" for kind, text in parts.items() if text}


def _digest(vault: Vault, term: str) -> bytes:
    return vault.blind(f"user's term {term}".encode())[:_TERM_BYTES]
