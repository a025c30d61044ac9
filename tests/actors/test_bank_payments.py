"""ACH, wire and instant payments, from intake to settlement and return."""

from datetime import UTC, datetime

import orjson
import pytest
from standardwebhooks import Webhook

from tests.rig.clients import eventually, fields_of, next_dates

MONTHLY = {"every": "month"}
CREDIT = {"direction": "credit"}


def dates_of(payment):
    kinds = ("due", "value", "business", "settlement")
    return " ".join((payment[f"{kind}_date"] or "none")[-5:] for kind in kinds)


async def test_standard_ach_goes_the_business_day_before_and_keeps_its_four_dates_apart(world):
    user = world.service()
    await user.schedule(
        "2027-01-17",
        using=await user.add_account(),
        merchant="Élan Lofts and Gardens",
        reference="L-1",
    )
    await world.advance("2027-01-15T10:59:00Z")
    assert world.provider.transfers() == []
    await world.advance("2027-01-18")
    (payment,) = await user.payments()
    assert (payment["state"], dates_of(payment)) == ("acknowledged", "01-17 01-19 01-15 none")
    await user.delete(f"/v1/payments/{payment['id']}", status=409)
    await world.advance("2027-01-19")

    payment = await user.payment(payment)
    assert (dates_of(payment), payment["window"]) == ("01-17 01-19 01-15 01-19", "standard")
    moves = [move["to_state"] for move in payment["history"]]
    assert moves == ["warehoused", "released", "submitted", "acknowledged", "settled"]
    (transfer,) = world.provider.transfers()
    assert transfer["submission"]["trace_number"] == payment["attempts"][0]["trace_number"]
    sent = {"amount": -4500, "company_name": "Elan Lofts and G", "individual_id": "L-1"}
    assert transfer.items() >= sent.items()
    assert transfer["preferred_effective_date"]["date"] == "2027-01-19"
    assert (await world.notices(), await world.findings()) == (["paid"], [])


@pytest.mark.parametrize(
    ("route", "kind", "dates"),
    [
        ({"same_day": True}, "ach_transfer", "01-11 01-11 01-11 01-11"),
        ({"rail": "wire"}, "wire_transfer", "01-11 01-11 01-11 01-11"),
        ({"rail": "instant"}, "fednow_transfer", "01-08 01-08 01-09 01-09"),
    ],
)
async def test_a_credit_on_friday_night_goes_when_its_rail_next_can(world, route, kind, dates):
    user = world.service()
    await world.advance("2027-01-09T01:00:00Z")
    payment = await user.pay(using=await user.add_account(), **CREDIT, **route)
    await world.advance("2027-01-12")
    assert dates_of(await user.payment(payment)) == dates
    assert [transfer["amount"] for transfer in world.provider.transfers(kind)] == [4500]
    assert await world.findings() == []


async def test_the_entry_class_follows_the_holder_and_the_mandate(world):
    service = world.service()
    own = await world.user().add_account(verified=False)
    await service.post(f"/v1/payment-methods/{own}/verify")
    await service.pay(using=own, priority=1)
    await service.pay(using=await service.add_account(holder_type="business"), priority=2)
    await service.pay(using=own, payroll=True, priority=3, **CREDIT)
    await world.advance("2027-01-06")
    sent = {
        (t["standard_entry_class_code"][:9], t["company_entry_description"])
        for t in world.provider.transfers()
    }
    assert sent == {("internet_", None), ("corporate", None), ("prearrang", "PAYROLL")}


async def test_bad_bank_input_names_its_field_and_changes_nothing(world):
    user = world.service()
    assert fields_of(await user.add_account(routing_number="021000022", status=422)) == [
        "routing_number"
    ]
    await world.user().add_account(status=403)
    mandate = {"how": "written", "expires": "2027-06-30", "max_amount_cents": 200_000_000}
    account, unverified = (
        await user.add_account(mandate=mandate),
        await user.add_account(verified=False),
    )
    for fields, field in [
        ({"rail": "wire"}, "direction"),
        ({"rail": "card"}, "rail"),
        ({"same_day": True, "amount_cents": 100_000_001}, "amount_cents"),
        ({"rail": "instant", "amount_cents": 1_000_000_001, **CREDIT}, "amount_cents"),
        ({"amount_cents": 200_000_001}, "amount_cents"),
        ({"amount_cents": 0}, "amount_cents"),
        ({"value_date": "2026-12-31"}, "value_date"),
        ({"value_date": "2027-07-01"}, "payment_method_id"),
        ({"using": unverified}, "payment_method_id"),
        ({"window": "teatime"}, "window"),
        ({"rail": "wire", "same_day": True, **CREDIT}, "same_day"),
        ({"payroll": True}, "payroll"),
    ]:
        assert fields_of(await user.pay(**{"using": account} | fields, status=422)) == [field]
    assert await user.payments() == []


async def test_only_the_service_may_touch_what_bears_on_a_credit(world):
    service, user = world.service(), world.user()
    account, other = await service.add_account(), await service.add_account("5678")
    schedule = await service.schedule("2027-02-01", MONTHLY, using=account, **CREDIT)
    path, payment = (
        f"/v1/schedules/{schedule['id']}",
        f"/v1/payments/{schedule['next_payments'][0]['id']}",
    )
    for method, where, body in [
        ("PATCH", path, {"payment_method_id": other}),
        ("DELETE", path, None),
        ("POST", f"{path}/pause", None),
        ("POST", f"{path}/skip", {"due_date": "2027-02-01"}),
        ("PATCH", payment, {"amount_cents": 1}),
        ("DELETE", payment, None),
        ("POST", f"/v1/payment-methods/{other}/verify", None),
    ]:
        assert (await user.request(method, where, body)).status_code == 403
    await user.delete(f"/v1/payment-methods/{account}", replacement_id=other, status=403)
    assert await user.get(path) == schedule
    await service.patch(payment, {"payment_method_id": other})
    await user.delete(f"/v1/payment-methods/{account}", replacement_id=other, status=403)


async def test_a_mandate_is_judged_again_at_release(world):
    user = world.service()
    account = await user.add_account(mandate={"how": "phone", "expires": "2027-02-28"})
    await user.schedule("2027-01-11", MONTHLY, using=account)
    await world.advance("2027-01-20")
    lower = {"how": "written", "expires": "2027-02-28", "max_amount_cents": 100}
    await user.post(f"/v1/payment-methods/{account}/verify", {"mandate": lower})
    await world.advance("2027-03-20")
    reasons = [payment["reason"] for payment in await user.payments()]
    assert reasons == [None, "over_mandate", "mandate_expired", None]


@pytest.mark.parametrize(("ending", "ends"), [("1234", "settled"), ("7702", "parked")])
async def test_a_debit_waits_three_business_days_after_its_prenote(world, ending, ends):
    user = world.service()
    account = await user.add_account(ending, verified=False)
    vouched = await user.post(f"/v1/payment-methods/{account}/verify", {"prenote": True})
    assert vouched["debits_from"] == "2027-01-08"
    payment = await user.pay(using=account)
    assert payment["value_date"] == "2027-01-11"
    assert payment["warnings"][0].startswith("It must wait for the prenote")
    await world.advance("2027-01-07")
    assert ((await user.payment(payment))["waiting_for"], world.provider.transfers()) == (
        "prenote",
        [],
    )
    await world.advance("2027-01-12")
    assert (await user.payment(payment))["state"] == ends


async def test_an_unchanged_save_leaves_a_payment_that_is_on_its_way(world):
    user = world.service()
    fields = {
        "start": "2027-10-02",
        "repeat": MONTHLY,
        "payment_method_id": await user.add_account(),
    }
    path = (
        f"/v1/schedules/{(await user.schedule(using=fields['payment_method_id'], **fields))['id']}"
    )
    await world.jump("2027-09-30")
    await world.advance("2027-10-03")
    assert next_dates(await user.patch(path, fields))[:2] == ["2027-10-02", "2027-11-02"]
    await world.advance("2027-10-20")
    assert [t["submission"]["effective_date"] for t in world.provider.transfers()] == ["2027-10-04"]


async def test_a_skip_names_the_due_date_whichever_day_it_would_be_paid(world):
    user = world.service()
    schedule = await user.schedule(
        "2027-07-28", MONTHLY, using=await user.add_account(), convention="preceding"
    )
    (planned,) = await user.payments(date="2027-08-27")
    await user.post(f"/v1/schedules/{schedule['id']}/skip", {"due_date": planned["due_date"]})
    await world.jump("2027-07-26")
    await world.advance("2027-09-29")
    assert [t["submission"]["effective_date"] for t in world.provider.transfers()] == [
        "2027-07-28",
        "2027-09-28",
    ]


async def test_a_schedule_moved_from_a_card_to_an_account_changes_rail_and_release(world):
    user = world.service()
    path = await user.monthly("2027-01-17")
    edited = await user.patch(path, {"payment_method_id": await user.add_account()})
    assert (edited["rail"], edited["next_payments"][0]["release_at"]) == (
        "ach",
        "2027-01-15T11:00:00Z",
    )
    edited = await user.patch(path, {"payment_method_id": user.card_id})
    assert (edited["rail"], edited["next_payments"][0]["value_date"]) == ("card", "2027-01-17")


async def test_no_funds_every_time_is_three_presentments_and_then_the_user_is_told(world):
    user = world.service()
    payment = await user.pay(using=await user.add_account("7701"))
    await world.advance("2027-03-01")
    described = [transfer["company_entry_description"] for transfer in world.provider.transfers()]
    assert described == [None, "RETRY PYMT", "RETRY PYMT"]
    assert await user.states() == {"2027-01-05": ("returned", "insufficient_funds")}
    told = await world.sql("select facts from outbox where kind = 'returned' order by created_at")
    assert ["tried_again_at" in facts for (facts,) in told] == [True, True, False]
    await user.post(f"/v1/payments/{payment['id']}/retry", status=409)
    added_again = {"payment_method_id": await user.add_account("7701")}
    await user.post(f"/v1/payments/{payment['id']}/retry", added_again, status=409)
    assert await world.findings() == []


async def test_an_old_return_delivered_again_changes_nothing(world):
    user = world.service()
    payment = await user.pay(using=await user.add_account("7711"))
    await world.advance("2027-02-01")
    before = await user.payment(payment), await world.notices()
    assert (before[0]["state"], before[1]) == ("settled", ["paid", "returned", "paid"])
    await world.sql("delete from bank_events")
    await world.sql("delete from marks")
    await world.settle()
    assert (await user.payment(payment), await world.notices()) == before


@pytest.mark.parametrize(
    ("ending", "reason"), [("7702", "account_closed"), ("7707", "authorization_revoked")]
)
async def test_a_closed_or_revoked_account_is_blocked_and_its_schedules_paused(
    world, ending, reason
):
    user = world.service()
    account = await user.add_account(ending)
    for start in ("2027-01-05", "2027-02-20"):
        await user.schedule(start, MONTHLY, using=account)
    await world.advance("2027-03-01")
    assert (await user.states())["2027-01-05"] == ("returned", reason)
    assert [schedule["status"] for schedule in await user.all("/v1/schedules")] == ["paused"] * 2
    assert [method["status"] for method in await user.all("/v1/payment-methods")] == ["blocked"]
    assert len(world.provider.transfers()) == 1
    await user.pay(using=account, status=422)


async def test_a_notification_of_change_is_applied_before_the_next_entry(world):
    user = world.service()
    await user.schedule(
        "2027-01-05", {"every": "week", "count": 2}, using=await user.add_account("7750")
    )
    await world.advance("2027-01-20")
    assert [t["account_number"] for t in world.provider.transfers()] == ["987657750", "987650050"]
    assert [method["last4"] for method in await user.all("/v1/payment-methods")] == ["0050"]
    assert (await world.notices()).count("account_corrected") == 1


async def test_only_a_signed_webhook_is_believed(empty_world):
    world = empty_world
    await world.start(bank={"webhook_secret": "whisper"})
    user = world.service()
    payment = await user.pay(using=await user.add_account())
    await world.advance("2027-01-25")
    world.provider.down = "events"
    ref = world.provider.transfers()[0]["id"]
    url = f"{world.provider.url}/simulations/ach_transfers/{ref}/return"
    await world.http.post(
        url, json={"reason": "payment_stopped"}, headers={"Authorization": "Bearer x"}
    )
    body = orjson.dumps(world.provider.transfers("event")[-1])

    for secret, status, state in ((b"guess", 401, "settled"), *[(b"whisper", 204, "returned")] * 2):
        now = datetime.now(UTC)
        signed = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
        signed["webhook-signature"] = Webhook(secret).sign("1", now, body.decode())
        response = await world.user(token="").request(
            "POST", "/webhooks/increase", body, headers=signed
        )
        assert (response.status_code, (await user.payment(payment))["state"]) == (status, state)
    assert await world.notices() == ["paid", "returned"]


@pytest.mark.parametrize(("ending", "reason"), [("7790", "rejected"), ("7799", "refused")])
@pytest.mark.parametrize("rail", ["ach", "wire", "instant"])
async def test_what_the_bank_will_not_send_fails(world, rail, ending, reason):
    user = world.service()
    await user.pay(using=await user.add_account(ending), rail=rail, **CREDIT)
    await world.advance("2027-01-05")
    assert list((await user.states()).values()) == [("failed", reason)]
    assert (await world.notices(), await world.findings()) == (["failed"], [])


async def test_each_transfer_is_made_once_whatever_becomes_of_the_replies(world):
    user = world.service()
    for n in range(30):
        await user.pay(
            using=await user.add_account(),
            rail=("ach", "wire", "instant")[n % 3],
            value_date="2027-01-06",
            **CREDIT,
        )
    world.provider.faults(lost_replies=0.3, errors_before=0.3, errors_after=0.3)
    await world.advance("2027-01-07")
    kinds = ("ach_transfer", "wire_transfer", "fednow_transfer")
    assert [len(world.provider.transfers(kind)) for kind in kinds] == [10] * 3
    assert (await world.count("settled"), await world.findings()) == (30, [])


@pytest.mark.parametrize("after_acting", [False, True], ids=["before", "after"])
async def test_a_crash_at_the_send_makes_one_transfer(world, after_acting):
    user = world.service()
    trap = world.provider.trap("fednow_transfers", after_acting=after_acting)
    await user.pay(using=await user.add_account(), rail="instant", **CREDIT)
    await trap.caught.wait()
    await world.crash()
    await world.start()
    await world.advance("2027-01-02")
    trap.opened.set()
    await eventually(lambda: not world.provider.in_flight)
    assert (len(world.provider.transfers("fednow_transfer")), await world.count("settled")) == (
        1,
        1,
    )


async def test_a_refusal_of_a_repeat_proves_nothing_and_goes_to_an_operator(world):
    user = world.service()
    account = await user.add_account("7799")
    trap = world.provider.trap("fednow_transfers", after_acting=False)
    payment = await user.pay(using=account, rail="instant", **CREDIT)
    await trap.caught.wait()
    await world.crash()
    await world.start()
    await world.advance("2027-01-01T13:00:00Z")
    assert ((await user.payment(payment))["state"], await world.alerts()) == (
        "submitted",
        ["outcome_unknown"],
    )
    fail = (f"/unknown/{payment['id']}/fail", {"reason": "The bank never had it"})
    assert "may still be on the way" in (await world.operator.post(*fail, status=409))["detail"]
    sent = world.provider.requests.count(("POST", "/fednow_transfers"))
    await world.advance("2027-01-01T13:11:00Z")
    await world.operator.post(*fail)
    assert world.provider.requests.count(("POST", "/fednow_transfers")) == sent
    assert (await user.payment(payment))["reason"] == "never_sent"


async def test_a_stalled_card_provider_does_not_hold_up_the_bank(empty_world):
    world = empty_world
    await world.start(card={"max_in_flight": 1})
    trap = world.provider.trap("confirm", after_acting=False)
    await world.user("by card").pay(priority=1)
    await trap.caught.wait()
    user = world.service()
    await user.pay(using=await user.add_account(), rail="instant", **CREDIT)
    await eventually(lambda: world.provider.transfers("fednow_transfer"), seconds=15)


async def test_a_request_that_never_arrived_is_not_sent_again_for_a_user_since_frozen(world):
    user = world.service()
    account = await user.add_account()
    world.provider.faults(errors_before=1)
    await user.pay(using=account, rail="instant", **CREDIT)
    await world.settle()
    await user.put("/v1/user", {"status": "frozen"})
    world.provider.faults()
    await world.advance("2027-01-01T13:00:00Z")
    assert (world.provider.transfers("fednow_transfer"), await world.alerts()) == (
        [],
        ["outcome_unknown"],
    )


@pytest.mark.parametrize("rail", ["ach", "wire"])
async def test_a_request_lost_as_a_long_outage_began_waits_for_an_operator(world, rail):
    user = world.service()
    account = await user.add_account()
    await world.advance("2027-01-08T15:00:00Z")
    world.provider.faults(errors_before=1)
    payment = await user.pay(using=account, rail=rail, **CREDIT)
    await world.settle()
    await world.crash()
    world.provider.faults()
    world.pass_time_while_down("2027-01-12T15:00:00Z")
    await world.start()
    await world.advance("2027-01-12T16:00:00Z")
    assert "outcome_unknown" in await world.alerts()
    assert world.provider.transfers(f"{rail}_transfer") == []

    await world.operator.post(f"/unknown/{payment['id']}/fail", {"reason": "The bank never had it"})
    await user.post(f"/v1/payments/{payment['id']}/retry", {})
    await world.advance("2027-01-15")
    assert len(world.provider.transfers(f"{rail}_transfer")) == 1
    assert (await world.notices(), await world.findings()) == (["failed", "paid"], [])


async def test_an_unanswered_ach_transfer_stays_an_alert_as_its_checks_grow_rarer(world):
    user = world.service()
    account = await user.add_account()
    world.provider.down = "ach_transfers$"
    await user.pay(using=account, value_date="2027-01-05", **CREDIT)
    for minute in range(0, 30, 5):
        await world.advance(f"2027-01-04T14:{minute:02}:00Z")
        assert "outcome_unknown" in await world.alerts()


async def test_events_that_cannot_be_read_raise_an_alert(world):
    await world.service().add_account()
    world.provider.down = "events"
    await world.advance("2027-01-01T13:00:00Z")
    assert await world.alerts() == ["bank_events_unread"]


@pytest.mark.parametrize(
    ("due", "convention", "until", "sent"),
    [("16", "following", "18", 0), ("23", "preceding", "23", 1)],
)
async def test_a_pause_goes_by_due_dates_wherever_the_calendar_moves_them(
    world, due, convention, until, sent
):
    user = world.service()
    schedule = await user.schedule(
        f"2027-01-{due}", using=await user.add_account(), convention=convention
    )
    await user.post(f"/v1/schedules/{schedule['id']}/pause", {"until": f"2027-01-{until}"})
    await world.advance("2027-01-26")
    assert len(world.provider.transfers()) == sent


async def test_a_pause_parks_a_returned_debit_and_does_not_call_it_skipped(world):
    user = world.service()
    schedule = await user.schedule("2027-01-05", MONTHLY, using=await user.add_account("7711"))
    await world.advance("2027-01-08")
    await user.post(f"/v1/schedules/{schedule['id']}/pause")
    await world.advance("2027-01-15")
    assert (await user.states())["2027-01-05"] == ("parked", "schedule_paused")


async def test_a_one_offs_payment_takes_the_rail_of_the_method_that_an_edit_gives_it(world):
    user = world.service()
    schedule = await user.schedule("2027-01-12", using=await user.add_account())
    payment = schedule["next_payments"][0]
    await user.patch(f"/v1/payments/{payment['id']}", {"payment_method_id": await user.card()})
    await user.patch(
        f"/v1/schedules/{schedule['id']}", {"payment_method_id": await user.add_account("5678")}
    )
    await world.advance("2027-01-12")
    assert [t["account_number"][-4:] for t in world.provider.transfers()] == ["5678"]


async def test_a_first_send_that_is_refused_after_a_second_went_out_does_not_fail_it(world):
    user = world.service()
    account = await user.add_account("7799")
    first = world.provider.trap("fednow_transfers", after_acting=False)
    payment = await user.pay(using=account, rail="instant", **CREDIT)
    await first.caught.wait()
    stalled, second = world.running[0], world.provider.trap("fednow_transfers", after_acting=False)
    stalled.engine.leaseholder.start_leaving()
    await stalled.engine.leaseholder.leave()
    await world.start()
    await second.caught.wait()
    first.opened.set()
    await eventually(lambda: not stalled.engine.users.in_hand)
    assert (await user.payment(payment))["state"] == "submitted"
