"""Keeps the busy tables small. Nothing in the financial or audit record is ever deleted."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

import trio

from storage import installation, payments, replies
from storage.database import Database, Session
from storage.leases import Duty

NAME = "housekeeping"

_EVERY = timedelta(minutes=10)
_ARCHIVED_AFTER = timedelta(days=7)  # by when nearly all returns have come
_PAGE = 200


class Housekeeper:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def attend(self, _duty: Duty) -> datetime:
        async with self._database.session() as session:
            now = (await installation.status(session)).now
        before = (now - _ARCHIVED_AFTER).date()
        await self._in_pages(lambda session: replies.prune(session, _PAGE))
        await self._in_pages(lambda session: payments.archive(session, before, _PAGE))
        return now + _EVERY

    async def _in_pages(self, chore: Callable[[Session], Awaitable[int]]) -> None:
        while True:
            began = trio.current_time()
            async with self._database.session() as session:
                if await chore(session) < _PAGE:
                    return
            await trio.sleep(trio.current_time() - began)  # half of the time is left to others
