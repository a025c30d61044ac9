"""Refunds and reversals by ACH. The usual original settles on Tuesday 5 January."""

import pytest

from storage.tables.payments import schedules
from tests.rig.nacha import REASON, assert_valid, pay, payroll, records
from tests.rig.returning import by_either_provider, start_with

WAGES = [
    ("22", "1001", 150000, "ANA", "TAX ID 7"),
    ("32", "1002", 9900, "BO"),
    ("22", "1003", 5, "CY"),
]
FLIPPED = [("27", "1001", 150000, "ANA"), ("37", "1002", 9900, "BO")]


def cents(other_end):
    return [entry.amount_cents for entry in other_end.sent()]


async def paid_payroll(world):
    report = await world.service().post("/v1/batches", payroll(WAGES, "270105"))
    await world.advance("2027-01-05")
    return f"/v1/batches/{report['batch_id']}"


def reversing(entries, made="2701051000", effective="270106"):
    return payroll(entries, effective, made, about="REVERSAL")


@by_either_provider
async def test_a_refund_waits_out_the_return_period_and_goes_to_the_same_account(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with(provider, world, bank), await pay(world, reference="INV-7")
    await world.advance("2027-01-05")
    refund = await service.refund(paid, 1000)
    assert (refund["waiting_for"], refund["value_date"]) == ("return_period", "2027-01-11")
    other = await service.add_account("9999")
    await service.delete(f"/v1/payment-methods/{paid['payment_method_id']}", replacement_id=other)
    await world.advance("2027-01-11")

    sent = [(e.account_number, e.amount_cents, e.identification) for e in other_end.sent()]
    assert sent == [("987651234", 4500, "INV-7"), ("987651234", 1000, "INV-7")]
    assert (await world.notices(), await world.findings()) == (["paid", "refunded"], [])


@by_either_provider
async def test_a_debit_that_comes_back_first_is_neither_refunded_nor_presented_again(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with(provider, world, bank), await pay(world)
    await world.advance("2027-01-05")
    refund = await service.refund(paid)
    await other_end.send_back((other_end.sent()[0], "R01"))
    await world.advance("2027-01-15")

    refund, paid = await service.payment(refund), await service.payment(paid)
    assert (refund["state"], refund["reason"]) == ("cancelled", "nothing_left")
    assert (paid["state"], paid["return_code"]) == ("returned", "R01")
    assert (cents(other_end), await world.findings()) == ([4500], [])


@by_either_provider
async def test_a_later_return_of_a_refunded_debit_is_a_break(empty_world, bank, provider):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with(provider, world, bank), await pay(world)
    await world.advance("2027-01-05")
    await service.refund(paid, 1000)
    await world.advance("2027-01-15")
    await other_end.send_back((other_end.sent()[0], "R10"))
    (found,) = await world.operator.all("/breaks")
    assert (found["kind"], found["amount_cents"]) == ("taken_back_twice", 1000)
    await other_end.send_back((other_end.sent()[1], "R02"))
    assert await world.breaks() == []


async def test_a_reversal_by_file_repeats_its_original_but_for_its_code_and_description(
    empty_world, bank, tmp_path
):
    world, service = empty_world, empty_world.service()
    await start_with("nacha", world, bank)
    path = await paid_payroll(world)
    online = await service.add_account("4321", mandate={"how": "online"})
    debit = await service.pay(using=online, value_date="2027-01-06")
    made = await service.post(f"{path}/reversal", {"reason": "wrong_amount"}, 201, key="k")
    await world.advance("2027-01-06")
    await service.reverse(debit)
    await world.advance("2027-01-08")

    original, reversed_wages, reversed_debit = bank.pick_up()
    for content in (reversed_wages, reversed_debit):
        assert_valid(content, tmp_path)
    (header,) = [each for each in records(reversed_wages, "5") if each[53:63] == "REVERSAL  "]
    assert header[4:53] == records(original, "5")[0][4:53]
    ours = {entry[12:16]: entry for entry in records(reversed_wages, "6")}
    for entry, flipped in zip(records(original, "6"), ("27", "37", "27"), strict=True):
        assert (ours[entry[12:16]][1:3], ours[entry[12:16]][3:78]) == (flipped, entry[3:78])
    said = sorted(addenda[3:83].strip() for addenda in records(reversed_wages, "7"))
    assert said == ["REVERSES THE ENTRY OF 2027-01-05: WRONG AMOUNT"] * 2 + ["TAX ID 7"]
    assert records(reversed_debit, "5")[0][4:20] + records(reversed_debit, "5")[0][50:61] == (
        "Northside Gym   WEBREVERSAL"
    )
    assert records(reversed_debit, "6")[0][1:3] + records(reversed_debit, "6")[0][3:54] == (
        "22" + ours["9876"][3:54]
    )
    assert (await service.get(f"/v1/batches/{made['id']}"))["states"] == {"settled": 3}
    assert (await service.get(path))["reversed_cents"] == 159905
    assert await world.findings() == []


async def test_increase_is_sent_the_opposite_sign_under_the_originals_name_and_class(world):
    service = world.service()
    paid = await pay(world, direction="credit")
    await world.advance("2027-01-05")
    reversal = await service.reverse(paid, "wrong_account")
    await world.advance("2027-01-07")
    first, back = world.provider.transfers()
    assert (back["amount"], back["company_entry_description"]) == (-4500, "REVERSAL")
    for name in ("company_name", "standard_entry_class_code", "account_number"):
        assert back[name] == first[name]
    (told,) = await service.told("reversing")
    assert (told["payment_id"], told["facts"]["reversal_reason"]) == (
        reversal["id"],
        "wrong_account",
    )
    assert await world.notices() == ["paid", "reversing", "reversed"]


@by_either_provider
async def test_an_entry_is_reversed_once_and_a_returned_reversal_is_money_not_recovered(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end, path = await start_with(provider, world, bank), await paid_payroll(world)
    wage, *_ = await service.all(f"{path}/payments")
    reversal = await service.reverse(wage)
    assert "only once" in (await service.reverse(wage, status=409))["detail"]
    made = await service.post(f"{path}/reversal", {"reason": "duplicate"}, 201, key="k")
    assert (made["entries"], made["left_out"], wage["id"] in made["notes"][0]) == (2, 1, True)
    await service.post(f"{path}/reversal", {"reason": "duplicate"}, 409, key="again")
    await world.advance("2027-01-06")
    sent = other_end.sent()
    await other_end.send_back(([e for e in sent if e.amount_cents == 150000][1], "R10"))
    await world.advance("2027-01-11")

    assert len(other_end.sent()) == 6
    assert (await service.payment(wage))["unrecovered_cents"] == 150000
    assert (await service.get(path))["unrecovered_cents"] == 150000
    assert await world.breaks() == ["not_recovered"]
    assert "cannot be presented again" in (await service.reverse(wage, status=409))["detail"]
    await service.post(f"/v1/payments/{reversal['id']}/retry", status=409)
    assert {method["status"] for method in await service.all("/v1/payment-methods")} == {"active"}


async def test_a_cancelled_reversal_can_be_asked_for_again_and_is_still_sent_once(
    empty_world, bank
):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with("nacha", world, bank), await pay(world)
    await world.advance("2027-01-05")
    first = await service.reverse(paid)
    await world.user().delete(f"/v1/payments/{first['id']}", 403)
    await service.delete(f"/v1/payments/{first['id']}")
    again = await service.reverse(paid, "wrong_date")
    await world.advance("2027-01-08")
    assert (again["id"], again["stated_reason"]) == (first["id"], "wrong_date")
    assert await world.notices() == ["paid", "reversing", "not_reversed", "reversing", "reversed"]
    assert (cents(other_end), await world.findings()) == ([4500, 4500], [])


@by_either_provider
@pytest.mark.parametrize(
    ("held_until", "fate"),
    [("2027-01-12T14:00:00Z", ("settled", "same_day_1")), ("2027-01-12", ("parked", None))],
)
async def test_a_reversal_that_is_delayed_goes_same_day_or_not_at_all(
    empty_world, bank, provider, held_until, fate
):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with(provider, world, bank), await pay(world)
    await world.advance("2027-01-11T15:00:00Z")
    await world.operator.post("/rail-holds", REASON)
    reversal = await service.reverse(paid)
    assert reversal["window"] == "standard"
    await world.jump(held_until)
    await world.operator.post("/rail-holds/lift", REASON)
    await world.advance("2027-01-14")

    reversal = await service.payment(reversal)
    if fate[1]:
        assert (reversal["state"], reversal["window"]) == fate
        assert reversal["settlement_date"] == "2027-01-12"
    else:
        assert (reversal["state"], reversal["reason"]) == ("parked", "too_late_to_reverse")
        assert cents(other_end) == [4500]


async def test_a_reversal_needs_one_of_nachas_reasons(world):
    paid = await pay(world)
    await world.advance("2027-01-05")
    refused = await world.service().reverse(paid, "not_funded", 422)
    assert "'wrong_amount'" in refused["detail"]
    assert len(await world.service().payments()) == 1


@by_either_provider
async def test_a_reversed_payroll_can_be_sent_again_for_the_right_date(empty_world, bank, provider):
    world, service = empty_world, empty_world.service()
    other_end, path = await start_with(provider, world, bank), await paid_payroll(world)
    await service.post(f"{path}/reversal", {"reason": "wrong_date"}, key="k")
    report = await service.post("/v1/batches", payroll(WAGES, "270105"), value_date="2027-01-06")
    await world.advance("2027-01-07")
    assert (report["added"], len(other_end.sent()), await world.findings()) == (3, 9, [])


@by_either_provider
async def test_an_imported_reversal_batch_is_matched_to_its_originals(empty_world, bank, provider):
    world, service = empty_world, empty_world.service()
    other_end, path = await start_with(provider, world, bank), await paid_payroll(world)
    report = await service.post("/v1/batches", reversing(FLIPPED), reversal_reason="duplicate")
    assert (await service.post("/v1/batches", reversing(FLIPPED)))["unchanged"] == 2
    again = await service.post("/v1/batches", reversing(FLIPPED[:1], "2701051100"), 409)
    assert f"already reversed, in batch {report['batch_id']}" in again["detail"]
    await world.advance("2027-01-07")

    wages = await service.all(f"{path}/payments")
    made = await service.all(f"/v1/batches/{report['batch_id']}/payments")
    assert [each["original_payment_id"] for each in made] == [wage["id"] for wage in wages[:2]]
    assert sorted(cents(other_end)[3:]) == [9900, 150000]
    assert await world.findings() == []


@pytest.mark.parametrize(
    "entry",
    [("27", "1001", 150001, "ANA"), ("27", "2001", 150000, "ANA"), ("22", "1001", 150000, "ANA")],
    ids=["another amount", "another account", "the same direction"],
)
async def test_a_file_with_a_reversal_of_nothing_is_refused_whole(world, entry):
    await paid_payroll(world)
    refused = await world.service().post("/v1/batches", reversing([FLIPPED[1], entry]), 422)
    assert "line 4: This reverses nothing" in refused["detail"]
    assert len(await world.service().payments()) == 3


async def test_a_duplicate_is_reversed_once_though_its_reversing_file_comes_twice(world):
    service = world.service()
    await service.post("/v1/batches", payroll(WAGES[:1], "270106"), allow_repeat=True)
    await service.post("/v1/batches", payroll(WAGES[:1], "270105", "2701011000"), allow_repeat=True)
    await world.advance("2027-01-06")
    await service.post("/v1/batches", reversing(FLIPPED[:1]))
    rewritten = reversing(FLIPPED[:1], "2701061100", "270107")
    assert "--allow-repeat" in (await service.post("/v1/batches", rewritten, 409))["detail"]
    await world.advance("2027-01-08")
    assert [t["amount"] for t in world.provider.transfers()] == [150000, 150000, -150000]


@by_either_provider
@pytest.mark.parametrize("backed_up", ["before they are made", "while they wait"])
async def test_after_a_restore_a_refund_and_a_reversal_lead_back_to_their_originals(
    empty_world, bank, provider, backed_up
):
    world, service = empty_world, empty_world.service()
    other_end = await start_with(provider, world, bank)
    account = await service.add_account()
    backup = world.database.dump()
    refunded, reversed_ = [await service.pay(using=account, value_date="2027-01-05") for _ in "12"]
    if backed_up == "while they wait":
        backup = world.database.dump()
    await world.advance("2027-01-05")
    refund, reversal = (
        await service.refund(refunded, 1000, key="k"),
        await service.reverse(reversed_),
    )
    await world.advance("2027-01-11")

    await world.restore(backup, **other_end.settings)
    await world.settle()
    await world.lift_restore_hold()
    for made in (refund, reversal):
        found = await service.payment(made)
        assert [found[name] for name in ("kind", "original_payment_id", "state")] == [
            made["kind"],
            made["original_payment_id"],
            "settled",
        ]
    assert (await service.refund(refunded, 1000, key="k"))["id"] == refund["id"]
    await service.reverse(reversed_, status=409)
    await world.advance("2027-01-20")
    assert (len(other_end.sent()), await world.findings()) == (4, [])


@by_either_provider
async def test_a_payroll_that_a_restore_recovered_is_reversed_in_its_employers_name(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end = await start_with(provider, world, bank)
    report = await service.post("/v1/batches", payroll(WAGES, "270105", entry_class="CCD"))
    backup = world.database.dump()
    await world.advance("2027-01-05")
    await world.restore(backup, **other_end.settings)
    await world.settle()
    await world.lift_restore_hold()
    await service.post(
        f"/v1/batches/{report['batch_id']}/reversal", {"reason": "duplicate"}, key="k"
    )
    await world.advance("2027-01-07")
    if provider == "nacha":
        first, back = (records(content, "5")[0] for content in bank.pick_up())
        assert back[4:61] == f"{first[4:53]}REVERSAL"
    else:
        sent = {
            (t["company_name"], t["standard_entry_class_code"]) for t in world.provider.transfers()
        }
        assert (sent, len(other_end.sent())) == ({("ACME BAKERY", "corporate_credit_or_debit")}, 6)


@pytest.mark.parametrize("rail", ["wire", "instant"])
async def test_a_part_that_comes_back_is_booked_for_its_own_amount(world, rail):
    service = world.service()
    paid = await pay(world, rail=rail, direction="credit")
    await world.advance("2027-01-05")
    await world.outside("part-return", paid, amount_cents=1500)
    await world.settle()
    paid = await service.payment(paid)
    assert (paid["state"], paid["returned_cents"]) == ("settled", 1500)
    totals = (await service.get("/v1/statements/2027-01"))["totals"]
    assert (totals["credit_cents"], totals["returned_cents"]) == (3000, 1500)
    assert (await world.notices(), await world.findings()) == (["paid", "part_returned"], ["break"])


async def test_the_rest_of_an_instant_payment_can_come_back_later(world):
    paid = await pay(world, rail="instant", direction="credit")
    await world.advance("2027-01-05")
    for part_cents in (1500, 500, 2500):
        await world.outside("part-return", paid, amount_cents=part_cents)
        await world.settle()
    booked = await world.sql(
        "select amount_cents from postings where kind = 'return' order by number"
    )
    assert booked == [(1500,), (500,), (2500,)]
    assert (await world.service().payment(paid))["state"] == "returned"
    sums = (await world.services.engine.audit()).sums
    assert (sums.posted_cents, set(await world.findings())) == (0, {"break"})


@pytest.mark.parametrize(("ending", "direction"), [("7701", "debit"), ("7702", "credit")])
async def test_a_reversed_entry_that_comes_back_is_never_presented_again(world, ending, direction):
    service = world.service()
    account = await service.add_account(ending)
    paid = await service.pay(using=account, value_date="2027-01-05", direction=direction)
    await world.advance("2027-01-04T20:00:00Z")
    await service.reverse(paid)
    await world.advance("2027-01-12")
    other = await service.add_account("9999")
    await service.delete(f"/v1/payment-methods/{account}", replacement_id=other)
    assert (
        "not presented again"
        in (await service.post(f"/v1/payments/{paid['id']}/retry", status=409))["detail"]
    )
    await world.advance("2027-01-25")

    paid = await service.payment(paid)
    assert (paid["state"], paid["unrecovered_cents"]) == ("returned", 0)
    assert (len(world.provider.transfers()), await world.findings()) == (2, [])
    assert "we will not try it again" in (await service.told("returned"))[0]["text"]


async def test_reversals_cannot_be_cancelled_once_the_corrected_payroll_has_come(world):
    service, path = world.service(), await paid_payroll(world)
    await world.operator.post("/rail-holds", REASON)
    made = await service.post(f"{path}/reversal", {"reason": "wrong_amount"}, key="k")
    raised = [(code, account, cents + 1, name) for code, account, cents, name, *_ in WAGES]
    corrected = await service.post("/v1/batches", payroll(raised, "270106", "2701051000"))
    reversal, *_ = await service.all(f"/v1/batches/{made['id']}/payments")
    for target in (f"/v1/batches/{made['id']}", f"/v1/payments/{reversal['id']}"):
        assert "would pay it twice" in (await service.delete(target, 409))["detail"]

    for batch_id in (corrected["batch_id"], made["id"]):
        await world.operator.post(f"/batches/{batch_id}/cancel", {"user_id": "u1"})
    assert (await world.notices()).count("not_reversed") == 3


@by_either_provider
async def test_a_restore_finds_a_reversal_that_its_backup_has_as_cancelled(
    empty_world, bank, provider
):
    world, service = empty_world, empty_world.service()
    other_end, paid = await start_with(provider, world, bank), await pay(world)
    await world.advance("2027-01-05")
    await world.operator.post("/rail-holds", REASON)
    await service.delete(f"/v1/payments/{(await service.reverse(paid))['id']}")
    await world.operator.post("/rail-holds/lift", REASON)
    backup = world.database.dump()
    await service.reverse(paid, "wrong_date")
    await world.advance("2027-01-08")

    await world.restore(backup, **other_end.settings)
    await world.settle()
    await world.lift_restore_hold()
    await service.refund(paid, status=409)
    assert (cents(other_end), await world.findings()) == ([4500, 4500], [])


async def test_a_reversing_file_is_matched_to_the_payroll_that_has_gone_and_not_the_next(world):
    service, path = world.service(), await paid_payroll(world)
    await service.post("/v1/batches", payroll(WAGES, "270119", "2701050900"))
    await service.post("/v1/batches", reversing(FLIPPED), reversal_reason="duplicate")
    assert (await service.get(path))["reversed_cents"] == 159900


async def test_a_returned_entry_of_a_reversed_payroll_is_not_paid_to_a_new_account(
    empty_world, bank
):
    world, service = empty_world, empty_world.service()
    other_end, path = await start_with("nacha", world, bank), await paid_payroll(world)
    (sent,) = [entry for entry in other_end.sent() if entry.amount_cents == 150000]
    await other_end.send_back((sent, "R02"))
    wage, *_ = await service.all(f"{path}/payments")
    await service.post(f"{path}/reversal", {"reason": "wrong_amount"}, 201, key="k")
    other = await service.add_account("9999")
    await service.delete(f"/v1/payment-methods/{wage['payment_method_id']}", replacement_id=other)
    await world.advance("2027-01-11")
    assert cents(other_end).count(150000) == 1


async def test_a_reversal_is_not_cancelled_while_an_import_may_be_paying_its_entry_again(world):
    service, path = world.service(), await paid_payroll(world)
    await world.operator.post("/rail-holds", REASON)
    reversal = await service.reverse((await service.all(f"{path}/payments"))[0])
    async with world.services.store.database.transaction("import", long=True) as tx:
        await schedules.lock_imports(tx)
        await service.delete(f"/v1/payments/{reversal['id']}", 409)
    await service.delete(f"/v1/payments/{reversal['id']}")
