import shutil

import pytest

from daemon.errors import CannotProceed
from gateway.nacha.exchange import Folder
from storage import schedules
from storage.file_record import RecordError
from tests.rig.clients import eventually
from tests.rig.nacha import FILES, Bank, amounts, assert_valid, payroll, records, reply

REASON = {"reason": "I asked the bank"}
FIRST = "/files/duly-20270104-A.ach"
MONDAY_NIGHT = "2027-01-05T03:20:00Z"  # between the standard window's two cutoffs


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


async def pay(world, ending="1234", **fields):
    service = world.service()
    fields = {"value_date": "2027-01-05"} | fields
    return await service.pay(using=await service.add_account(ending), **fields)


async def states(world):
    return sorted(payment["state"] for payment in await world.service().payments())


async def files(world):
    return [file["state"] for file in await world.operator.all("/files")]


async def test_every_kind_of_entry_goes_in_a_valid_file_and_comes_to_its_end(empty_world, tmp_path):
    world, offset = empty_world, {"routing_number": "121000248", "account_number": "55550000"}
    await world.start(nacha={"offset": offset}, **FILES)
    service, user = world.service(), world.user()
    online = await user.add_account("2222", verified=None, holder_name="Zoë Жук")
    await service.post(f"/v1/payment-methods/{online}/verify", {"prenote": True})
    await user.pay(using=online, amount_cents=100)
    await pay(world, amount_cents=200, direction="credit", payroll=True)
    await service.pay(using=await service.add_account(holder_type="business"), amount_cents=300)
    await pay(world, amount_cents=400, value_date="2027-01-04", same_day=True)
    for ending in ("7711", "7702", "7750"):
        await pay(world, ending, amount_cents=int(ending))
    await world.advance("2027-01-15")

    sent = [path.read_bytes() for path in sorted((tmp_path / "bank" / "received").iterdir())]
    for content in sent:
        assert_valid(content, tmp_path)
        (control,) = records(content, "9")
        assert control[31:43] == control[43:55]
    kinds = {header[50:63].strip() for content in sent for header in records(content, "5")}
    assert kinds == {
        *("PPDPAYMENT", "PPDPAYROLL", "PPDPRENOTE", "PPDRETRY PYMT"),
        *("WEBPAYMENT", "CCDPAYMENT", "CCDOFFSET"),
    }
    assert [content[23:34] for content in sent[:2]] == [b"2701041000A", b"2701042215B"]
    traces = [entry[79:] for content in sent for entry in records(content, "6")]
    assert traces == sorted(set(traces))
    ends = {p["amount_cents"]: (p["state"], p["settlement_date"]) for p in await service.payments()}
    assert ends == {
        100: ("settled", "2027-01-11"),
        **dict.fromkeys((200, 300, 7750), ("settled", "2027-01-05")),
        400: ("settled", "2027-01-04"),
        7702: ("returned", "2027-01-05"),
        7711: ("settled", "2027-01-12"),
    }
    methods = {m["last4"]: m["status"] for m in await service.all("/v1/payment-methods")}
    assert (methods["7702"], methods["0050"]) == ("blocked", "active")
    assert (await world.findings(), await world.alerts()) == ([], [])

    kept = [path.read_bytes() for path in (tmp_path / "record").rglob("*") if path.is_file()]
    for secret in (b"987651234", b"Zhuk"):
        assert secret in b"".join(sent)
        for form in (secret, secret.hex().encode()):
            assert form not in b"".join([world.database.dump().encode(), *kept])


async def test_a_late_acknowledgement_keeps_the_window_draining_and_alerts(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings())
    await pay(world)
    await world.advance("2027-01-05T03:14:00Z")
    assert bank.pick_up() == []
    await world.advance("2027-01-05")
    (content,) = bank.pick_up()
    assert (await world.sessions("ach", "2027-01-04"))["standard"] == "draining"
    assert "acknowledgement_late" in await world.alerts()
    assert await states(world) == ["submitted"]

    bank.acknowledge(content.replace(b"000000004500", b"000000004501"), "wrong")
    await world.settle()
    (found,) = await world.operator.all("/breaks")
    assert "4501 debit_cents, and Duly sent 4500" in found["detail"]
    bank.acknowledge(content)
    await world.settle()
    (payment,) = await world.service().payments()
    assert (payment["state"], payment["settlement_date"]) == ("settled", "2027-01-05")
    assert payment["attempts"][0]["trace_number"] == records(content, "6")[0][79:]
    assert (await world.sessions("ach", "2027-01-04"))["standard"] == "rolled"


@pytest.mark.parametrize(("verdict", "state"), [("acknowledge", "settled"), ("reject", "failed")])
async def test_an_operator_confirms_a_files_totals_or_rejects_it(empty_world, bank, verdict, state):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="operator"))
    await pay(world)
    await world.advance(MONDAY_NIGHT)
    path, totals = (
        "/files/duly-20270104-A.ach",
        {"entries": 1, "debit_cents": 4500, "credit_cents": 0},
    )
    assert (await world.operator.request("GET", f"{path}/content")).content == bank.pick_up()[0]
    await world.operator.post(f"{path}/acknowledge", totals | {"debit_cents": 450}, 422)
    await world.operator.post(f"{path}/{verdict}", totals if verdict == "acknowledge" else REASON)
    await world.advance("2027-01-06")
    assert (await states(world), await world.findings()) == ([state], [])
    await world.operator.post(f"{path}/reject", REASON, 409)


async def test_replies_are_matched_by_more_than_the_trace_and_the_odd_ones_are_breaks(
    empty_world, bank
):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    for cents in range(101, 107):
        await pay(world, f"1{cents}", amount_cents=cents)
    await world.advance("2027-01-06")
    a, b, c, d, e, f = sorted(records(bank.pick_up()[0], "6"), key=lambda entry: entry[29:39])
    text = "".join(
        [
            reply(a, "R02", cents=999),
            reply(b, "R02", account="42"),
            reply(c, "R97"),
            reply(d, "R68"),
            reply(e, "C01", "55559999"),
            reply(f, "R08"),
        ]
    )
    for name in ("returns", "returns again"):
        bank.leave(name, text + "\n" * len(name))
        await world.settle()
        await world.settle()
        ends = {
            p["amount_cents"]: p["reason"] for p in await world.service().payments(state="returned")
        }
        assert ends == {103: "returned", 106: "payment_stopped"}
        found = sorted(each["kind"] for each in await world.operator.all("/breaks"))
        assert found == ["unknown_code", "unknown_code", "unmatched", "unmatched"]
        assert len(await world.service().told("returned", "account_corrected")) == 3
    corrected = next(
        m for m in await world.service().all("/v1/payment-methods") if m["last4"] == "9999"
    )
    await world.service().pay(using=corrected["id"])
    await world.advance("2027-01-08")
    assert records(bank.pick_up()[1], "6")[0][12:29].strip() == "55559999"


async def test_a_file_that_is_not_nacha_is_a_break_and_an_empty_return_file_is_not(
    empty_world, bank
):
    await empty_world.start(**bank.settings())
    await empty_world.service().add_account()
    bank.leave("report.pdf", "%PDF\0 junk")
    bank.leave("none.ach", f"{records(payroll([]), '1')[0]}\n9{'0' * 54}")
    await empty_world.settle()
    (found,) = await empty_world.operator.all("/breaks")
    assert (found["kind"], found["detail"][:10]) == ("bad_file", "report.pdf")


@pytest.mark.parametrize(
    ("back", "ends"), [("05", ("settled", "2027-01-06")), ("09", ("failed", None))]
)
async def test_entries_that_miss_their_file_go_in_the_next_unless_too_late(
    empty_world, bank, back, ends
):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    await world.start(**settings)
    await pay(world)
    await world.advance("2027-01-04")
    await world.stop()
    world.pass_time_while_down(f"2027-01-{back}T12:00:00Z")
    await world.start(**settings)
    await world.advance("2027-01-12")
    (payment,) = await world.service().payments()
    assert (payment["state"], payment["settlement_date"]) == ends
    paid = ends[0] == "settled"
    assert [records(content, "5")[0][69:75] for content in bank.pick_up()] == ["270106"] * paid
    assert len(await world.service().told("date_changed")) == paid


async def test_a_file_waits_for_a_bank_that_is_down_and_settles_when_it_really_can(
    empty_world, bank
):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    await pay(world)
    (bank.root / "outgoing").rmdir()
    await world.advance("2027-01-05")
    assert "file_unsent" in await world.alerts()
    (bank.root / "outgoing").mkdir()
    await world.advance("2027-01-07")
    (payment,) = await world.service().payments()
    assert (payment["settlement_date"], len(bank.pick_up())) == ("2027-01-06", 1)
    assert list((bank.root / "staging").iterdir()) == []


@pytest.mark.parametrize("arrived", [True, False])
async def test_a_file_that_vanishes_is_never_sent_again_but_by_an_operator(
    empty_world, bank, monkeypatch, arrived
):
    def lose_the_answer(folder, old, new):
        monkeypatch.undo()
        (folder.root / old).rename(folder.root / new) if arrived else (folder.root / old).unlink()
        bank.pick_up()
        raise OSError("the connection was cut")

    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    await pay(world)
    monkeypatch.setattr(Folder, "rename", lose_the_answer)
    await world.advance(MONDAY_NIGHT)
    assert (await files(world), await world.alerts()) == (["in_doubt"], ["file_in_doubt"])
    await world.operator.post(
        f"/files/duly-20270104-A.ach/{'sent' if arrived else 'resend'}", REASON
    )
    await world.advance("2027-01-06")
    assert (len(bank.pick_up()), await states(world)) == (1, ["settled"])


@pytest.mark.parametrize(
    "taken", ["before the import", "warehoused", "waiting for the file", "made"]
)
async def test_a_restored_backup_never_sends_a_payroll_again(empty_world, bank, taken):
    world, settings, backups = empty_world, bank.settings(acknowledgement="none"), {}
    wages = payroll([("22", f"100{n}", 1000 + n, f"WORKER {n}") for n in range(3)], "270105")
    await world.start(**settings)
    backups["before the import"] = world.database.dump()
    await world.service().post("/v1/batches", wages)
    backups["warehoused"] = world.database.dump()
    await world.advance("2027-01-04")
    backups["waiting for the file"] = world.database.dump()
    (bank.root / "staging").write_text("in the way")
    await world.advance(MONDAY_NIGHT)
    backups["made"] = world.database.dump()
    (bank.root / "staging").unlink()
    await world.advance("2027-01-05")
    (content,) = bank.pick_up()
    bank.leave("returns", reply(records(content, "6")[0], "R02"))
    await world.settle()
    await world.settle()
    before = await states(world)
    assert before == ["returned", "settled", "settled"]
    (bank.root / "incoming" / "returns").unlink()

    await world.restore(backups[taken], **settings)
    assert (await world.service().post("/v1/batches", wages, value_date="2027-01-07"))["added"] == 0
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-08")
    assert (await states(world), await world.findings()) == (before, [])
    await pay(world, value_date="2027-01-12")
    await world.advance("2027-01-12")
    assert [amounts(each) for each in bank.pick_up()] == [amounts(content), [4500]]
    assert records(bank.received[1], "6")[0][87:] == "0000004"


@pytest.mark.parametrize("first_ended", ["returned", "rejected"])
async def test_a_restore_recovers_a_payment_that_took_two_attempts(empty_world, bank, first_ended):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    await world.start(**settings)
    payment, backup = await pay(world), world.database.dump()
    await world.advance(MONDAY_NIGHT)
    (entry,) = records(bank.pick_up()[0], "6")
    if first_ended == "returned":
        await world.advance("2027-01-05")
        await bank.deliver(world, reply(entry, "R01"))
    else:
        await world.operator.post(f"{FIRST}/reject", REASON)
        await world.settle()
        await world.service().post(f"/v1/payments/{payment['id']}/retry", {})
    await world.advance("2027-01-13")
    await world.restore(backup, **settings)
    await world.settle()
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-20")
    assert (len(bank.pick_up()), await states(world)) == (2, ["settled"])
    assert (await world.alerts(), await world.findings()) == ([], [])


async def test_an_acknowledgement_stops_a_resend_that_has_not_gone(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings())
    await pay(world)
    await world.advance("2027-01-05")
    (bank.root / "staging").rmdir()
    (bank.root / "staging").write_text("in the way")
    bank.pick_up()
    await world.operator.post(f"{FIRST}/resend", REASON)
    bank.acknowledge(bank.received[0])
    await world.settle()
    (bank.root / "staging").unlink()
    await world.advance("2027-01-06")
    assert (len(bank.pick_up()), await states(world)) == (1, ["settled"])


async def test_an_acknowledgement_that_another_process_applies_first_is_no_break(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings())
    await pay(world)
    await world.advance(MONDAY_NIGHT)
    async with world.services.store.database.transaction("another") as tx:
        await tx.value("update ach_files set state = 'acknowledged', acknowledged_at = $1", tx.now)
        bank.acknowledge(bank.pick_up()[0])
        await world.jump("2027-01-05T03:25:00Z")
        await eventually(world.database.has_a_blocked_query)
    await world.advance("2027-01-05")
    assert (await states(world), await world.operator.all("/breaks")) == (["settled"], [])


async def test_a_return_proves_that_its_file_was_taken(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings())
    await pay(world), await pay(world, "2222")
    await world.advance(MONDAY_NIGHT)
    await bank.deliver(world, reply(records(bank.pick_up()[0], "6")[0], "R02"))
    for verdict in ("resend", "reject"):
        await world.operator.post(f"{FIRST}/{verdict}", REASON, 409)
    await world.advance("2027-01-06")
    assert await states(world) == ["returned", "settled"]


async def test_a_rejected_file_is_withdrawn_and_its_entries_are_paid_only_by_its_replacement(
    empty_world, bank
):
    world, wages = empty_world, payroll([("22", "1001", 1000, "WORKER")], "270105")
    await world.start(**bank.settings(acknowledgement="none"))
    await world.service().post("/v1/batches", wages)
    await world.advance(MONDAY_NIGHT)
    await world.operator.post(f"{FIRST}/reject", REASON)
    await world.settle()
    (failed,) = await world.service().payments()
    await world.service().post("/v1/batches", wages, value_date="2027-01-07")
    await world.service().post(f"/v1/payments/{failed['id']}/retry", {}, 409)
    await world.advance("2027-01-08")
    assert [amounts(content) for content in bank.pick_up()] == [[1000]]


async def rejected_entry(world, bank):
    await world.start(**bank.settings(acknowledgement="none"))
    await world.service().post("/v1/batches", payroll([("22", "1001", 1000, "WORKER")], "270105"))
    await world.advance(MONDAY_NIGHT)
    await world.operator.post(f"{FIRST}/reject", REASON)
    await world.settle()
    return f"/v1/payments/{(await world.service().payments())[0]['id']}/retry"


@pytest.mark.parametrize(("again", "status"), [("270106", 409), ("270108", 409), ("270112", 200)])
async def test_an_entry_written_again_for_a_later_day_stops_a_retry_but_next_weeks_does_not(
    empty_world, bank, again, status
):
    retry, service = await rejected_entry(empty_world, bank), empty_world.service()
    await service.post("/v1/batches", payroll([("22", "1001", 1000, "WORKER")], again))
    await service.post(retry, {}, status)


async def test_an_entry_is_not_retried_while_an_import_may_be_replacing_it(empty_world, bank):
    retry, service = await rejected_entry(empty_world, bank), empty_world.service()
    async with empty_world.services.store.database.transaction("import") as tx:
        await schedules.lock_imports(tx)
        assert "import is running" in (await service.post(retry, {}, 409))["detail"]
    await service.post(retry, {})


@pytest.mark.parametrize("user", ["u1", "u2"])
async def test_a_payroll_imported_again_before_a_restore_is_noticed_is_parked(
    empty_world, bank, user
):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    wages = payroll([("22", "1001", 1000, "WORKER")], "270105")
    await world.start(**settings)
    first = await world.service(user).post("/v1/batches", wages)
    backup = world.database.dump()
    await world.service(user).delete(f"/v1/batches/{first['batch_id']}")
    await world.service().post("/v1/batches", wages, value_date="2027-01-05")
    await world.advance("2027-01-05")
    await world.restore(backup, **settings)
    (parked,) = await world.operator.all("/parked")
    await world.operator.post(f"/parked/{parked['id']}/release", status=409)
    await world.operator.post("/hold/lift", REASON)
    await world.advance("2027-01-08")
    assert (parked["reason"], len(bank.pick_up())) == ("paid_elsewhere", 1)


@pytest.mark.parametrize("rejected", [False, True])
async def test_a_return_that_cannot_move_its_payment_is_a_break_and_still_blocks(
    empty_world, bank, rejected
):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="operator"))
    await pay(world)
    await world.advance("2027-01-05")
    (entry,) = records(bank.pick_up()[0], "6")
    if rejected:
        await world.operator.post(f"{FIRST}/reject", REASON)
    else:
        await bank.deliver(world, reply(entry, "R01"))
    await bank.deliver(world, reply(entry, "R07"))
    await world.advance("2027-01-14")
    assert [found["kind"] for found in await world.operator.all("/breaks")] == ["unapplied"]
    assert [m["status"] for m in await world.service().all("/v1/payment-methods")] == ["blocked"]
    assert len(bank.pick_up()) == 1


async def test_two_changes_of_one_entry_both_apply_and_one_that_contradicts_is_a_break(
    empty_world, bank
):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    payment = await pay(world)
    await world.advance("2027-01-05")
    (entry,) = records(bank.pick_up()[0], "6")
    changes = [("C01", "55559999"), ("C02", "121000248"), ("C01", "55559999"), ("C01", "4444")]
    await bank.deliver(world, "".join(reply(entry, *change) for change in changes))
    await world.service().pay(using=payment["payment_method_id"])
    await world.advance("2027-01-08")
    assert records(bank.pick_up()[1], "6")[0][3:29].strip() == "12100024855559999"
    assert [found["kind"] for found in await world.operator.all("/breaks")] == ["unapplied"]


async def test_a_file_that_cannot_be_opened_stops_no_other(empty_world, bank, monkeypatch):
    def read(folder, path, most_bytes, real=Folder.read):
        if path.endswith("a.pdf"):
            raise PermissionError(13, "Permission denied")
        return real(folder, path, most_bytes)

    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    await pay(world)
    await world.advance("2027-01-05")
    monkeypatch.setattr(Folder, "read", read)
    bank.leave("a.pdf", "x")
    await bank.deliver(world, reply(records(bank.pick_up()[0], "6")[0], "R02"))
    (found,) = await world.operator.all("/breaks")
    assert (await states(world), found["detail"][:5]) == (["returned"], "a.pdf")


async def test_a_damaged_entry_fails_and_its_file_goes_without_it(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="none"))
    await pay(world, amount_cents=101), await pay(world, "2222", amount_cents=102)
    await world.advance("2027-01-04")
    world.database.query(
        "update ach_entries set sealed_record = sealed_record || 'x' where amount_cents = 101"
    )
    await world.advance("2027-01-06")
    assert [amounts(content) for content in bank.pick_up()] == [[102]]
    assert (await states(world), await world.alerts()) == (["failed", "settled"], ["break"])


async def test_entries_roll_on_when_their_cutoff_is_made_later_after_it_has_passed(
    empty_world, bank
):
    def until(cutoff):
        window = {"name": "standard", "hard_cutoff": cutoff, "same_day": False}
        windows = [{"name": "morning", "hard_cutoff": "10:00"}, window]
        return bank.settings(acknowledgement="none") | {"rails": {"ach": {"windows": windows}}}

    world = empty_world
    await world.start(**until("19:00"))
    await pay(world)
    await world.advance("2027-01-04T20:00:00Z")
    await world.stop()
    world.pass_time_while_down("2027-01-05T00:10:00Z")
    await world.start(**until("22:00"))
    await world.advance("2027-01-07")
    assert [records(content, "5")[0][69:75] for content in bank.pick_up()] == ["270106"]


async def test_of_a_database_and_its_clone_only_one_sends_the_file(empty_world, bank):
    world, settings = empty_world, bank.settings(acknowledgement="none")
    await world.start(**settings)
    await pay(world)
    await world.advance("2027-01-04")
    async with world.clone(**settings) as clone:
        for each in (world, clone):
            each.pass_time_while_down(MONDAY_NIGHT)
        await eventually(
            lambda: any(each.database.query("select 1 from holds") for each in (world, clone))
        )
        for each in (world, clone):
            await each.advance("2027-01-06")
        assert sorted([await world.is_held(), await clone.is_held()]) == [False, True]
    assert [amounts(content) for content in bank.pick_up()] == [[4500]]


async def test_duly_will_not_start_without_its_record_or_on_another_provider(empty_world, tmp_path):
    world = empty_world
    await world.start(**FILES)
    await pay(world)
    await world.advance("2027-01-05")
    await world.stop()
    with pytest.RaisesGroup(CannotProceed, allow_unwrapped=True, flatten_subgroups=True):
        await world.start()
    shutil.rmtree(tmp_path / "record")
    with pytest.RaisesGroup(RecordError, allow_unwrapped=True, flatten_subgroups=True):
        await world.start(**FILES)
