"""Calling the core, and holding its rail for as long as it does not answer."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import TypeVar
from uuid import UUID

from actors.commands.methods.providers import OwnAccounts
from actors.pipeline.apis import own_account
from actors.pipeline.processor import Processor
from actors.runtime.quick_retries import retry_quickly
from gateway.core.client import Core
from gateway.core.contract import CoreRecord, ListRequest
from gateway.errors import OutcomeUnknown

_Answer = TypeVar("_Answer")


class CoreConnection:
    """Repeats a call that gets no answer. If the core is then down, it holds the book rail.

    That hold keeps later book payments where they can be cancelled, and raises the alert. The job
    in `own_account` lifts it.
    """

    def __init__(
        self, processor: Processor, client: Core, installation: UUID, own: OwnAccounts
    ) -> None:
        self.name = client.name
        self.client = client
        self.installation = installation
        self.own = own
        self._processor = processor

    async def call(self, call: Callable[[], Awaitable[_Answer]]) -> _Answer:
        """Return the answer to a call that can be repeated, or raise `OutcomeUnknown`."""
        answers: list[_Answer] = []

        async def ask() -> None:
            answers.append(await call())

        if (error := await retry_quickly(ask, ask)) is None:
            return answers[0]
        try:
            await self.check()  # one request that always fails must not stop the others
        except OutcomeUnknown as down:
            await own_account.hold_rails(self._processor, str(down))
        raise error

    async def check(self) -> None:
        await self.client.page(ListRequest(limit=1))

    async def has_account(self, number: str) -> bool:
        return await self.call(partial(self.client.has_account, number))

    async def records_since(self, since: datetime) -> AsyncGenerator[list[CoreRecord], None]:
        """Yield pages of the core's records, newest first."""
        request = ListRequest(since=since)
        while True:
            page = await self.call(partial(self.client.page, request))
            if page.data:
                yield page.data
            if page.next_cursor is None:
                return
            request = ListRequest(since=since, cursor=page.next_cursor)
