"""A user who has one story, with the backend that acts for them."""

from datetime import date, timedelta
from itertools import count

from tests.simulation.diary import Replacement
from tests.simulation.timeline import at

GOOD_CARD = "4242424242424242"


class WrongAnswer(Exception):
    """Duly refused what it must take, or took what it must refuse. That ends the story."""


class Made(dict):
    """A schedule or a payment, as Duly answered with it."""

    @property
    def path(self):
        return f"/v1/{'schedules' if 'next_payments' in self else 'payments'}/{self['id']}"


def card_details(number):
    return {"type": "card", "number": number, "exp_month": 12, "exp_year": 2035}


def account_details(number):
    holder = {"holder_name": "A Sample", "verified": True, "mandate": {"how": "written"}}
    return {
        "type": "bank_account",
        "routing_number": "021000021",
        "account_number": number,
    } | holder


class Person:
    def __init__(self, story, number, site, timeline, diary, today):
        """Whatever a story leaves to chance is taken from `number`."""
        self.story, self.site, self.diary = story, site, diary
        self.serial = len(diary.debts)  # each person owes something before the next one comes
        self.user = f"careless-{self.serial}"
        self.first_day, self.next_day = today, today + timedelta(1)
        self._number, self._timeline, self._requests = number, timeline, count()

    def one_of(self, *choices):
        self._number, index = divmod(self._number, len(choices))
        return choices[index]

    def owes(self, not_before):
        return self.diary.new_debt(self.story, not_before)

    async def wait_until(self, day, hour):
        """Returns whether it is on time. It is not if Duly was down then."""
        return await self._timeline.wait_until(at(day, hour))

    async def wait_a_moment(self):
        """Until all that is due now has been done."""
        await self.site.advance(await self.site.now())

    async def today(self):
        return (await self.site.now()).date()

    async def ask(
        self, method, path, body=None, *, own_token=False, keyed=True, key=None, **params
    ):
        if keyed and method == "POST":
            key = key or f"request {next(self._requests)}"
        if own_token:
            params["headers"] = {"Authorization": f"Bearer {self.site.world.token(self.user)}"}
        return await self.site.ask(method, path, body, key=key, user_id=self.user, **params)

    async def must(self, *args, **options):
        response = await self.ask(*args, **options)
        self.expect(response, 200, 201)
        return Made(response.json())

    def expect(self, response, *statuses):
        if response.status_code not in statuses:
            asked = f"{response.request.method} {response.request.url.raw_path.decode()}"
            raise WrongAnswer(f"{asked} was answered {response.status_code}: {response.text[:300]}")

    async def add_card(self, number=GOOD_CARD):
        return (await self.must("POST", "/v1/payment-methods", card_details(number)))["id"]

    async def add_account(self, ending="1234"):
        details = account_details(f"9{self.serial:05}{next(self._requests):03}{ending}")
        return (await self.must("POST", "/v1/payment-methods", details))["id"]

    async def add_core_account(self, *debts, ending="1234"):
        """Returns its method's id. These debts are to be paid from it, or into it."""
        self.core_number = f"5{self.serial:05}{next(self._requests):03}{ending}"
        self.diary.core_accounts[self.core_number] = list(debts)
        details = {"type": "core_account", "account_number": self.core_number}
        return (await self.must("POST", "/v1/payment-methods", details))["id"]

    async def deposit(self, number, cents):
        await self.site.network.control("core-account", account=number, balance_cents=cents)

    async def replace_method(self, old_id, new_id, **params):
        path = f"/v1/payment-methods/{old_id}"
        response, moment = await self.site.instruct(
            "DELETE", path, user_id=self.user, replacement_id=new_id, **params
        )
        self.expect(response, 200)
        self.diary.replacements.append(Replacement(old_id, moment))

    def terms(self, debt, method_id):
        return {
            "merchant": "Elm Street",
            "amount_cents": debt.cents,
            "payment_method_id": method_id,
        }

    async def pay(self, debt, method_id, *, own_token=False, **fields):
        body = self.terms(debt, method_id) | fields
        return await self.must("POST", "/v1/payments", body, own_token=own_token)

    async def schedule(self, debt, method_id, *, own_token=False, **fields):
        body = self.terms(debt, method_id) | {"name": "Rent", "start": str(debt.not_before)}
        return await self.must("POST", "/v1/schedules", body | fields, own_token=own_token)

    async def report(self, kind, event_id, **fields):
        event = {"type": kind, "id": event_id, "account": "a"}
        event |= {name: str(v) if isinstance(v, date) else v for name, v in fields.items()}
        return await self.must("POST", "/v1/events", event)

    async def act_at_the_provider(self, control, payment, **body):
        """As a cardholder's bank does, or someone in the dashboard. Duly is not told."""
        attempts = (await self.site.ask("GET", f"/payments/{payment['id']}")).json()["attempts"]
        await self.site.network.control(control, provider_ref=attempts[-1]["provider_ref"], **body)

    async def strike_the_next_refund(self, fault):
        await self.site.until_steady()
        self.site.network.next_refund_fault = fault

    async def payments(self):
        return [Made(each) for each in (await self.must("GET", "/v1/payments"))["data"]]

    async def first_payment(self):
        return min(await self.payments(), key=lambda payment: payment["due_date"])
