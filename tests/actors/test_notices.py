import re
import socket
from email.header import decode_header, make_header

import pytest
import trio

from actors.notifications.reason_wording import short_cause
from actors.rules.returns import reason_for
from gateway.cards import DeclineReason
from tests.rig.clients import NO_FUNDS, eventually, fields_of
from tests.rig.receivers import MailServer, open_receiver, text_of

ANA = {"name": "Ana Sample", "email": "ana@example.com"}


@pytest.fixture
def server(tmp_path, request):
    server = MailServer(tmp_path, getattr(request, "param", "starttls"))
    yield server
    server.stop()


async def states(user):
    return [d["state"] for notice in await user.told() for d in notice["deliveries"]]


async def until_tried(world, tries):
    least = "select min(tries) >= $1 from deliveries"
    await eventually(lambda: _is_true(world.sql(least, tries)))


async def _is_true(rows):
    return (await rows)[0][0]


@pytest.mark.parametrize("server", ["starttls", "tls"], indirect=True)
async def test_mail_waits_for_a_server_that_is_down_and_payments_do_not(empty_world, server):
    world = empty_world
    await world.start(mail=server.settings, notices={"issuer_name": "Crédit Example"})
    user = world.user()
    await user.put("/v1/user", ANA)
    server.start()
    first = await user.pay()
    await eventually(lambda: server.received)
    server.stop()
    await user.pay(amount_cents=1999)
    await world.settle()
    await until_tried(world, 1)
    await world.advance("2027-01-01T14:00:00Z")
    assert (world.charged(), await states(user)) == ([4500, 1999], ["delivered", "pending"])
    assert await world.alerts() == ["notices_late"]

    await until_tried(world, 1)
    server.start()
    await world.advance("2027-01-02")
    await eventually(lambda: server.received[1:])
    assert server.recipients == ["ana@example.com"] * 2
    mail, receipt_number = server.received[0], (await user.payment(first))["receipt_number"]
    assert mail["Subject"] == "Paid: $45.00 to Northside Gym"
    assert mail["From"].addresses[0].display_name == "Crédit Example"
    ids = [f"<{notice['id']}@example.com>" for notice in await user.told()]
    assert [mail["Message-ID"] for mail in server.received] == ids
    (invoice,) = mail.iter_attachments()
    for text in (
        *(mail.get_body([k]).get_content() for k in ("plain", "html")),
        text_of(invoice.get_content()),
    ):
        assert receipt_number in text


async def test_a_mail_server_that_hangs_delays_no_payment(empty_world):
    world = empty_world
    with socket.create_server(("127.0.0.1", 0)) as silent:
        mail = {"host": "127.0.0.1", "port": silent.getsockname()[1], "sender": "a@example.com"}
        await world.start(mail=mail)
        user = world.user()
        await user.put("/v1/user", ANA)
        await user.pay()
        await eventually(lambda: world.sql("select from deliveries where taken_until is not null"))
        await user.pay()
        await eventually(lambda: len(world.charged()) == 2)
        assert await world.sql("select max(tries) from deliveries") == [(0,)]


@pytest.mark.parametrize("fault", ["no TLS", "unknown certificate"])
async def test_mail_is_never_sent_in_the_clear_or_to_an_unknown_server(empty_world, server, fault):
    server.start(offers_tls=fault != "no TLS")
    trust = {"ca_file": None} if fault == "unknown certificate" else {}
    await empty_world.start(mail=server.settings | trust)
    await empty_world.user().put("/v1/user", ANA)
    await empty_world.user().pay()
    await until_tried(empty_world, 1)
    ((error,),) = await empty_world.sql("select error from deliveries")
    assert re.search("STARTTLS|CERTIFICATE_VERIFY_FAILED", error)
    assert server.received == []


async def test_a_refused_address_is_a_dead_letter_that_can_be_replayed(empty_world, server):
    world = empty_world
    server.start()
    await world.start(mail=server.settings)
    for name in ("nobody", "ana"):
        await world.user(name).put("/v1/user", {"email": f"{name}@example.com"})
        await world.user(name).pay()
    (dead,) = await eventually(lambda: world.operator.all("/dead-letters"))
    assert (dead["user_id"], dead["error"]) == ("nobody", "the server refused the address (550)")
    assert await world.alerts() == ["dead_letters"]
    await world.user("nobody").put("/v1/user", {"email": "somebody@example.com"})
    assert await world.operator.post("/dead-letters/replay") == {"count": 1}
    await eventually(lambda: len(server.received) == 2)
    assert sorted(server.recipients) == ["ana@example.com", "somebody@example.com"]


async def test_a_webhook_is_signed_tried_ten_times_under_one_id_and_then_dead(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        await world.start(webhooks=receiver.settings)
        receiver.status = 307
        payment = await world.user().pay()
        for day in range(1, 11):
            await world.advance(f"2027-01-{day * 2:02}")
            await until_tried(world, day)
        (notice,), (dead,) = await world.user().told(), await world.operator.all("/dead-letters")
        assert [id for id, _ in receiver.calls] == [notice["id"]] * 10
        event = receiver.calls[0][1]
        assert (event["type"], event["data"]["payment_id"]) == ("notice.paid", payment["id"])
        assert event["data"].items() <= notice.items()
        assert await world.operator.post("/dead-letters/discard", {"id": dead["id"]}) == {
            "count": 1
        }
        assert await world.alerts() == []


async def test_a_410_closes_an_endpoint_until_a_replay(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        await world.start(webhooks=receiver.settings)
        user, receiver.status = world.user(), 410
        for _ in range(2):
            await user.pay()
            await world.settle()
        assert (len(receiver.calls), await states(user)) == (1, ["dead", "dead"])
        receiver.status = 200
        await world.operator.post("/dead-letters/replay", {"channel": "webhook:push"})
        await world.settle()
        assert await states(user) == ["delivered", "delivered"]


async def test_notify_sends_a_copy_under_a_new_id_and_says_how_that_went(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        await world.start(webhooks=receiver.settings)
        user = world.user()
        path = f"/v1/payments/{(await user.pay(value_date='2027-01-02'))['id']}/notify"
        await user.post(path, status=409)
        await world.advance("2027-01-02")
        resent, again = await user.post(path, key="k"), await user.post(path, key="k")
        assert (resent["kind"], resent["delivered"], again) == ("paid", True, resent)
        assert [id for id, _ in receiver.calls] == [resent["id"], resent["copy_id"]]
        receiver.status = 500
        for _ in range(4):
            assert not (await user.post(path))["delivered"]
        await user.post(path, status=409)
        await world.user("u2").post(path, status=404)


async def test_notify_never_repeats_a_promise_that_no_longer_holds(world):
    user = world.user()
    await user.put("/v1/user", ANA)
    payment = await user.pay(using=await user.add_card(NO_FUNDS), retry=True)
    path = f"/v1/payments/{payment['id']}"
    await world.settle()
    assert (await user.post(f"{path}/notify"))["kind"] == "failed"
    await user.patch(path, {"value_date": "2027-01-09"})
    await user.post(f"{path}/notify", status=409)
    await user.delete(path)
    await user.post(f"{path}/notify", status=409)


async def test_a_user_can_turn_off_receipts_but_not_failures_and_all_are_on_record(world):
    user = world.user()
    refusal = await user.put("/v1/user", {"notifications": {"failed": False}}, 422)
    assert fields_of(refusal) == ["notifications.failed"]
    await user.put("/v1/user", ANA | {"notifications": {"paid": False}})
    assert not (await user.put("/v1/user", {"phone": "555"}))["notifications"]["paid"]
    await user.pay()
    await user.pay(using=await user.add_card(NO_FUNDS))
    await world.settle()
    (mail,) = await eventually(world.mailbox)
    assert mail["Subject"] == "Not paid: $45.00 to Northside Gym"
    assert {n["kind"]: len(n["deliveries"]) for n in await user.told()} == {"paid": 0, "failed": 1}
    assert len(await user.all("/v1/notifications", limit=1)) == 2
    assert await world.user("u2").told() == []


async def test_a_payroll_sends_one_summary_of_what_was_paid_and_one_of_what_was_not(world):
    service = world.service()
    await service.put("/v1/user", ANA | {"notifications": {"reminder": False}})
    header = "user_id,name,amount,start,repeat,routing_number,account_number,direction,payroll"
    rows = [
        f"u1,Worker {n},10.00,2027-01-08,once,021000021,{n}001234,credit,yes" for n in range(300)
    ]
    await world.load([*rows, "u1,Gone,10.00,2027-01-08,once,021000021,557790,credit,yes"], header)
    await world.advance("2027-01-09")
    await eventually(lambda: world.mailbox()[1:])
    assert sorted(mail["Subject"] for mail in world.mailbox()) == [
        "Payroll for January 8, 2027: 1 payment not paid",
        "Payroll for January 8, 2027: 300 payments paid",
    ]
    counts = {n["facts"]["summary_of"]: n["facts"]["count"] for n in await service.told()}
    assert counts == {"reminder": 301, "failed": 1, "paid": 300}
    paid = (await service.told())[-1]
    assert len(await service.told(summary_id=paid["id"])) == paid["facts"]["count"]


async def test_a_reminder_comes_three_days_ahead_unless_the_payment_will_not_be_made(world):
    user = world.user()
    await user.monthly("2027-01-10")
    await user.post(f"{await user.monthly('2027-01-10')}/pause")
    await user.delete(await user.monthly("2027-01-10"))
    await user.pay(value_date="2027-01-03")
    await world.advance("2027-02-11")
    sent = [notice["created_at"][:16] for notice in await user.told("reminder")]
    assert sent == ["2027-01-07T11:00", "2027-02-07T11:00"]


async def test_a_new_amount_is_told_at_once(world):
    user = world.user()
    path = await user.monthly("2027-01-20")
    schedule = await user.patch(path, {"amount_cents": 4500, "name": "Same amount"})
    await world.service().patch(path, {"amount_cents": 5000})
    await user.patch(f"/v1/payments/{schedule['next_payments'][0]['id']}", {"amount_cents": 4000})
    first, second = [notice["text"] for notice in await user.told()]
    assert first.endswith("on January 20, 2027 will be $50.00, not $45.00.")
    assert second.endswith("will be $40.00, not $50.00.")


async def test_a_card_that_expires_before_a_use_is_told_of_once_and_an_unused_one_never(world):
    user = world.user()
    card, _, done = [await user.add_card(exp_month=2, exp_year=2027) for _ in range(3)]
    await user.schedule("2027-01-15", {"every": "month"}, using=card)
    await user.schedule("2027-02-15", using=done)
    await world.advance("2027-03-14")
    (told,) = await user.told("card_expiring")
    assert (told["created_at"][:10], told["facts"]["value_date"]) == ("2027-01-29", "2027-03-15")


async def test_users_text_stays_text_in_mail(world):
    user = world.user()
    merchant = "<b>x</b> {{7*7}} =?utf-8?q?a=0D=0ABcc:_b@example.com?= Жук"
    await user.put(
        "/v1/user", {"name": '"><script>\u2028', "email": "=?utf-8?q?a=0Ab?=@example.com"}
    )
    await user.pay(merchant=merchant)
    await world.settle()
    (mail,) = await eventually(world.mailbox)
    assert (
        str(make_header(decode_header(dict(mail.raw_items())["Subject"])))
        == f"Paid: $45.00 to {merchant}"
    )
    assert not {"Bcc", "b"} & {*mail.keys()}
    html = mail.get_body(["html"]).get_content()
    assert "&lt;b&gt;x&lt;/b&gt; {{7*7}}" in html
    assert "<script>" not in html


def test_every_decline_and_return_has_words_of_its_own():
    for reason in (*DeclineReason, *(reason_for(f"R{n:02}") for n in range(1, 40))):
        assert short_cause(reason) != short_cause("review")


@pytest.mark.parametrize("status", [200, 204])
async def test_webhooks_in_turn_share_one_connection(empty_world, status):
    async with open_receiver() as receiver:
        receiver.status = status
        await empty_world.start(webhooks=receiver.settings)
        for number in range(2):
            await empty_world.paid_by_card(amount_cents=4500 + number, merchant=f"Shop {number}")
    assert (len(receiver.calls), len(receiver.ports)) == (2, 1)


async def test_a_delivery_that_a_stop_cuts_short_is_taken_up_at_once(empty_world):
    async with open_receiver() as receiver:
        receiver.answers = trio.Event()
        await empty_world.start(webhooks=receiver.settings)
        await empty_world.user().pay()
        await eventually(lambda: receiver.calls)
        await empty_world.stop()
        receiver.answers.set()
    left = empty_world.database.query("select state, tries, taken_until from deliveries")
    assert left == "pending|0|"
