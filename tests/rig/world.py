from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import datetime
from email import message_from_bytes, policy
from functools import partial

import trio

from actors.runtime.clock import Clock
from daemon.api.tokens import sandbox_token
from daemon.imports.rows import ScheduleFile
from daemon.imports.schedule_file import import_file
from daemon.sandbox.simulator import register_cards
from daemon.serve import Daemon, running
from daemon.settings.general import Settings
from daemon.web import open_port, serving
from gateway.simulator.ledger import Ledger
from storage.tables.installation import installation
from tests.rig.clients import Client, Payer, eventually, new_http
from tests.rig.postgres import EXPIRE_ALL
from tests.rig.provider import Provider

START = "2027-01-01T12:00:00Z"
CSV_HEADER = "user_id,name,amount,start,repeat,gateway_customer,gateway_token,last4,expires"


def instant(text):
    """A bare date means its evening in New York, when all of that day's payments are done."""
    return datetime.fromisoformat(text if "T" in text else f"{text}T23:00:00Z")


def csv_row(user, name="Gym", start="2027-01-05", repeat="once", card=None, amount="45.00"):
    card = card or user
    return f"{user},{name},{amount},{start},{repeat},cus_{user},pm_{card},4242,2035-12"


@dataclass
class Running:
    daemon: Daemon = None
    stop: trio.Event = field(default_factory=trio.Event)
    stopped: trio.Event = field(default_factory=trio.Event)
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)

    @property
    def engine(self):
        return self.daemon.services.engine

    @property
    def shards(self):
        return set(self.engine.leaseholder.epochs)


class World:
    """A database, a provider, and daemons that run in this process."""

    def __init__(self, nursery, database, folder, http, ledger):
        self.database = database
        self.folder = folder
        self.http = http
        self.running = []
        self._nursery = nursery
        self._clock = Clock(instant(START))
        self.provider = Provider(ledger, lambda: self._clock.now())

    def settings(self, **overrides):
        provider = {"url": self.provider.url, "requests_per_second": 100_000}
        values = {
            "mode": "sandbox",
            "database_url": self.database.url,
            "data_dir": self.folder,
            "api_bind": "127.0.0.1:0",
            "admin_bind": "127.0.0.1:0",
            "clock_start": START,
            "rate_limit": {"user_per_second": 100_000},
        }
        providers = {name: provider | overrides.get(name, {}) for name in ("card", "bank")}
        if (core := overrides.get("core")) is not None:
            providers["core"] = provider | {"url": f"{self.provider.url}/core"} | core
        return Settings.model_validate(values | overrides | providers)

    async def start(self, shard=None, **overrides):
        this = Running()

        async def run(task_status):
            with this.scope:
                async with running(self.settings(**overrides), shard) as this.daemon:
                    task_status.started()
                    await this.stop.wait()
            this.stopped.set()

        await self._nursery.start(run)
        self.running.append(this)
        self._clock = this.engine.deps.clock
        return this

    async def stop(self, this=None):
        this = this or self.running[0]
        self.running.remove(this)
        this.stop.set()
        await this.stopped.wait()

    async def crash(self, this=None):
        """End it with no goodbye, and let its leases run out at once."""
        this = this or self.running[0]
        this.scope.cancel()
        await self.stop(this)
        self.expire(this)

    def expire(self, this):
        name = this.engine.leaseholder.me.name
        self.database.query(
            f"update leases set expires_at = now() where owner = '{name}';"
            f"update jobs set expires_at = now() where owner = '{name}';"
            f"update processes set expires_at = now() where name = '{name}'"
        )

    async def restore(self, backup, **overrides):
        """Stop, put the backup in place with the clock where it was, and start until it is held."""
        now = await self.now()
        await self.stop()
        self.database.restore(backup)
        self.database.query(EXPIRE_ALL)
        self.pass_time_while_down(now)
        await self.start(**overrides)
        await eventually(self.is_held)
        await eventually(self.running[0].engine.has_cleared)

    @asynccontextmanager
    async def clone(self, **overrides):
        """A second daemon, on a copy of the database and the same folders."""
        copy = self.database.clone()
        other = World(self._nursery, copy, self.folder, self.http, self.provider.ledger)
        other.provider = self.provider
        await other.start(**overrides)
        try:
            yield other
        finally:
            await other.stop()
        copy.drop()

    @property
    def services(self):
        return self.running[0].daemon.services

    def token(self, subject, *scopes):
        return sandbox_token(self.settings(), subject, list(scopes))

    def user(self, user_id="u1", token=None):
        token = self.token(user_id) if token is None else token
        return Payer(self.http, lambda: self.running[0].daemon.api_url, token)

    def service(self, user_id="u1"):
        token = self.token("backend", "service")
        return Payer(self.http, lambda: self.running[0].daemon.api_url, token, user_id)

    def staff(self, *scopes, token=None):
        token = self.token("night-shift", *scopes) if token is None else token
        return Client(self.http, lambda: self.running[0].daemon.admin_url, token)

    @property
    def operator(self):
        return self.staff("operator")

    async def advance(self, to):
        await self.operator.post("/clock", {"advance_to": instant(to).isoformat()})

    async def jump(self, to):
        await self.operator.post("/clock", {"jump_to": instant(to).isoformat()})

    async def now(self):
        return (await self.operator.get("/clock"))["now"]

    async def settle(self):
        """Wait until all that is due now is done."""
        await self.advance(await self.now())

    async def balance(self, cents, account="checking", user="u1", **fields):
        fields = {"account": account, "occurred_at": await self.now()} | fields
        return await self.service(user).event("balance", balance_cents=cents, **fields)

    async def outside(self, control, about=None, **body):
        """Have the simulator act as a browser or a bank would, `about` a payment if given."""
        if about:
            attempts = (await self.operator.get(f"/payments/{about['id']}"))["attempts"]
            body["provider_ref"] = attempts[-1]["provider_ref"]
        return await self.operator.post(f"/simulator/{control}", body)

    async def in_core(self, account, **changes):
        """Returns the account's balance, after any changes to it."""
        return (await self.outside("core-account", account=account, **changes))["balance_cents"]

    async def paid_by_card(self, number="4242424242424242", **fields):
        service = self.service()
        payment = await service.pay(using=await service.add_card(number), **fields)
        await self.settle()
        return await service.payment(payment)

    async def lift_restore_hold(self):
        await self.operator.post("/hold/lift", {"reason": "What was lost has been entered again"})

    async def breaks(self):
        return sorted(found["kind"] for found in await self.operator.all("/breaks"))

    def mailbox(self):
        files = sorted((self.folder / "mail").glob("*.eml"))
        return [message_from_bytes(file.read_bytes(), policy=policy.default) for file in files]

    def pass_time_while_down(self, to):
        self.database.query(
            "update installation set clock_offset_us = "
            f"extract(epoch from '{instant(to)}'::timestamptz - clock_timestamp()) * 1e6"
        )

    async def load(self, rows, header=CSV_HEADER, **options):
        path = self.folder / "schedules.csv"
        path.write_text("\n".join([header, *rows]))
        return await import_file(
            self.services.store,
            self.services.providers,
            ScheduleFile(path),
            on_new_cards=partial(register_cards, self.services.settings),
            **options,
        )

    async def sql(self, sql, *args):
        async with self.services.store.database.transaction("test") as tx:
            return [tuple(row) for row in await tx.rows(sql, *args)]

    async def count(self, state):
        return (await self.sql("select count(*) from payments where state = $1", state))[0][0]

    async def notices(self):
        """Of what has happened, and not of what is coming."""
        sql = "select kind from outbox where kind not in ('reminder', 'payroll') order by number"
        return [kind for (kind,) in await self.sql(sql)]

    async def alerts(self):
        return [alert["kind"] for alert in await self.operator.all("/alerts")]

    def charged(self):
        return [charge["amount"] for charge in self.provider.charges()]

    async def sessions(self, rail, day):
        found = await self.operator.all("/sessions", rail=rail, date=day)
        return {session["window"]: session["state"] for session in found}

    async def day(self, rail, day):
        (found,) = await self.operator.all("/days", rail=rail, date=day)
        return found

    async def is_held(self):
        async with self.services.store.database.connection() as conn:
            return (await installation.status(conn)).held

    async def findings(self):
        report = await self.services.engine.audit()
        return sorted(finding.kind for finding in report.findings)


@asynccontextmanager
async def open_world(database, folder):
    with (
        closing(Ledger(folder / "simulator.sqlite")) as ledger,
        open_port("127.0.0.1:0", "the test's provider") as port,
    ):
        async with trio.open_nursery() as nursery, new_http() as http:
            world = World(nursery, database, folder, http, ledger)
            world.provider.url = port.url
            async with serving(world.provider, port):
                yield world
                for this in world.running:
                    this.scope.cancel()
                    await this.stopped.wait()
                world.provider.open_traps()
