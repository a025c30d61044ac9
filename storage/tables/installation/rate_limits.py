"""The providers' rate limits, which all processes share."""

from datetime import timedelta

from storage.postgres import queries
from storage.postgres.database import Connection

_SQL = queries.load(__name__)


async def take_turns(conn: Connection, endpoint: str, span: timedelta) -> tuple[timedelta, int]:
    """Reserve the endpoint's next free `span` of time.

    Return how long it is until that begins, and how many daemons are running.
    """
    (row,) = await conn.rows(_SQL["take_turns"], endpoint, span)
    return row["wait"], row["processes"]


async def take_if_rested(conn: Connection, name: str, rest: timedelta) -> bool:
    """Take a turn at something, unless any process has taken one within `rest`."""
    return await conn.value(_SQL["take_if_rested"], name, rest) is not None


async def delay_turns(conn: Connection, endpoint: str, delay: timedelta) -> None:
    await conn.value(_SQL["delay_turns"], endpoint, delay)
