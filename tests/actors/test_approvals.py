"""A second person's approval of what is over a user's threshold."""

import pytest

from daemon.errors import CannotProceed
from tests.rig.clients import fields_of
from tests.rig.nacha import FILES, REASON, payroll
from tests.rig.world import csv_row

WAGES = [("22", f"7000{n}1234", 1000 * n, f"WORKER {n}") for n in (1, 2, 3)]


@pytest.fixture
async def service(world):
    await world.service().put("/v1/user", {"approval_over_cents": 4000})
    return world.service()


async def submit(service, entries=WAGES, *dates):
    batch = await service.send_file(payroll(entries, *dates), submitted_by="Ana")
    return f"/v1/batches/{batch['batch_id']}"


async def approve(service, path, by="Ben", status=200, **fields):
    return await service.post(f"{path}/approve", {"approved_by": by} | fields, status)


@pytest.mark.parametrize("bank_settings", [{}, FILES], ids=["increase", "files"])
async def test_a_batch_waits_for_a_second_person_who_is_warned_before_the_cutoff(
    empty_world, bank_settings
):
    world = empty_world
    await world.start(**bank_settings)
    service = world.service()
    await service.put("/v1/user", {"approval_over_cents": 4000})
    assert fields_of(await service.send_file(payroll(WAGES), 422)) == ["submitted_by"]
    path = await submit(service)
    assert (await service.get(path))["waiting_for"] == "approval"
    assert {p["waiting_for"] for p in await service.payments()} == {"approval"}
    await world.advance("2027-01-08T01:00:00Z")
    assert (len(await service.told("awaiting_approval")), await world.alerts()) == (1, [])
    await world.advance("2027-01-08T01:30:00Z")
    _, warning = await service.told("awaiting_approval")
    assert "must be approved by 10:15 PM EST on January 7" in warning["text"]
    assert await world.alerts() == ["approval_waiting"]
    assert fields_of(await approve(service, path, " ANA", 403)) == ["approved_by"]
    await world.user().post(f"{path}/approve", {"approved_by": "Ben"}, 403)
    assert (await service.get(path))["states"] == {"warehoused": 3}
    assert (await approve(service, path))["approved_by"] == "Ben"
    await world.advance("2027-01-08")
    assert {p["settlement_date"] for p in await service.payments()} == {"2027-01-08"}
    assert await world.findings() == []


async def test_what_is_never_approved_is_parked_and_told(world, service):
    await service.pay(submitted_by="Ana")
    await world.advance("2027-01-05")
    assert (await service.states(), world.charged()) == (
        {"2027-01-01": ("parked", "not_approved")},
        [],
    )
    assert await world.notices() == ["awaiting_approval", "on_hold"]


async def test_a_payment_at_the_threshold_needs_nobody(world, service):
    payment = await service.pay(amount_cents=4000, value_date="2027-01-02")
    await approve(service, f"/v1/payments/{payment['id']}", status=409)
    await world.advance("2027-01-02")
    assert world.charged() == [4000]


@pytest.mark.parametrize("changed", ["amount_cents", "value_date", "payment_method_id"])
@pytest.mark.parametrize("in_a_batch", [True, False])
async def test_a_change_voids_the_approval_and_its_maker_cannot_give_the_next(
    world, service, changed, in_a_batch
):
    account = await service.add_account()
    if in_a_batch:
        path = await submit(service)
        payment = (await service.payments())[0]
    else:
        payment = await service.pay(
            using=account, direction="credit", value_date="2027-01-08", submitted_by="Ana"
        )
        path = f"/v1/payments/{payment['id']}"
    await approve(service, path)
    seen = (await service.get(f"{path}/approval"))["version"]
    values = {
        "amount_cents": 4600,
        "value_date": "2027-01-11",
        "payment_method_id": await service.add_account("5678"),
    }
    change, amend = {changed: values[changed]}, f"/v1/payments/{payment['id']}"
    assert fields_of(await service.patch(amend, change, 422)) == ["submitted_by"]
    assert (await service.get(path))["approved_by"] == "Ben"
    await service.patch(amend, change | {"submitted_by": "Ben"})
    found = await service.get(path)
    assert (found["approved_by"], found["waiting_for"]) == (None, "approval")
    await approve(service, path, "Ben", 403)
    await approve(service, path, "Ana", 409, version=seen)
    await approve(service, path, "Ana")


async def test_an_amendment_that_takes_a_batch_over_the_threshold_needs_approval(world, service):
    batch = await service.send_file(payroll(WAGES[:2]))
    first = (await service.payments())[0]
    await service.patch(
        f"/v1/payments/{first['id']}", {"amount_cents": 3500, "submitted_by": "Ana"}
    )
    assert (await service.get(f"/v1/batches/{batch['batch_id']}"))["waiting_for"] == "approval"
    assert (
        "with its batch"
        in (await approve(service, f"/v1/payments/{first['id']}", status=409))["detail"]
    )


async def test_a_noc_and_a_closure_leave_the_approval_standing(world, service):
    corrected = [("22", "700017750", 5000, "WORKER 1")]
    await approve(service, await submit(service, corrected, "270105"))
    await approve(service, later := await submit(service, corrected, "270119", "2701010901"))
    await world.operator.post(
        "/calendars/ach/changes", {"date": "2027-01-19", "closed": True} | REASON
    )
    await world.advance("2027-01-20")
    assert {"account_corrected", "date_changed"} <= set(await world.notices())
    assert (await service.get(later))["states"] == {"settled": 1}


async def test_the_approver_sees_what_differs_from_the_last_batch(world, service):
    await approve(service, last := await submit(service))
    await world.advance("2027-01-08")
    changed = [
        ("22", "700011234", 1100, "Worker 1"),
        ("22", "999994321", 2000, "WORKER 2"),
        ("22", "700031234", 30000, "WORKER 3"),
        ("22", "700041234", 4000, "NEWCOMER"),
    ]
    shown = await service.get(f"{await submit(service, changed, '270122', '2701080900')}/approval")
    assert last.endswith(shown["previous_batch_id"])
    assert [
        (d["kind"], d["name"], d["previous_last4"], d["previous_amount_cents"])
        for d in shown["differences"]
    ] == [
        ("changed_account", "WORKER 2", "1234", 2000),
        ("unusual_amount", "WORKER 3", "1234", 3000),
        ("new_person", "NEWCOMER", None, None),
    ]
    assert (await world.operator.get(f"/approvals/{shown['id']}")) == shown


async def test_an_operator_approves_unless_they_submitted_it(world, service):
    own, other = (
        await service.pay(submitted_by="Night-Shift"),
        await service.pay(submitted_by="Ana"),
    )
    assert {each["id"] for each in await world.staff("support").all("/approvals")} == {
        own["id"],
        other["id"],
    }
    await world.staff("support").post(f"/approvals/{other['id']}/approve", status=403)
    await world.operator.post(f"/approvals/{own['id']}/approve", status=403)
    await world.operator.post(f"/approvals/{other['id']}/approve")
    await world.settle()
    assert [(await service.payment(p))["state"] for p in (own, other)] == ["warehoused", "settled"]
    assert (await service.payment(other))["approved_by"] == "operator:night-shift"


async def test_a_schedule_is_no_way_round_the_threshold(world, service):
    assert fields_of(await service.schedule("2027-01-02", status=422)) == ["submitted_by"]
    made = await service.schedule("2027-01-02", {"every": "day", "count": 2}, submitted_by="Ana")
    first = f"/v1/payments/{made['next_payments'][0]['id']}"
    await approve(service, first, "Ana", 403)
    await approve(service, first)
    await service.patch(
        f"/v1/schedules/{made['id']}", {"amount_cents": 4400, "submitted_by": "Ben"}
    )
    await approve(service, first, "Ben", 403)
    await approve(service, first, "Ana")
    await world.advance("2027-01-03")
    assert world.charged() == [4400]
    await service.put("/v1/user", {"approval_over_cents": None})
    await world.settle()
    assert world.charged() == [4400, 4400]


async def test_a_payers_own_payment_is_submitted_by_them(world, service):
    await world.user().pay(403, submitted_by="Someone Else")
    payment = await world.user().pay()
    assert (payment["submitted_by"], payment["waiting_for"]) == ("u1", "approval")
    await approve(service, f"/v1/payments/{payment['id']}", "u1", 403)


async def test_whoever_sends_a_returned_credit_to_a_new_account_cannot_approve_it(world, service):
    old, new = await service.add_account("7702"), await service.add_account("5678")
    credit = {"direction": "credit", "value_date": "2027-01-05", "submitted_by": "Ana"}
    path = f"/v1/payments/{(await service.pay(using=old, **credit))['id']}"
    await approve(service, path)
    await world.advance("2027-01-12")
    method = f"/v1/payment-methods/{old}"
    assert fields_of(await service.delete(method, 422, replacement_id=new)) == ["submitted_by"]
    await service.delete(method, replacement_id=new, submitted_by="Ben")
    await approve(service, path, "Ben", 403)
    await approve(service, path, "Ana")


async def test_duly_does_not_itself_retry_an_approved_credit_on_a_new_account(world, service):
    old, new = await service.add_account("7702"), await service.add_account("5678")
    credit = {"direction": "credit", "value_date": "2027-01-05", "submitted_by": "Ana"}
    payment = await service.pay(using=old, **credit)
    await approve(service, f"/v1/payments/{payment['id']}")
    await world.advance("2027-01-04T20:00:00Z")
    await service.delete(f"/v1/payment-methods/{old}", replacement_id=new)
    await world.advance("2027-01-12")
    assert (await service.payment(payment))["state"] == "returned"


@pytest.mark.parametrize(
    "change", [{"reference": "4999"}, {"rail": "wire"}, {"merchant": "Other"}, {"remittance": "X"}]
)
async def test_a_change_to_where_a_schedules_money_lands_voids_the_approval(service, change):
    terms = {"using": await service.add_account(), "direction": "credit", "reference": "4000"}
    made = await service.schedule("2027-01-12", {"every": "month"}, submitted_by="Ana", **terms)
    path, payment = f"/v1/schedules/{made['id']}", f"/v1/payments/{made['next_payments'][0]['id']}"
    await approve(service, payment)
    assert fields_of(await service.patch(path, change, 422)) == ["submitted_by"]
    await service.patch(path, change | {"submitted_by": "Ben"})
    assert (await service.get(payment))["waiting_for"] == "approval"


async def test_an_amendment_keeps_its_submitter_when_its_schedule_gets_a_new_start(service):
    terms = {"using": await service.add_account(), "direction": "credit", "amount_cents": 100}
    made = await service.schedule("2027-01-05", {"every": "week"}, **terms)
    raised = {"amount_cents": 900_000, "submitted_by": "Ana"}
    await service.patch(f"/v1/payments/{made['next_payments'][0]['id']}", raised)
    moved = {"start": "2027-01-06", "submitted_by": "Cho"}
    head = (await service.patch(f"/v1/schedules/{made['id']}", moved))["next_payments"][0]
    for person in ("Ana", "Cho"):
        await approve(service, f"/v1/payments/{head['id']}", person, 403)


async def test_a_spreadsheet_over_the_threshold_needs_its_submitter(world, service):
    with pytest.raises(CannotProceed, match="--submitted-by"):
        await world.load([csv_row("u1")])
    await world.load([csv_row("u1")], submitted_by="Ana")
    [payment] = await service.payments()
    await approve(service, f"/v1/payments/{payment['id']}", "Ana", 403)


async def test_a_second_entry_for_one_person_is_shown(world, service):
    await approve(service, await submit(service))
    await world.advance("2027-01-08")
    doubled = [*WAGES, ("22", "700011234", 1001, "WORKER 1")]
    shown = await service.get(f"{await submit(service, doubled, '270122', '2701080900')}/approval")
    assert [(d["kind"], d["name"]) for d in shown["differences"]] == [
        ("unusual_amount", "WORKER 1")
    ]
