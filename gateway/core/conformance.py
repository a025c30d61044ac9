"""The test of an operator's core against the contract. It moves a few cents, and moves them back.

The contract shows no balances. If the second account begins empty, the test can tell that it ends
empty. Otherwise the operator must see that both accounts end where they began.
"""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import orjson
import trio

from gateway.core.client import Core, signed_headers
from gateway.core.contract import (
    DESCRIPTION_WIDTH,
    CoreRecord,
    CoreRequest,
    Decline,
    ListRequest,
    TransferStatus,
    VoidRequest,
)
from gateway.http_pool import HttpPool

_AT_ONCE = 8
_RACES = 12
_MORE_THAN_ANY_BALANCE = 9_999_999_999_99
_CLOCK_TOLERANCE = timedelta(minutes=1)
_NO_SUCH_ACCOUNT = "DULY-NO-SUCH-ACCOUNT"
_CONTEXT = orjson.dumps({"test": 'quotes " \\ and Zoë', "padding": "x" * 3900}).decode()


class Nonconforming(Exception):
    """The core has not done as the contract says. The message says what was expected."""


def _expect(holds: bool, expectation: str) -> None:
    if not holds:
        raise Nonconforming(expectation)


class ContractTest:
    """Checks a core, with two test accounts. The first must have a dollar, and no overdraft."""

    def __init__(self, http: HttpPool, key: str, first: str, second: str) -> None:
        self._http, self._key, self._first, self._second = http, key, first, second
        self._core = Core(http, key)
        self._run = uuid4().hex
        self._asked: list[CoreRequest] = []
        self._began_empty = False

    def checks(self) -> list[tuple[str, Callable[[], Awaitable[str]]]]:
        """Return each check by name. A later one rests on those before it."""
        return [
            ("Signature", self._refuses_bad_signatures),
            ("Accounts", self._knows_its_accounts),
            ("Transfer", self._posts_a_transfer),
            ("Repeat", self._posts_a_key_once),
            ("Race", self._posts_once_under_a_race),
            ("Void", self._refuses_a_void_key),
            ("Decline", self._declines_for_good),
            ("List", self._lists_every_record),
        ]

    async def move_back(self) -> str:
        """Undo each transfer that was posted, whichever check made it."""
        cents = 0
        for asked in self._asked:
            if (record := await self._core.void(asked.key)).status is TransferStatus.POSTED:
                cents += (record.amount_cents or 0) * (
                    1 if record.from_account == self._first else -1
                )
        _expect(
            not cents or await self._moves_back(cents),
            f"The second account does not have the {cents} cents that were posted to it. A posted "
            "transfer must move its whole amount. Compare both balances with what they were.",
        )
        if not self._began_empty:
            return f"{cents} cents went back. Check that both balances are as they were."
        _expect(
            not await self._moves_back(1),
            "The second account has more than was posted to it. A repeated or void key must move "
            "nothing. Put both balances back as they were.",
        )
        return f"{cents} cents went back, and the second account is empty again."

    async def _moves_back(self, cents: int) -> bool:
        back = self._request(cents, from_account=self._second, to_account=self._first)
        return (await self._core.transfer(back)).status is TransferStatus.POSTED

    async def _refuses_bad_signatures(self) -> str:
        now = datetime.now(UTC)
        void = VoidRequest(key=f"duly-test:{self._run}:unsigned").model_dump_json().encode()
        transfer = self._request(1).model_dump_json().encode()
        for name, body in (("list", b"{}"), ("void", void), ("transfer", transfer)):
            for fault, headers in {
                "no signature": {"content-type": "application/json"},
                "another key": signed_headers(f"{self._key}x", body, now),
                "the signature of another body": signed_headers(self._key, body + b" ", now),
                "an old timestamp": signed_headers(self._key, body, now - timedelta(minutes=6)),
                "a future timestamp": signed_headers(self._key, body, now + timedelta(minutes=6)),
            }.items():
                status = (
                    await self._http.send(name, "POST", f"/{name}", headers, body)
                ).status_code
                _expect(status == 401, f"/{name} with {fault} was answered {status}, and not 401.")
        return "A request that is not rightly signed is refused."

    async def _knows_its_accounts(self) -> str:
        for account in (self._first, self._second):
            _expect(await self._core.has_account(account), f"The core has no account {account}.")
        _expect(
            not await self._core.has_account(_NO_SUCH_ACCOUNT),
            "A list for an account that does not exist must be answered 422, `unknown_account`.",
        )
        return "It has both accounts, and says when it has no such account."

    async def _posts_a_transfer(self) -> str:
        self._began_empty = not await self._moves_back(1)
        record = await self._core.transfer(asked := self._request(1))
        _expect(
            record.status is TransferStatus.POSTED,
            f"One cent was {record.status} ({record.reason}). Put a dollar in the first account.",
        )
        _expect(record.request() == asked, "The record must repeat every field of the request.")
        is_now = abs(record.created_at - datetime.now(UTC)) < _CLOCK_TOLERANCE
        _expect(is_now, f"`created_at` is {record.created_at}, over a minute from this clock.")
        return "A transfer is posted, and its record repeats the request."

    async def _posts_a_key_once(self) -> str:
        first = await self._core.transfer(asked := self._request(2))
        await trio.sleep(1.1)  # so that a second record would show in a time of whole seconds
        for what, again in (
            ("the same request", asked),
            ("another amount", asked.model_copy(update={"amount_cents": 3})),
        ):
            is_first = await self._core.transfer(again) == first
            _expect(is_first, f"A used key with {what} must be answered with the first record.")
        _expect(await self._core.void(asked.key) == first, "A void must leave a used key as it is.")
        await self._expect_one_record(first)
        return "A key that has been used is always answered with its first record."

    async def _posts_once_under_a_race(self) -> str:
        for with_void in (False, True) * (_RACES // 2):
            asked, answers = self._request(1), list[CoreRecord]()
            calls = [partial(self._core.transfer, asked)] * _AT_ONCE
            calls[1:1] = [partial(self._core.void, asked.key)] * with_void

            async def ask(
                call: Callable[[], Awaitable[CoreRecord]], into: list[CoreRecord]
            ) -> None:
                into.append(await call())

            async with trio.open_nursery() as nursery:
                for call in calls:
                    nursery.start_soon(ask, call, answers)
            _expect(len(set(answers)) == 1, "Calls at once with one key must all get one record.")
            await self._expect_one_record(answers[0])
        return "Calls that race with one key all get one record."

    async def _refuses_a_void_key(self) -> str:
        void = await self._core.void((asked := self._request(5)).key)
        _expect(void.status is TransferStatus.VOID, "A void of a new key must be answered `void`.")
        is_refused = await self._core.transfer(asked) == void
        _expect(is_refused, "A transfer with a void key must be answered with the void record.")
        await self._expect_one_record(void)
        return "A key that was voided first moves nothing later."

    async def _declines_for_good(self) -> str:
        for reason, asked in (
            (Decline.INSUFFICIENT_FUNDS, self._request(_MORE_THAN_ANY_BALANCE)),
            (Decline.UNKNOWN_ACCOUNT, self._request(6, to_account=_NO_SUCH_ACCOUNT)),
        ):
            record = await self._core.transfer(asked)
            _expect(record.reason is reason, f"A transfer had to be declined as `{reason}`.")
            payable = asked.model_copy(update={"amount_cents": 6, "to_account": self._second})
            _expect(await self._core.transfer(payable) == record, "A declined key must stay so.")
            await self._expect_one_record(record)
        return "A decline gives its reason, and its key stays declined."

    async def _lists_every_record(self) -> str:
        made = [record for each in self._asked if (record := await self._core.find(each.key))]
        since = min(record.created_at for record in made)
        listed = await self._all(ListRequest(since=since, limit=2))
        ours = [record for record in listed if record in made]
        _expect(len(ours) == len(set(ours)) == len(made), "The pages must have each record once.")
        times = [record.created_at for record in listed]
        _expect(times == sorted(times, reverse=True), "The newest record must come first.")
        later = await self._all(ListRequest(since=max(times) + timedelta(days=1)))
        _expect(min(times) >= since and not later, "No record may be older than `since`.")
        of_second = await self._all(ListRequest(since=since, account=self._second))
        expected = {
            record for record in made if self._second in (record.from_account, record.to_account)
        }
        _expect(set(of_second) & set(made) == expected, "`account` must select just its records.")
        return "Its pages have every record once, newest first."

    async def _all(self, request: ListRequest) -> list[CoreRecord]:
        found: list[CoreRecord] = []
        while True:
            page = await self._core.page(request)
            _expect(len(page.data) <= request.limit, "A page may have no more than `limit`.")
            _expect(not set(page.data) & set(found), "The pages must have each record once.")
            found += page.data
            if page.next_cursor is None:
                return found
            _expect(page.next_cursor != request.cursor, "`next_cursor` must lead to a new page.")
            await self._core.void(f"duly-test:{uuid4().hex}")  # which must not shift the pages
            request = request.model_copy(update={"cursor": page.next_cursor})

    async def _expect_one_record(self, record: CoreRecord) -> None:
        listed = (await self._core.page(ListRequest(key=record.key))).data
        _expect(listed == [record], "A list for a key must have its one record, and no other.")

    def _request(self, cents: int, **accounts: str) -> CoreRequest:
        self._asked.append(
            CoreRequest(
                key=f"duly-test:{self._run}:" + f"{len(self._asked)}".zfill(77),
                amount_cents=cents,
                description="Duly's test of the contract".ljust(DESCRIPTION_WIDTH, "."),
                context=_CONTEXT,
                **{"from_account": self._first, "to_account": self._second} | accounts,
            )
        )
        return self._asked[-1]
