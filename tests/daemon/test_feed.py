"""The feed, and the webhooks that carry it."""

from collections import defaultdict
from io import BytesIO

import orjson
import pytest
import trio

from daemon.imports.nacha_file import import_payments
from daemon.imports.nacha_order import NachaImport
from storage.tables.notifications.feed_items import FEED_TYPES
from tests.rig.clients import NO_FUNDS, STOLEN, eventually
from tests.rig.nacha import payroll
from tests.rig.receivers import SECRET, open_receiver
from tests.rig.world import START, csv_row

WAGES = [("22", "1001", 1500, "ANA")]
# These follow from the time, or from a schedule's payments, and so have no item of their own.
AS_OF_READING = ("waiting_for", "warnings", "next_payments")


class Reader:
    """A backend that keeps its cursor, and a copy of each object."""

    def __init__(self, world, **filters):
        self._service, self._filters = world.service(None), filters
        self.cursor, self.items, self.copies = "", [], defaultdict(dict)

    async def read(self):
        """Returns the types of the new items."""
        seen, has_more = len(self.items), True
        while has_more:
            page = await self._service.get("/v1/feed", cursor=self.cursor, **self._filters)
            self.cursor, has_more = page["next_cursor"], page["has_more"]
            self.items += page["data"]
            for item in page["data"]:
                copies, data = self.copies[item["type"].partition(".")[0]], item["data"]
                copies[data["id"]] = lasting(data)
                if "absent" in data:
                    del copies[data["id"]]
        return [item["type"] for item in self.items[seen:]]


def lasting(shown):
    return {name: value for name, value in shown.items() if name not in AS_OF_READING}


async def listed(client, path):
    return {each["id"]: lasting(each) for each in await client.all(path)}


async def test_each_kind_of_change_has_its_item_whatever_the_payer_has_turned_off(world):
    service, reader = world.service(), Reader(world)
    await world.user().put("/v1/user", {"notifications": {"paid": False}})
    path = await service.monthly("2027-01-05")
    method = f"/v1/payment-methods/{service.card_id}"
    assert await reader.read() == [
        *("user.created", "user.updated", "payment_method.created"),
        *("schedule.created", "payment.warehoused"),
    ]
    for request, types in (
        (("POST", f"{path}/skip", {"due_date": "2027-03-05"}), {"payment.cancelled"}),
        (("POST", f"{path}/pause"), {"schedule.paused", "payment.amended"}),
        (("POST", f"{path}/resume"), {"schedule.resumed", "payment.amended"}),
        (("PATCH", path, {"reference": "A-1"}), {"schedule.updated", "payment.amended"}),
        (("PATCH", path, {"start": "2027-01-06"}), {"payment.removed", "payment.warehoused"}),
        (("PATCH", method, {"name": "Everyday"}), {"payment_method.updated"}),
        (("DELETE", path), {"schedule.closed", "payment.cancelled"}),
        (("DELETE", method), {"payment_method.deleted"}),
        (("POST", "/v1/batches", payroll(WAGES)), {"batch.created", "payment.warehoused"}),
        (("PUT", "/v1/user", {"status": "frozen"}), {"user.frozen"}),
    ):
        (await service.request(*request)).raise_for_status()
        assert types <= {*await reader.read()}, request
    (batch,) = await service.all("/v1/batches")
    await service.delete(f"/v1/batches/{batch['id']}")
    assert await reader.read() == ["payment.cancelled", "batch.cancelled"]
    assert await reader.read() == []
    assert {item["type"] for item in reader.items} <= {*FEED_TYPES}


async def test_items_carry_metadata_and_the_rails_own_codes(world):
    service, reader = world.service(), Reader(world)
    for ending in ("7702", "7750"):
        await service.pay(using=await service.add_account(ending), metadata={"order": ending})
    await world.advance("2027-01-12")
    await reader.read()
    data = {item["type"]: item["data"] for item in reader.items}
    assert data["payment.returned"]["metadata"] == {"order": "7702"}
    assert data["payment.returned"]["return_code"] == "R02"
    assert data["payment_method.corrected"]["correction"]["code"] == "C01"
    assert data["payment_method.blocked"]["blocked_reason"] == "account_closed"


async def test_a_refund_and_a_dispute_are_changes_to_their_payment_too(world):
    service, paid, reader = world.service(), await world.paid_by_card(), Reader(world)
    await reader.read()
    await service.refund(paid, 1000)
    await world.settle()
    await reader.read()
    assert reader.copies["payment"][paid["id"]]["refunded_cents"] == 1000
    for status, kind in (("needs_response", "dispute.created"), ("won", "dispute.closed")):
        await world.outside("dispute", paid, status=status)
        await world.settle()
        assert kind in await reader.read()
        assert reader.copies["payment"] == await listed(service, "/v1/payments")


async def test_a_reader_can_choose_a_user_and_types_and_begin_from_now(world):
    for name in ("u1", "u2"):
        await world.service(name).pay()
    await world.settle()
    assert await Reader(world, type="payment.settled", limit=1).read() == ["payment.settled"] * 2
    reader = Reader(world, type="user.*, payment.settled", user_id="u2")
    assert await reader.read() == ["user.created", "payment.settled"]
    assert {item["user_id"] for item in reader.items} == {"u2"}
    service = world.service(None)
    assert (await service.get("/v1/feed", cursor="now"))["data"] == []
    assert "payment.settled" in (await service.get("/v1/feed", 422, type="payment.paid"))["detail"]
    await service.get("/v1/feed", 422, cursor="17")
    await world.user().get("/v1/feed", 403)


async def test_what_commits_late_is_not_missed_and_delays_nothing_meanwhile(world):
    reader = Reader(world)
    async with world.services.store.database.transaction("import", long=True) as tx:
        await tx.script("savepoint one; insert into users (id, time_zone, status, muted) "
                        "values ('late', 'UTC', 'active', '{}'); release one")  # fmt: skip
        for name in ("u1", "u2"):
            await world.user(name).put("/v1/user", {})
            assert await reader.read() == ["user.created"]
    assert await reader.read() == ["user.created"]
    assert [item["user_id"] for item in reader.items] == ["u1", "u2", "late"]


async def test_a_cursor_from_before_a_restore_is_refused_with_the_way_to_catch_up(world):
    service, reader = world.service(None), Reader(world)
    await world.user().card()
    await reader.read()
    backup = world.database.dump()
    await world.restore(backup)
    refused = await service.get("/v1/feed", 410, cursor=reader.cursor)
    assert "cursor=now" in refused["detail"]
    reader.cursor = (await service.get("/v1/feed", cursor="now"))["next_cursor"]
    await world.user("u2").put("/v1/user", {})
    assert await reader.read() == ["user.created"]


async def test_a_cursor_at_an_item_that_was_lost_is_refused_though_nothing_was_held(world):
    reader = Reader(world)
    await world.user().put("/v1/user", {})
    await reader.read()
    await world.sql("update feed set id = default")
    await world.service(None).get("/v1/feed", 410, cursor=reader.cursor)


@pytest.mark.parametrize("cluster_id", ["1", "cluster_id"], ids=["another", "a copy"])
async def test_transaction_ids_from_another_cluster_lose_and_repeat_no_item(world, cluster_id):
    reader = Reader(world)
    await world.user().put("/v1/user", {})
    await reader.read()
    ahead = "seen = '9000000000:9000000000:'"
    await world.sql(f"update feed_progress set cluster_id = {cluster_id}, {ahead}")
    await world.service(None).get("/v1/feed", 410, cursor=reader.cursor)
    await world.sql("update feed_progress set seen = '3:3:'")  # as if its ids came round again
    await world.user("u2").put("/v1/user", {})
    reader = Reader(world)
    await reader.read()
    assert [item["user_id"] for item in reader.items] == ["u1", "u2"]


async def test_items_are_kept_for_a_month_and_a_cursor_from_before_that_is_refused(world):
    service, readers = world.service(None), [Reader(world) for _ in range(3)]
    for number, reader in enumerate(readers):
        await world.user(f"u{number}").put("/v1/user", {})
        await reader.read()
    await world.user("u3").put("/v1/user", {})
    await Reader(world).read()
    ages = "(array[40, 36, 31, 0])[position] * interval '1 day'"
    await world.sql(f"update feed set created_at = least(now(), business_now()) - {ages}")
    await world.advance("2027-01-02")
    assert "days old" in (await service.get("/v1/feed", 410, cursor=readers[0].cursor))["detail"]
    assert len(await readers[1].read()) == len(await Reader(world).read()) == 2


async def test_an_object_that_cannot_be_read_stops_no_other(world):
    for name in ("u1", "u2"):
        await world.user(name).put("/v1/user", {"name": "Ana"})
    await world.sql("update users set sealed_profile = 'damaged' where id = 'u1'")
    items = (await world.service(None).get("/v1/feed", type="user.created"))["data"]
    assert [item["data"].get("absent") for item in items] == ["unreadable", None]


async def test_each_endpoint_gets_the_types_that_it_chose_and_by_default_the_notices(empty_world):
    world = empty_world
    async with open_receiver() as usual, open_receiver() as books:
        chosen = books.settings["push"] | {"types": "payment.settled,schedule.*"}
        await world.start(webhooks=usual.settings | {"books": chosen})
        await world.user().put("/v1/user", {"notifications": {"reminder": False}})
        await world.service().schedule("2027-01-05")
        await world.advance("2027-01-05")
    assert [body["type"] for _, body in usual.calls] == ["notice.paid"]
    reader = Reader(world, type=chosen["types"])
    assert await reader.read() == ["schedule.created", "schedule.finished", "payment.settled"]
    sent = dict(books.calls)
    assert [
        (sent[item["id"]]["type"], sent[item["id"]]["data"]["id"]) for item in reader.items
    ] == [(item["type"], item["data"]["id"]) for item in reader.items]
    assert (len(books.calls), await world.sql("select from deliveries where item is not null")) == (
        3,
        [],
    )


async def test_an_item_that_is_refused_becomes_a_dead_letter_and_can_be_replayed(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        await world.start(webhooks={"books": receiver.settings["push"] | {"types": ["user.*"]}})
        receiver.status = 410
        await world.user().put("/v1/user", {})
        await world.settle()
        (letter,) = await world.operator.all("/dead-letters")
        assert letter["item"]["type"] == "user.created"
        receiver.status = 204
        await world.operator.post("/dead-letters/replay")
        await world.settle()
    assert [id for id, _ in receiver.calls] == [letter["id"]] * 2
    assert await world.operator.all("/dead-letters") == []


async def test_an_endpoint_that_does_not_answer_delays_no_other(empty_world):
    world = empty_world
    async with open_receiver() as slow, open_receiver() as quick:
        slow.answers = trio.Event()
        hooks = {"slow": slow.settings["push"], "quick": quick.settings["push"]}
        await world.start(webhooks={name: hook | {"types": "*"} for name, hook in hooks.items()})
        for number in range(40):
            await world.user(f"u{number}").put("/v1/user", {})
            await eventually(lambda: slow.calls)
        await eventually(lambda: len(quick.calls) == 40)
        waiting = "select count(*) from deliveries where state = 'pending' and channel like '%slow'"
        assert world.database.query(waiting) == "40"
        slow.answers.set()
        await eventually(lambda: len({id for id, _ in slow.calls}) == 40)


async def test_duly_listen_prints_each_item_and_forwards_it_only_to_this_machine(duly, world):
    duly.env |= {"DULY_MODE": "sandbox", "DULY_DATABASE_URL": world.database.url}
    duly.env["DULY_DATA_DIR"] = str(world.folder)
    assert (
        "this machine" in duly.run("listen", "--forward-to", "https://a.invalid", status=1).stderr
    )
    await world.user().put("/v1/user", {})
    async with open_receiver() as receiver:
        options = ("--forward-to", receiver.settings["push"]["url"], "--secret", SECRET)
        listener = duly.spawn("listen", "--cursor", "", "--type", "user.*", "--json", *options)
        await eventually(lambda: receiver.calls)
        await world.service().put("/v1/user", {"status": "frozen"})
        await eventually(lambda: len(listener.log.read_text().splitlines()) == 3)
    printed = [orjson.loads(line) for line in listener.log.read_text().splitlines()[1:]]
    assert printed == [body for _, body in receiver.calls]
    assert [body["type"] for body in printed] == ["user.created", "user.frozen"]


@pytest.mark.timeout(400)
async def test_the_feed_alone_rebuilds_what_the_api_lists_while_much_goes_on(empty_world):
    world, names = empty_world, [f"u{number}" for number in range(40)]
    for shard in (0, 1):
        await world.start(shard, shards=2, clock_start=START, mail={"mailbox": False})
    rows = [csv_row(name, f"Gym {n}", repeat="monthly") for name in names for n in range(50)]
    await world.load(rows)
    reader, is_done = Reader(world), trio.Event()

    async def follow():
        while not is_done.is_set():
            await reader.read()

    async def edit(name):
        service = world.service(name)
        first, second, third, *_ = (
            f"/v1/schedules/{s['id']}" for s in await service.all("/v1/schedules")
        )
        await service.patch(first, {"amount_cents": 1200, "metadata": {"plan": "small"}})
        await service.post(f"{second}/pause")
        await service.request("DELETE", third)
        await service.put("/v1/user", {"name": name.upper()})
        for number in (NO_FUNDS, STOLEN):
            await service.pay(using=await service.add_card(number))

    async with trio.open_nursery() as following:
        following.start_soon(follow)
        async with world.services.store.database.transaction("import", long=True) as tx:
            await import_payments(tx, *parts(world), NachaImport("acme", BytesIO(payroll(WAGES))))
            await world.jump("2027-01-05T12:00:00Z")
            for name in names[::2]:
                await edit(name)
            await world.advance("2027-01-05T13:00:00Z")
            await eventually(lambda: states(reader).count("settled") >= 1960, 120)
            assert "acme" not in reader.copies["user"]
        await world.settle()
        is_done.set()
    await reader.read()

    assert len({item["id"] for item in reader.items}) == len(reader.items)
    assert reader.copies["payment"] == await listed(world.service(None), "/v1/payments")
    kinds = {"schedule": "schedules", "payment_method": "payment-methods", "batch": "batches"}
    everyone = [world.service(name) for name in (*names, "acme")]
    for kind, path in kinds.items():
        pages = [await listed(service, f"/v1/{path}") for service in everyone]
        assert reader.copies[kind] == {id: each for page in pages for id, each in page.items()}
    users = [await service.get("/v1/user") for service in everyone]
    assert reader.copies["user"] == {user["id"]: user for user in users}
    moves = defaultdict(list)
    for item in reader.items:
        if (verb := item["type"].removeprefix("payment.")) not in (item["type"], "amended"):
            moves[item["data"]["id"]].append(verb)
    for id, payment in reader.copies["payment"].items():
        history = payment["history"]
        assert moves[id] == [m["to_state"] for m in history if m["to_state"] != m["from_state"]]


def parts(world):
    return world.services.store, world.services.providers


def states(reader):
    return [payment["state"] for payment in reader.copies["payment"].values()]
