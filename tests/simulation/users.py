"""What users and the operator's backend do, and a diary of all that Duly agreed to."""

from dataclasses import replace
from datetime import datetime, timedelta

import orjson

from tests.rig.nacha import payroll
from tests.simulation.plan import CAP_CENTS, DAILY_LIMIT_CENTS, FIRST_DAY

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_HEADER = (
    "user_id,name,merchant,amount,start,repeat,rail,direction,"
    "gateway_customer,gateway_token,last4,expires,routing_number,account_number"
)
_EVENTS_USER = "events"


class Users:
    def __init__(self, site, plan):
        self.diary = {
            "schedules": {},
            "singles": {},
            "events": {},
            "stops": [],
            "limits": {},
            "freezes": {},
            "wages": {},
            "closed_days": set(),
            "outages": [],
            "restores": [],
        }
        self._site, self._plan = site, plan
        self._ids = {}

    async def move_in(self):
        site, rows = self._site, []
        for number, order in enumerate(self._plan.orders):
            when = f"{order.start},{order.every}ly"
            terms = f"{order.merchant},{order.cents / 100:.2f},{when},{order.rail}"
            method = f"cus_{order.user},pm_{number},{order.ending},2035-12,,"
            method = method if order.rail == "card" else f",,,,021000021,{number + 1}{order.ending}"
            direction = "credit" if order.credit else "debit"
            rows.append(f"{order.user},{order.name},{terms},{direction},{method}")
        await site.world.load(rows, _HEADER)
        found = await site.sql(
            "select json_object_agg(name, array[id, payment_method_id]) from schedules"
        )
        self._ids = orjson.loads(found)
        for order in self._plan.orders:
            self._note(order, self._ids[order.name][0])
        for user in self._plan.limited_users:
            await site.ask("PUT", "/v1/user", {"daily_limit_cents": DAILY_LIMIT_CENTS}, user=user)
            self.diary["limits"][user] = DAILY_LIMIT_CENTS
        card = {"type": "card", "token": "pm_card_visa"}
        card = (await site.ask("POST", "/v1/payment-methods", card, user=_EVENTS_USER)).json()
        for when in ({"type": "bill", "pay": "total"}, {"type": "deposit", "percent": 10}):
            body = {
                "name": when["type"],
                "payment_method_id": card["id"],
                "max_amount_cents": CAP_CENTS,
            }
            body["when"] = when | {"account": "a"}
            (await site.ask("POST", "/v1/schedules", body, user=_EVENTS_USER)).raise_for_status()

    async def act(self, action, day):
        order = self._plan.orders[action.order]
        await getattr(self, f"_{action.kind.replace(' ', '_')}")(order, action.number, day)

    def _note(self, order, schedule_id):
        self.diary["schedules"][schedule_id] = {
            "user": order.user,
            "every": order.every,
            "start": order.start,
            "days": {order.start.weekday() if order.every == "week" else order.start.day},
            "amounts": {order.cents},
            "pauses": [],
            "closed_at": None,
            "closes_its_account": order.ending == "7702",
        }

    async def _change(self, order, method, suffix="", body=None, key=None):
        """The schedule's entry in the diary, if the change was taken."""
        schedule_id = self._ids[order.name][0]
        path = f"/v1/schedules/{schedule_id}{suffix}"
        response = await self._site.ask(method, path, body, key=key, user=order.user)
        return self.diary["schedules"][schedule_id] if response.is_success else None

    async def _stopped(self, how, condition):
        """These payments may have no attempt after those that they have now."""
        attempts = "coalesce(json_object_agg(id, attempt_count), '{}')"
        sql = f"select {attempts} from payments where {condition}"
        self.diary["stops"].append((how, orjson.loads(await self._site.sql(sql))))

    def _terms(self, order):
        direction = "credit" if order.credit else "debit"
        method = {"payment_method_id": self._ids[order.name][1], "rail": order.rail}
        return method | {
            "merchant": order.merchant,
            "amount_cents": order.cents,
            "direction": direction,
        }

    async def _create(self, order, number, day):
        order = replace(order, start=day + timedelta(7), every="week")
        body = {"name": f"new {number}", "start": str(order.start), "repeat": {"every": "week"}}
        response = await self._site.ask(
            "POST", "/v1/schedules", body | self._terms(order), key=str(number), user=order.user
        )
        if response.is_success:
            self._note(order, response.json()["id"])

    async def _pay(self, order, number, day):
        on = day + timedelta(number % 3 * 3)
        body = self._terms(order) | {"value_date": str(on)}
        for _ in range(1 + number % 2):
            response = await self._site.ask(
                "POST", "/v1/payments", body, key=str(number), user=order.user
            )
            if response.is_success:
                self.diary["singles"][response.json()["id"]] = (
                    on,
                    order.cents,
                    f"{order.user} {number}",
                )

    async def _edit_amount(self, order, number, day):
        cents = 500 + number % 9000
        if noted := await self._change(order, "PATCH", body={"amount_cents": cents}):
            noted["amounts"].add(cents)

    async def _edit_day(self, order, number, day):
        new = (1, 3, 4)[number % 3] if order.every == "week" else 1 + number % 28
        days = {"weekdays": [_WEEKDAYS[new]]} if order.every == "week" else {"days": [new]}
        body = {"repeat": {"every": order.every} | days}
        if day > FIRST_DAY + timedelta(7) and (
            noted := await self._change(order, "PATCH", body=body)
        ):
            noted["days"].add(new)

    async def _next_payment(self, order):
        path = f"/v1/schedules/{self._ids[order.name][0]}"
        return (await self._site.ask("GET", path, user=order.user)).json()["next_payments"]

    async def _skip(self, order, number, day):
        for payment in (await self._next_payment(order))[number % 2 :][:1]:
            if await self._change(
                order, "POST", "/skip", {"due_date": payment["due_date"]}, str(number)
            ):
                await self._stopped("skip", f"id = '{payment['id']}'")

    async def _cancel(self, order, number, day):
        for payment in (await self._next_payment(order))[:1]:
            path = f"/v1/payments/{payment['id']}"
            if (await self._site.ask("DELETE", path, user=order.user)).is_success:
                await self._stopped("cancel", f"id = '{payment['id']}'")

    async def _pause(self, order, number, day):
        if noted := await self._change(order, "POST", "/pause", key=str(number)):
            noted["pauses"].append([await self._now(), None])

    async def _resume(self, order, number, day):
        schedules = self.diary["schedules"]
        for paused in self._plan.orders:
            pauses = schedules[self._ids[paused.name][0]]["pauses"]
            if open_ones := [pause for pause in pauses if pause[1] is None]:
                asked_at = await self._now()
                if await self._change(paused, "POST", "/resume", key=str(number)):
                    for pause in open_ones:
                        pause[1] = asked_at
                return

    async def _close(self, order, number, day):
        if noted := await self._change(order, "DELETE"):
            noted["closed_at"] = noted["closed_at"] or await self._now()
            await self._stopped("close", f"schedule_id = '{self._ids[order.name][0]}'")

    async def _freeze_user(self, order, number, day):
        await self._site.ask("PUT", "/v1/user", {"status": "frozen"}, user=order.user)
        self.diary["freezes"].setdefault(order.user, await self._now())

    async def _close_a_day(self, order, number, day):
        change = {"date": str(day + timedelta(7)), "closed": True, "reason": "the simulation"}
        await self._site.ask("POST", "/calendars/ach/changes", change)
        self.diary["closed_days"].add(day + timedelta(7))

    async def _payroll(self, order, number, day):
        await self.send_payroll(number, day + timedelta(7))

    async def send_payroll(self, number, payday, value_date=None):
        """As it is, and in another order. No other payment has any of its amounts."""
        wages = [("22", f"{n}1234", 10**5 + 4 * number + n, f"WORKER {n}") for n in range(4)]
        for entries in (wages, wages[::-1]):
            content, params = payroll(entries, f"{payday:%y%m%d}"), {"value_date": value_date}
            asked = {"content": content, "user": "employer", "params": params if value_date else {}}
            (await self._site.ask("POST", "/v1/batches", **asked)).raise_for_status()
        self.diary["wages"].update({entry[2]: payday for entry in wages})

    async def _retry(self, order, number, day):
        sql = "select user_id, id from payments where state = 'failed' order by due_date desc, id"
        for line in (await self._site.sql(sql)).split()[:1]:
            user, payment_id = line.split("|")
            path = f"/v1/payments/{payment_id}/retry"
            await self._site.ask("POST", path, key=str(number), user=user)

    async def _release(self, order, number, day):
        """Releasing one that is under review would clear a listed name."""
        parked = (await self._site.ask("GET", "/parked")).json()["data"]
        for payment in [each for each in parked if not each["sanctions_matches"]][:3]:
            await self._site.ask("POST", f"/parked/{payment['id']}/release")

    async def _bill(self, order, number, day):
        due = day + timedelta(number % 2 * 7)
        bill = {"type": "bill", "due_date": str(due), "total_cents": 500 + number % 10_000}
        corrected = bill | {"revision": 2, "total_cents": bill["total_cents"] + 100}
        cents = {bill["total_cents"], corrected["total_cents"]}
        await self._report([bill, corrected, bill], number, due, cents)

    async def _deposit(self, order, number, day):
        cents, at = 5000 + number % 100_000, await self._now()
        deposit = {"type": "deposit", "amount_cents": cents, "occurred_at": at.isoformat()}
        await self._report([deposit, deposit], number, day, {cents // 10})

    async def _report(self, events, number, due, amounts):
        ids = set()
        for event in events:
            body = event | {"id": str(number), "account": "a"}
            response = await self._site.ask("POST", "/v1/events", body, user=_EVENTS_USER)
            ids.update(response.raise_for_status().json()["payment_ids"])
        self.diary["events"][number] = (ids, due, amounts)

    async def _now(self):
        return datetime.fromisoformat((await self._site.ask("GET", "/clock")).json()["now"])
