"""Sites that the released version made, upgraded with payments at every stage."""

import orjson
import pytest

from storage.crypto import key_rotation
from storage.model.methods import PaymentMethod
from storage.model.payments import Attempt, Payment
from storage.model.schedules import Schedule
from storage.model.users import User
from storage.postgres import migration_files
from storage.postgres.rows import from_rows
from storage.tables.conditions.events import StoredEvent
from storage.tables.notifications.deliveries import Delivery
from storage.tables.notifications.outbox import StoredNotice
from storage.tables.payments.postings import Posting
from storage.tables.rails.ach_entries import StoredEntry
from storage.tables.rails.ach_files import AchFile
from storage.tables.rails.rail_days import Day
from tests.rig import released
from tests.rig.clients import SHORT_AT_FIRST, eventually
from tests.rig.nacha import amounts, payroll, records, reply
from tests.rig.world import CSV_HEADER, csv_row, open_world

pytestmark = released.needs_history

RECORDS = {
    "ach_entries": StoredEntry,
    "ach_files": AchFile,
    "attempts": Attempt,
    "deliveries": Delivery,
    "events": StoredEvent,
    "outbox": StoredNotice,
    "payment_methods": PaymentMethod,
    "payments": Payment,
    "postings": Posting,
    "rail_days": Day,
    "schedules": Schedule,
    "users": User,
}
WEEKLY = {"every": "week"}
BILL = {"id": "January", "account": "visa", "total_cents": 8421, "due_date": "2027-01-14"}
DEPOSIT = {
    "id": "wages",
    "account": "checking",
    "amount_cents": 20000,
    "occurred_at": "2027-01-01T12:00:00Z",
}


@pytest.fixture(scope="session")
def released_folder(tmp_path_factory):
    return released.install(tmp_path_factory.mktemp("released"))


@pytest.fixture
async def site(database, tmp_path, released_folder):
    async with open_world(database, tmp_path) as world:
        site = released.Site(world, released_folder)
        yield site
        site.commands.end_all()


async def upgrade(site):
    """Returns what `duly migrate` says, once the released daemon is out of its way."""
    refusal = (await site.run("migrate", status=1)).stderr
    assert site.daemon.ready["process"] in refusal
    assert "Stop every daemon" in refusal
    assert site.world.database.query("select count(*) from migrations") == "1"
    site.freeze()
    result = orjson.loads((await site.run("migrate", "--json")).stdout)
    assert result["applied"] == list(migration_files.NAMES[1:])
    return result


def contents(database):
    """All of it, but for the random key that pg_dump puts in each dump."""
    return [line for line in database.dump().splitlines() if "restrict " not in line]


async def assert_all_is_readable(world):
    for summed, counted in (("posting_sums", "postings"), ("payment_counts", "recent_payments")):
        cents = "select sum(amount_cents) from {}".format
        assert await world.sql(
            f"select ({cents(summed)}) is not distinct from ({cents(counted)})"
        ) == [(True,)]
    store = world.services.store
    async with store.database.connection() as conn:
        for table, record in RECORDS.items():
            from_rows(record, await conn.rows(f"select * from {table}"))
        for column in key_rotation.COLUMNS:
            sealed = f"select {column.name}, {column.place} from {column.table}"
            for value, place in await conn.rows(f"{sealed} where {column.name} is not null"):
                store.vault.open(value, place)
    for (user_id,) in await world.sql("select id from users"):
        service = world.service(user_id)
        for listing in "schedules", "payment-methods", "batches", "notifications":
            await service.all(f"/v1/{listing}")
        for payment in await service.payments():
            await service.payment(payment)


async def ends(client):
    """What became of each payment, in order of due date."""
    return [end for _, end in sorted((await client.states()).items())]


async def test_a_site_with_cards_and_increase_pays_on_after_its_upgrade(site):
    world = site.world
    site.commands.env |= {
        "DULY_BANK__URL": world.provider.url,
        "DULY_BANK__REQUESTS_PER_SECOND": "10000",
    }
    (sheet := world.folder / "schedules.csv").write_text(
        f"{CSV_HEADER}\n{csv_row('imported', repeat='weekly', amount='1.01')}"
    )
    payer, service = world.user("keys"), world.service("keys")
    paused, blocked, revoked = (world.service(name) for name in ("paused", "blocked", "revoked"))
    events, busy = world.service("events"), world.service("busy")

    async def send_with_keys():
        made = []
        for cents, client in (201, payer), (202, service):
            key, terms = f"key-{cents}", {"amount_cents": cents, "merchant": "Gym"}
            terms["payment_method_id"] = await payer.card()
            made.append(await client.post("/v1/payments", terms, key=key))
            dated = terms | {"name": key, "start": "2027-01-12"}
            made.append(await client.post("/v1/schedules", dated, key=f"{key}-schedule"))
        return [each["id"] for each in made]

    async def send_events():
        return [await events.event("bill", **BILL), await events.event("deposit", **DEPOSIT)]

    async with site.serving_released():
        await site.run_released("import", sheet)
        keyed = await send_with_keys()
        pause = (
            f"/v1/schedules/{(await paused.schedule('2027-01-05', WEEKLY, amount_cents=301))['id']}"
        )
        await paused.post(f"{pause}/pause", {"until": "2027-01-13"})
        closed_account = await blocked.add_account("7702")
        await blocked.schedule(
            "2027-01-04",
            {"every": "week", "weekdays": ["mon", "fri"]},
            using=closed_account,
            amount_cents=401,
        )
        cap = {"payment_method_id": await events.card(), "max_amount_cents": 10000}
        for name, when in (
            ("Visa", {"type": "bill", "account": "visa", "pay": "total"}),
            ("Savings", {"type": "deposit", "account": "checking", "percent": 10}),
        ):
            await events.post("/v1/schedules", cap | {"name": name, "when": when})
        taken = await send_events()
        await revoked.pay(
            using=await revoked.add_account("7707"), amount_cents=501, value_date="2027-01-04"
        )
        await busy.pay(
            using=await busy.add_account("7711"), amount_cents=601, value_date="2027-01-07"
        )
        short = await busy.add_card(SHORT_AT_FIRST)
        await busy.pay(using=short, amount_cents=602, value_date="2027-01-11")
        account = await busy.add_account()
        await busy.pay(using=account, amount_cents=603, value_date="2027-01-12")
        credit = {"using": account, "direction": "credit", "value_date": "2027-01-13"}
        unfit = await busy.pay(**credit, rail="wire", amount_cents=604, reference="INV*7")
        await world.advance("2027-01-11T16:00:00Z")

        traps = [
            world.provider.trap("/confirm", after_acting=True),
            world.provider.trap("/ach_transfers", after_acting=True),
        ]
        await busy.pay(amount_cents=605)
        await world.service("busier").pay(
            using=await world.service("busier").add_account(), amount_cents=606, same_day=True
        )
        await eventually(lambda: all(trap.caught.is_set() for trap in traps))
        is_retry = "state = 'warehoused' and attempt_count > 0"
        stages = f"select distinct state, archived, {is_retry} from payments"
        assert set(world.database.query(stages).splitlines()) >= {
            *("settled|t|f", "cancelled|f|f", "returned|f|f"),
            *("warehoused|f|f", "warehoused|f|t", "submitted|f|f", "acknowledged|f|f"),
        }

        result = await upgrade(site)
        assert [credit["id"] for credit in result["will_park"]] == [unfit["id"]]

        # The released daemon wakes, with two answers to record and more payments due.
        world.pass_time_while_down("2027-01-12T15:00:00Z")
        before, asked = contents(world.database), len(world.provider.requests)
        site.thaw()
        world.provider.open_traps()
        await eventually(lambda: '"shards":[]' in site.daemon.log.read_text())
        await busy.pay(500)  # it cannot even read the new schema
        await world.operator.post("/clock", {"advance_to": "2027-01-13T00:00:00Z"}, 503)
        assert "newer than this program" in (await site.run_released("serve", status=1)).stderr
        assert contents(world.database) == before
        assert [r for r in world.provider.requests[asked:] if r[0] == "POST"] == []

    await world.start()
    await assert_all_is_readable(world)
    world.database.query("delete from api_replies")  # as they are after a while
    assert await send_with_keys() == keyed
    for again, first in zip(await send_events(), taken, strict=True):
        assert (again["outcome"], again["payment_ids"]) == ("duplicate", first["payment_ids"])
    imported = await world.load(sheet.read_text().splitlines()[1:])
    assert (imported.added, imported.unchanged) == (0, 1)
    await world.advance("2027-01-19")

    assert sorted(world.charged()) == [*[101] * 3, 201, 201, 202, 202, 301, 602, 605, 2000, 8421]
    transfers = sorted(abs(transfer["amount"]) for transfer in world.provider.transfers())
    assert transfers == [401, 501, 601, 601, 603, 606]
    assert (await ends(paused))[:3] == [*[("cancelled", "skipped")] * 2, ("settled", None)]
    assert (await blocked.states())["2027-01-15"] == ("parked", "method_blocked")
    assert (await busy.payment(unfit))["state"] == "parked"
    assert [p["return_code"] for p in await blocked.payments(state="returned")][:1] == ["R02"]
    rates = (await world.operator.get("/return-rates"))["data"]
    assert {rate["kind"]: rate["returns"] for rate in rates}["administrative"] == 1
    history = [change["type"] for change in await paused.all(f"{pause}/history")]
    assert history[:2] == ["schedule.created", "schedule.paused"]
    settled = (await paused.get("/v1/feed", type="payment.settled"))["data"]
    assert [item["data"]["due_date"] for item in settled] == ["2027-01-19"]
    assert orjson.loads((await site.run("audit", "--json")).stdout)["findings"] == []


async def test_a_site_that_sends_files_sends_each_entry_once_across_its_upgrade(site, bank):
    world = site.world
    site.commands.env |= {"DULY_BANK__PROVIDER": "nacha", "DULY_NACHA__FOLDER": str(bank.root)}
    employer = world.service("employer")
    wages = payroll([("22", "1001", 101, "ANA", "JANUARY"), ("22", "1002", 102, "BO")], "270105")
    later_wages = payroll([("22", "1001", 103, "ANA")], "270114", made="2701110900")

    async def debit(cents, day):
        service = world.service(f"u{cents}")
        await service.pay(using=await service.add_account(), amount_cents=cents, value_date=day)

    async def freeze(cents):
        await world.service(f"u{cents}").put("/v1/user", {"status": "frozen"})

    def acknowledge_all():
        for number, content in enumerate(bank.pick_up()):
            bank.acknowledge(content, f"ack-{number}")

    async with site.serving_released():
        batch = await employer.post("/v1/batches", wages)
        await employer.post("/v1/batches", later_wages)
        days = {201: "05", 202: "12", 203: "13", 204: "14", 205: "14", 206: "15"}
        for cents, day in days.items():
            await debit(cents, f"2027-01-{day}")
        await world.advance("2027-01-04T15:00:00Z")
        await freeze(201)  # too late for the released version, which sends it
        await world.advance("2027-01-05T04:00:00Z")
        acknowledge_all()
        await world.advance("2027-01-12T04:00:00Z")
        bank.pick_up()
        (bank.root / "outgoing").rmdir()
        await world.advance("2027-01-13T15:00:00Z")
        await freeze(205)
        files = "select state from ach_files order by number"
        assert world.database.query(files).split() == ["acknowledged", "sent", "publishing"]
        unfiled = "select amount_cents from ach_entries where file_number is null order by 1"
        assert world.database.query(unfiled).split() == ["103", "204", "205"]
        await upgrade(site)

    (bank.root / "outgoing").mkdir()
    await world.start(**bank.settings())
    await assert_all_is_readable(world)
    granted = await employer.get("/v1/user")
    assert (granted["company_ids"], granted["may_originate_debits"]) == (["1987654321"], False)
    again = await employer.post("/v1/batches", wages)
    assert (again["batch_id"], again["added"]) == (batch["batch_id"], 0)
    (entry,) = [each for each in records(bank.received[0], "6") if " BO " in each]
    await bank.deliver(world, reply(entry, "R02"))
    for day in "14", "15":
        await world.advance(f"2027-01-{day}T04:00:00Z")
        acknowledge_all()
    await world.advance("2027-01-16")

    sent = [sorted(amounts(content)) for content in bank.pick_up()]
    assert sent == [[101, 102, 201], [202], [203], [103, 204], [206]]
    states = dict(
        await world.sql("select amount_cents, state from payments where state <> 'settled'")
    )
    assert states == {102: "returned", 205: "parked"}
    await assert_all_is_readable(world)
    assert not await world.is_held()
    assert await world.findings() == []
