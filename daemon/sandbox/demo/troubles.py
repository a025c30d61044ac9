"""A few made-up people and the things that go wrong for them, for exploring the console."""

from datetime import date, time
from typing import Any

from daemon.api.tokens import Scope
from daemon.sandbox.demo.calls import advance, call
from daemon.serve import Daemon
from timers.local import LocalTime, local_date
from timers.rails import RAIL_ZONE, Rail

_MORNING = LocalTime(time(9, 15), RAIL_ZONE)
_NAMES = {
    "M1001": "Ana Ortiz",
    "M1002": "Ben Okafor",
    "M1003": "Cho Lindqvist",
    "ACME": "Acme Bakery",
}


async def stage(daemon: Daemon) -> None:
    """Leave a decline, a return, a dispute, a frozen user, an approval and an override."""
    store = daemon.services.store
    async with store.database.connection() as conn:
        moment = await daemon.services.moment(conn)
    calendar, today = moment.timetable.calendar(Rail.ACH), local_date(moment.now, RAIL_ZONE)
    due, last, payday = (calendar.shift(today, days) for days in (2, 5, 6))
    for number, (user, name) in enumerate(_NAMES.items()):
        profile = {
            "name": name,
            "email": f"{name.split()[0].lower()}@example.com",
            "phone": f"202-555-010{number}",
        }
        await call(daemon, "PUT", f"/v1/user?user_id={user}", profile)

    async def save(user: str, **method: object) -> str:
        return str(
            (await call(daemon, "POST", f"/v1/payment-methods?user_id={user}", method))["id"]
        )

    async def card(user: str, number: str) -> str:
        return await save(
            user, type="card", number=number, exp_month=12, exp_year=today.year + 3, cvc="123"
        )

    async def account(user: str, number: str, holder: str) -> str:
        numbers = {"routing_number": "021000021", "account_number": number}
        return await save(user, type="bank_account", holder_name=holder, verified=True, **numbers)

    async def monthly(
        user: str, name: str, merchant: str, cents: int, method_id: str, start: date = due
    ) -> None:
        terms = {
            "name": name,
            "merchant": merchant,
            "amount_cents": cents,
            "payment_method_id": method_id,
        }
        dates = {"start": start, "repeat": {"every": "month"}}
        await call(daemon, "POST", f"/v1/schedules?user_id={user}", terms | dates)

    async def pay(user: str, merchant: str, cents: int, method_id: str, **terms: object) -> Any:
        terms |= {"merchant": merchant, "amount_cents": cents, "payment_method_id": method_id}
        return await call(daemon, "POST", f"/v1/payments?user_id={user}", terms)

    await monthly(
        "M1001",
        "Car loan",
        "Lakeside Loans",
        31250,
        await account("M1001", "44007701", _NAMES["M1001"]),
    )
    await monthly(
        "M1001", "Gym", "Northside Gym", 4500, await card("M1001", "4000000000009995"), last
    )
    await monthly(
        "M1002", "Insurance", "Harbor Mutual", 11800, await card("M1002", "4000000000009987")
    )
    visa = await card("M1002", "4242424242424242")
    disputed = await pay("M1002", "City Water", 6420, visa)
    await monthly(
        "M1003",
        "Rent",
        "Elm Street Lofts",
        142500,
        await account("M1003", "44003003", _NAMES["M1003"]),
    )
    await call(
        daemon,
        "POST",
        "/users/freeze",
        {"user_id": "M1003", "reason": "Her phone was stolen"},
        "sam",
        Scope.SUPPORT,
    )
    await call(daemon, "PUT", "/v1/user?user_id=ACME", {"approval_over_cents": 500000})
    supplier = await account("ACME", "44005005", "Millstone Flour")
    credit = {"direction": "credit", "value_date": payday, "submitted_by": "dana"}
    await pay("ACME", "Millstone Flour", 1840000, supplier, **credit)
    await advance(daemon, _MORNING.on(last))

    attempts = (await call(daemon, "GET", f"/v1/payments/{disputed['id']}?user_id=M1002"))[
        "attempts"
    ]
    await call(daemon, "POST", "/simulator/dispute", {"provider_ref": attempts[0]["provider_ref"]})
    await advance(daemon, LocalTime(time(9, 30), RAIL_ZONE).on(last))
    window = moment.timetable.windows_on(Rail.WIRE, last)[-1].name
    override = {"action": "close", "rail": "wire", "business_date": last, "window": window}
    await call(
        daemon, "POST", "/overrides", override | {"reason": "The bank's wire desk is down"}, "ana"
    )
