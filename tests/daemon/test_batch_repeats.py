"""Payroll files that look like an earlier one, and payrolls under a daily limit."""

from itertools import count

import pytest

from actors.commands.batches import repeats
from tests.rig.nacha import FILES, FIRST, MONDAY_NIGHT, REASON, payroll

_minutes = count()


def wages(day="270115", cents=1000, staff=range(4), code="22", name="WORKER", **header):
    """Each file is made a minute after the last, unless it says when."""
    header = {"made": "270101{:02}{:02}".format(*divmod(next(_minutes), 60))} | header
    return payroll([(code, f"5500{n}", cents + n, f"{name} {n}") for n in staff], day, **header)


async def send(service, content, status=201, **options):
    return await service.post("/v1/batches", content, status, **options)


async def states_of(service, report):
    return (await service.get(f"/v1/batches/{report['batch_id']}"))["states"]


@pytest.fixture
async def service(empty_world):
    await empty_world.start(**FILES)
    return await empty_world.service().originator()


# Each follows four credits for Friday 01-15. Monday 01-18 is a holiday.
LIKELY_REPEATS = {
    "a corrected date": wages("270114"),
    "corrected amounts": wages(cents=2000),
    "three business days before": wages("270112"),
    "three business days after": wages("270121"),
    "other names for the holders": wages("270114", name="MX"),
    "savings in place of checking": wages("270114", code="32"),
    "a description in another case": wages("270114", about="Payroll"),
    "a corrected description": wages("270114", about="PAYROLLS"),
    "three of five accounts": wages("270114", staff=range(1, 6)),
    "the same header": wages("270226", staff=[9], made="2612310900"),
}
NEW_FILES = {
    "a week later": wages("270122"),
    "four business days before": wages("270111"),
    "half of the accounts": wages("270114", staff=range(2, 6)),
    "debits": wages("270114", code="27"),
    "another description": wages(cents=2000, about="EXPENSES"),
    "another company": wages(cents=2000).replace(b"1987654321", b"1555555555"),
    "accounts that only end alike": wages("270114").replace(b"15500", b"16500"),
}


@pytest.mark.parametrize("provider", [FILES, {}], ids=["files", "increase"])
async def test_a_likely_repeat_is_refused_with_the_earlier_batch_and_both_ways_on(
    empty_world, provider
):
    await empty_world.start(**provider)
    service = await empty_world.service().originator("1555555555")
    first = await send(service, wages(made="2612310900"))
    for name, content in LIKELY_REPEATS.items():
        detail = (await send(service, content, 409))["detail"]
        for words in (first["batch_id"], "--replaces", "--allow-repeat", "allow_repeat=true"):
            assert words in detail, name
    for name, content in NEW_FILES.items():
        assert (await send(service, content, 200, dry_run=True))["findings"] == [], name
    (finding,) = (await send(service, wages("270114"), 200, dry_run=True))["findings"]
    assert first["batch_id"] in finding
    # A batch that was stored before the upgrade has neither of these.
    await empty_world.sql("update payment_methods set account_digest = null")
    await empty_world.sql("update batches set file_id = null")
    await send(service, LIKELY_REPEATS["other names for the holders"], 409)
    alike = await send(service, NEW_FILES["accounts that only end alike"], 200, dry_run=True)
    assert alike["findings"] == []
    assert await empty_world.count("warehoused") == 4


async def test_a_file_is_compared_in_parts_with_every_batch_that_it_repeats(service, monkeypatch):
    monkeypatch.setattr(repeats, "_ENTRIES_IN_MEMORY", 3)
    monkeypatch.setattr(repeats.batches, "_PAGE", 1)
    halves = [await send(service, wages(staff=staff)) for staff in ([0, 1], [2, 3])]
    with_zeros = wages("270114").replace(b"55003  ", b"0055003")
    detail = (await send(service, with_zeros, 409))["detail"]
    assert [half["batch_id"] in detail for half in halves] == [True, True]
    assert "4 go to the same accounts" in detail


async def test_a_bonus_run_is_paid_when_it_is_allowed_and_an_identical_file_never(
    empty_world, service
):
    first, bonus = wages(), wages(cents=50)
    for content, added in ((first, 4), (bonus, 4), (bonus, 0), (first, 0)):
        assert (await send(service, content, allow_repeat=True))["added"] == added
    assert (await send(service, wages("270122")))["added"] == 4
    await empty_world.advance("2027-01-22")
    assert (await empty_world.count("settled"), await empty_world.findings()) == (12, [])


async def test_a_replacement_cancels_the_first_batch_and_can_be_sent_twice(empty_world, service):
    files = [wages(cents=cents, made="2612310900") for cents in (1000, 2000, 3000)]
    first = await send(service, files[0])
    assert (await send(service, files[0], replaces=first["batch_id"]))["added"] == 0
    await send(service, files[1], 200, replaces=first["batch_id"], dry_run=True)
    await send(service, wages("261230"), 422, replaces=first["batch_id"])
    await send(service, wages(staff=[]), 422, replaces=first["batch_id"])
    await send(empty_world.service("u2"), files[1], 404, replaces=first["batch_id"])
    assert await states_of(service, first) == {"warehoused": 4}

    second = await send(service, files[1], replaces=first["batch_id"])
    assert (await send(service, files[1], replaces=first["batch_id"]))["added"] == 0
    stale = await send(service, wages("270129"), 409, replaces=first["batch_id"])
    assert second["batch_id"] in stale["detail"]
    restored = await send(service, files[0], replaces=second["batch_id"])
    assert (await send(service, files[1], replaces=first["batch_id"]))["added"] == 0
    for added in (4, 0):
        moved = await send(
            service, files[0], replaces=restored["batch_id"], value_date="2027-01-14"
        )
        assert moved["added"] == added

    await empty_world.advance("2027-01-15")
    paid = await service.payments(state="settled")
    assert sorted((p["value_date"], p["amount_cents"]) for p in paid) == [
        ("2027-01-14", 1000 + n) for n in range(4)
    ]
    assert (await empty_world.count("cancelled"), await empty_world.findings()) == (12, [])


async def test_a_batch_that_has_begun_to_leave_is_not_replaced(empty_world, service):
    first = await send(service, wages("270105"))
    late = (await service.payments())[0]
    await service.patch(f"/v1/payments/{late['id']}", {"value_date": "2027-01-20"})
    await empty_world.advance("2027-01-05")
    refusal = await send(service, wages("270106"), 409, replaces=first["batch_id"])
    assert "3 of the payments" in refusal["detail"]
    assert await states_of(service, first) == {"settled": 3, "warehoused": 1}
    assert len(await service.payments()) == 4


async def test_a_rejected_entry_is_not_retried_once_a_corrected_file_has_come(empty_world, bank):
    world, service = empty_world, empty_world.service()
    await world.start(**bank.settings(acknowledgement="none"))
    await send(service, wages("270105", staff=[0, 1]))
    await world.advance(MONDAY_NIGHT)
    await world.operator.post(f"{FIRST}/reject", REASON)
    await world.settle()
    failed = {payment["amount_cents"]: payment["id"] for payment in await service.payments()}
    await send(service, wages("270106", cents=2000, staff=[0]))
    await service.post(f"/v1/payments/{failed[1000]}/retry", {}, 409)
    await service.post(f"/v1/payments/{failed[1001]}/retry", {})


async def test_a_user_who_sends_daily_is_refused_only_the_same_date_or_header(empty_world, service):
    await empty_world.user().put("/v1/user", {"sends_daily": True}, 403)
    assert (await service.put("/v1/user", {"sends_daily": True}))["sends_daily"] is True
    await send(service, wages("270111", made="2612310900"))
    await send(service, wages("270112"))
    await send(service, wages("270112", cents=2000), 409)
    await send(service, wages("270109", cents=2000), 409)  # a Saturday, so it is paid on 01-11
    await send(service, wages("270113", made="2612310900"), 409)


@pytest.mark.parametrize("provider", [FILES, {}], ids=["files", "increase"])
async def test_a_corrected_file_is_refused_after_a_restore_that_lost_the_first(
    empty_world, provider
):
    world = empty_world
    await world.start(**provider)
    backup, service = world.database.dump(), world.service()
    await send(service, first := wages("270105"))
    await world.advance("2027-01-05")
    await world.restore(backup, **provider)
    await world.operator.post("/hold/lift", REASON)
    one_corrected = payroll([("22", f"5500{n}", 1000 + n % 3, "W") for n in range(4)], "270105")
    for content in (wages("270106"), wages("270105", cents=2000), one_corrected):
        refusal = await send(service, content, 409, value_date="2027-01-06")
        assert "before the database was restored" in refusal["detail"]
    found = await send(service, first, value_date="2027-01-06")
    assert found["added"] == 0
    assert found["batch_id"] in (await send(service, wages("270107", 2000), 409))["detail"]
    assert (await send(service, wages("270112")))["added"] == 4


async def test_a_payroll_above_the_whole_daily_limit_is_refused_and_any_other_goes_whole(service):
    offset = ("27", "9001", 523_575, "ACME")
    content = payroll([("22", "1001", 300_000, "ANA"), ("22", "1002", 223_575, "BO"), offset])
    await service.put("/v1/user", {"daily_limit_cents": 400_000})
    assert (
        "$5,235.75, over this user's daily limit" in (await send(service, content, 422))["detail"]
    )
    await service.put("/v1/user", {"daily_limit_cents": 523_575})
    (note,) = (await send(service, content))["notes"]
    assert "go whole" in note
    assert "wait whole" in note


@pytest.mark.parametrize(
    ("stated", "first_date", "second_date"),
    [
        ("261230", "2027-01-05", "2027-01-20"),
        ("261230", "2027-01-28", "2027-01-07"),
        ("270226", "2027-01-05", "2027-02-26"),
        ("000103", "2027-01-05", "2027-01-20"),
    ],
)
async def test_files_that_state_the_same_date_are_repeats_whatever_dates_they_are_given(
    empty_world, service, stated, first_date, second_date
):
    first = await send(service, wages(stated), value_date=first_date)
    await empty_world.advance("2027-01-05")
    refusal = await send(service, wages(stated, cents=2000), 409, value_date=second_date)
    assert first["batch_id"] in refusal["detail"]


@pytest.mark.parametrize(("wait_days", "state"), [(0, "parked"), (30, "warehoused")])
async def test_an_overdue_payroll_is_effective_today_and_is_not_sent_on_top_of_its_correction(
    empty_world, service, wait_days, state
):
    first = await send(service, wages("270105"), funding_account="main", wait_days=wait_days)
    await empty_world.advance("2027-01-19")
    assert await states_of(service, first) == {state: 4}
    waiting = {payment["amount_cents"]: payment["id"] for payment in await service.payments()}
    corrected = wages("270121", cents=2000, staff=range(3), name="MX")
    assert first["batch_id"] in (await send(service, corrected, 409))["detail"]
    assert (await send(service, wages("270129"), 200, dry_run=True))["findings"] == []

    corrected = wages("270105", cents=2000, staff=range(3), name="MX")
    await send(service, corrected, value_date="2027-01-28", allow_repeat=True)
    for cents, status in ((1000, 409), (1003, 200)):
        path = f"/v1/payments/{waiting[cents]}"
        if state == "parked":
            answer = await service.post(f"{path}/retry", {}, status)
        else:
            answer = await service.patch(path, {"value_date": "2027-01-22"}, status)
        assert ("has come again" in answer.get("detail", "")) == (status == 409)


async def test_a_file_that_differs_outside_its_entries_says_so_and_can_replace_its_batch(service):
    latest = await send(service, wages())
    assert len((await send(service, wages(), value_date="2027-01-15"))["notes"]) == 1
    _, note = (await send(service, wages(), value_date="2027-01-14"))["notes"]
    assert "2027-01-14 was ignored" in note
    _, note = (await send(service, wages(), replaces=latest["batch_id"]))["notes"]
    assert "nothing was replaced" in note

    for content, options in (
        (wages(name="MX"), {}),
        (wages(name="MX", about="WAGES"), {}),
        (wages(name="MX", about="WAGES"), {"funding_account": "main"}),
    ):
        old = latest
        _, note = (await send(service, content, **options))["notes"]
        assert f"were ignored. To change it, give --replaces {old['batch_id']}" in note
        for added in (4, 0):
            latest = await send(service, content, replaces=old["batch_id"], **options)
            assert latest["added"] == added
        assert await states_of(service, old) == {"cancelled": 4}
    stale = await send(service, wages(name="DR"), 409, replaces=old["batch_id"])
    assert latest["batch_id"] in stale["detail"]
    listed = await service.all(f"/v1/batches/{latest['batch_id']}/payments")
    assert [(p["holder_name"], p["state"]) for p in listed] == [
        (f"MX {n}", "warehoused") for n in range(4)
    ]


@pytest.mark.parametrize("made_up_on", ["270111", "270129"])
async def test_a_returned_wage_that_a_later_file_made_up_is_not_paid_to_a_replacement(
    empty_world, service, made_up_on
):
    staff = [("22", "887702", 1500, "WORKER"), ("22", "880002", 1600, "OTHER")]
    await send(service, payroll(staff, "270105"))
    await empty_world.advance("2027-01-08")
    (returned,) = await service.payments(state="returned")
    await send(service, payroll([("22", "889999", 1500, "WORKER")], made_up_on, "2701080900"))
    (made_up,) = await service.payments(state="warehoused")
    replacing = f"/v1/payment-methods/{returned['payment_method_id']}"
    await service.delete(replacing, replacement_id=made_up["payment_method_id"])
    await empty_world.advance("2027-02-01")
    paid = await service.payments(state="settled")
    assert sorted(payment["amount_cents"] for payment in paid) == [1500, 1600]


async def test_a_replacement_that_a_restore_lost_parks_the_batch_that_it_replaced(
    empty_world, service
):
    first = await send(service, wages("270106"))
    backup = empty_world.database.dump()
    await send(service, wages("270105", cents=2000), replaces=first["batch_id"])
    await empty_world.advance(MONDAY_NIGHT)
    await empty_world.restore(backup, **FILES)
    parked = await service.payments(state="parked")
    assert sorted(payment["amount_cents"] for payment in parked) == [1000, 1001, 1002, 1003]


async def test_a_replacement_says_whom_it_drops_and_is_refused_if_that_is_most(service):
    first = await send(service, wages())
    refusal = await send(service, wages(cents=2000, staff=[0]), 409, replaces=first["batch_id"])
    assert "3 payments, for $30.06" in refusal["detail"]
    assert await states_of(service, first) == {"warehoused": 4}
    taken = await send(service, wages(cents=2000, staff=range(3)), replaces=first["batch_id"])
    assert "1 payment, for $10.03" in " ".join(taken["notes"])


@pytest.mark.parametrize("change", ["cancel", "amend"])
async def test_a_replacement_does_not_undo_a_cancel_or_an_amendment(service, change):
    first = await send(service, wages())
    changed = next(p for p in await service.payments() if p["amount_cents"] == 1000)
    path = f"/v1/payments/{changed['id']}"
    await (service.delete(path) if change == "cancel" else service.patch(path, {"amount_cents": 5}))
    refusal = await send(service, wages("270114"), 409, replaces=first["batch_id"])
    assert changed["id"] in refusal["detail"]
    await send(service, wages("270114", staff=range(1, 4)), replaces=first["batch_id"])


async def test_a_corrected_payroll_under_another_user_is_refused(empty_world, service):
    first, mistyped = await send(service, wages()), await empty_world.service("U1").originator()
    assert first["batch_id"] in (await send(mistyped, wages(cents=2000), 409))["detail"]
    await send(mistyped, wages("270122", cents=2000))
    await send(mistyped, wages(cents=2000), allow_repeat=True)


async def test_an_acknowledged_file_is_rejected_only_once_the_bank_has_withdrawn_it(
    empty_world, service
):
    await send(service, wages("270105"))
    await empty_world.advance(MONDAY_NIGHT)
    refusal = await empty_world.operator.post(f"{FIRST}/reject", REASON, 409)
    assert "recalls nothing" in refusal["detail"]
    await empty_world.operator.post(f"{FIRST}/reject", REASON | {"withdrawn_by_bank": True})
    await empty_world.settle()
    assert await empty_world.count("failed") == 4


async def test_next_weeks_payroll_is_no_repeat_however_short_the_week(empty_world, service):
    closure = {"date": "2027-01-20", "closed": True, "reason": "A day of mourning"}
    await empty_world.operator.post("/calendars/ach/changes", closure)
    await send(service, wages("270115"))
    await send(service, wages("270122"))
