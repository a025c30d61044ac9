"""Users, and their sealed profiles."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import orjson

from storage.crypto.vault import Vault
from storage.model.users import User, UserStatus
from storage.postgres import queries
from storage.postgres.database import Connection, Transaction
from storage.postgres.rows import from_row, from_rows, from_sound_rows, page_of_sound_rows

_SQL = queries.load(__name__)


@dataclass(frozen=True, slots=True, repr=False)
class Profile:
    """A user's personal details, which are stored only encrypted."""

    name: str | None = None
    email: str | None = None
    phone: str | None = None
    address: str | dict[str, str] | None = None


def open_profile(vault: Vault, user: User) -> Profile:
    if user.sealed_profile is None:
        return Profile()
    return Profile(**orjson.loads(vault.open(user.sealed_profile, f"users/{user.id}")))


def seal_profile(vault: Vault, user_id: str, profile: Profile) -> bytes:
    return vault.seal(orjson.dumps(profile), f"users/{user_id}")


async def get(conn: Connection, user_id: str) -> User:
    """Return a user. The issuer of tokens says who exists, so one with no row has the defaults."""
    return (await existing(conn, [user_id])).get(user_id) or User(user_id)


async def existing(conn: Connection, ids: Collection[str]) -> dict[str, User]:
    return {user.id: user for user in from_rows(User, await conn.rows(_SQL["get"], list(ids)))}


async def sound(conn: Connection, ids: Collection[str]) -> dict[str, User]:
    """Return these users for a loop over many, leaving out any whose row is damaged."""
    rows = await conn.rows(_SQL["get"], list(ids))
    return {user.id: user for user in from_sound_rows(User, rows)}


async def statuses(conn: Connection, ids: Collection[str]) -> dict[str, UserStatus]:
    return {row["id"]: UserStatus(row["status"]) for row in await conn.rows(_SQL["get"], list(ids))}


async def page(conn: Connection, after: str, limit: int) -> tuple[list[User], str | None]:
    """Return a page of users, less any that is damaged, and its last id if more follow."""
    rows = await conn.rows(_SQL["page"], after, limit + 1)
    return page_of_sound_rows(User, rows, limit, "id")


async def lock(tx: Transaction, user_id: str) -> User:
    """Lock a user, adding the row if need be.

    Every command takes this lock first, then a schedule's, then a payment's.
    """
    while (row := await tx.row(_SQL["lock"], user_id)) is None:
        await add(tx, [User(user_id)])
    return from_row(User, row)


async def add(tx: Transaction, users: Sequence[User]) -> None:
    await tx.value(_SQL["add"], users)


async def save(tx: Transaction, users: Sequence[User]) -> None:
    await tx.value(_SQL["save"], users)


async def add_profiles(tx: Transaction, users: Sequence[User]) -> None:
    """Write only the profiles, so that a freeze or a limit set since they were read stands."""
    await tx.value(_SQL["add_profiles"], users)
