"""ACH, wire and instant payments, from intake to settlement."""

import pytest

from tests.rig.clients import fields_of, next_dates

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


async def test_only_the_service_may_change_what_a_credit_pays(world):
    service, user = world.service(), world.user()
    account, other = await service.add_account(), await service.add_account("5678")
    schedule = await service.schedule("2027-02-01", MONTHLY, using=account, **CREDIT)
    path, payment = (
        f"/v1/schedules/{schedule['id']}",
        f"/v1/payments/{schedule['next_payments'][0]['id']}",
    )
    for method, where, body in [
        ("PATCH", path, {"payment_method_id": other}),
        ("PATCH", path, {"amount_cents": 1}),
        ("PATCH", payment, {"amount_cents": 1}),
        ("POST", f"{payment}/retry", None),
        ("POST", f"/v1/payment-methods/{other}/verify", None),
    ]:
        assert (await user.request(method, where, body)).status_code == 403
    await user.delete(f"/v1/payment-methods/{account}", replacement_id=other, status=403)
    assert await user.get(path) == schedule
    await service.patch(payment, {"payment_method_id": other})
    await user.delete(f"/v1/payment-methods/{account}", replacement_id=other, status=403)


async def test_a_mandate_is_judged_again_at_release(world):
    user = world.service()
    account = await user.add_account(mandate={"how": "online", "expires": "2027-02-28"})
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
