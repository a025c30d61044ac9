"""Running the ACH desk: today, the forecast, files, calendars, overrides and the records."""

import re

import pytest
import trio

from daemon import wiring
from daemon.api.admin.staff import AUDITED_READS
from daemon.ops.words import audit_log
from tests.actors.test_files_by_hand import stuck_file
from tests.rig.console import links_of, text_of, visiting
from tests.rig.nacha import FILES, payroll

WAGES = [("22", "1001", 25_000_000, "ANA"), ("27", "1002", 1200, "BO")]
CLOSE_WIRES = {"action": "close", "rail": "wire", "business_date": "2027-01-04", "window": "Day"}


@pytest.mark.parametrize("settings", [{}, FILES], ids=["increase", "files"])
async def test_the_overview_has_todays_windows_and_the_next_cutoff(empty_world, settings):
    world = empty_world
    await world.start(**settings)
    await (await world.service().originator()).send_file(payroll(WAGES))
    await world.advance("2027-01-07T14:00:00Z")
    async with visiting(world, "support") as sam:
        page = await sam.read("/")
    counts = "2 0" if settings else "0 2"
    assert f"ACH Standard 2027-01-07 Thu 22:15 {counts} $12.00 $250,000.00" in page
    assert "Next cutoff Thu 10:00 ACH, same day 1" in page


async def test_a_batch_that_waits_for_approval_is_still_in_todays_figures(world, ana):
    await world.service().put("/v1/user", {"approval_over_cents": 1})
    await world.service().send_file(payroll(WAGES[:1]), submitted_by="Cho")
    await world.advance("2027-01-07T14:00:00Z")
    assert "ACH Standard 2027-01-07 Thu 22:15 1 0 $0.00 $250,000.00" in await ana.read("/")


async def test_the_week_has_every_window_and_the_forecast_every_planned_payment(world, ana):
    service = world.service()
    await service.schedule("2027-01-02", {"every": "day"})
    account = await service.add_account()
    for rail in ("instant", "wire"):
        await service.schedule(
            "2027-01-04", {"every": "day"}, using=account, rail=rail, direction="credit"
        )
    week = await world.operator.get("/forecast")
    assert (await ana.get("/")).text.count('class="track"') == len(week["data"]) > 12
    page = await ana.read("/console/forecast", **{"from": "2027-02-01", "to": "2027-02-05"})
    assert page.endswith("Total 17 $225.00 $540.00")
    refused = await ana.get("/console/forecast", params={"from": "2027-02-05", "to": "2027-02-01"})
    assert "To: This is before “From”." in text_of(refused)


async def test_the_forecast_has_the_figures_of_the_command(world, duly):
    await world.service().schedule("2027-01-02", {"every": "day"})
    duly.env |= {
        "DULY_MODE": "sandbox",
        "DULY_DATABASE_URL": world.database.url,
        "DULY_DATA_DIR": str(world.folder),
    }
    printed = (await trio.to_thread.run_sync(duly.json, "forecast"))["data"]
    assert (
        (await world.operator.get("/forecast"))["totals"]["count"]
        == sum(line["count"] for line in printed)
        == 7
    )


async def test_a_file_is_read_downloaded_and_confirmed_in_dollars(empty_world, bank):
    world = empty_world
    await stuck_file(world, bank, "ready")
    (file,) = await world.operator.all("/files")
    page = f"/console/files/{file['name']}"
    async with visiting(world, "operator") as ana, visiting(world, "support") as sam:
        assert "Window Standard" in await sam.read(page)
        assert links_of(await sam.get(page), "Download") == []
        secret = (await sam.sign_in("support"))[1]
        refused = await sam.post(
            "/console/do/file-download", data={"name": file["name"], "secret": secret}
        )
        assert (refused.status_code, "This needs" in text_of(refused)) == (403, True)
        content = await ana.do(page, "Download")
        assert (content.content[:3], file["name"] in content.headers["content-disposition"]) == (
            b"101",
            True,
        )
        assert "ana (operator) read it" in await ana.read(page)
        wrong = await ana.do(page, "Confirm totals", entries="1", debit="45.01", credit="0")
        assert "Debits, in dollars: The file has $45.00, not $45.01." in text_of(wrong)
        confirmed = await ana.send_form(wrong, entries="1", debit="$45", credit="0")
        assert "The bank has acknowledged it." in text_of(confirmed)


async def test_a_batch_has_a_page_from_which_it_is_cancelled(world, ana):
    await world.service().send_file(payroll(WAGES[:1]))
    page = await ana.follow("/console/batches", "ACME BAKERY")
    assert "$250,000.00 from ACME BAKERY" in text_of(page)
    assert "1 cancelled" in text_of(await ana.do(page, "Cancel batch"))


async def test_the_books_are_shown_and_downloaded_and_the_sanctions_list_is_named(world, ana):
    await world.paid_by_card()
    assert "2027-01-01 Stripe Card 1 $45.00" in await ana.read("/console/books")
    days = {"from": "2027-01-01", "to": "2027-01-01"}
    assert "45.00" in (await ana.do("/console/books", "Download the books", **days)).text
    backwards = await ana.do(
        "/console/books", "Download the books", **days | {"from": "2027-02-01"}
    )
    assert (backwards.status_code, "Swap them" in text_of(backwards)) == (422, True)
    assert "No list is loaded" in await ana.read("/console/sanctions")


async def test_a_closures_preview_lists_just_what_moves_and_is_applied_with_one_button(world, ana):
    service = world.service()
    account = await service.add_account()
    await service.schedule("2027-01-06", {"every": "week"}, using=account, amount_cents=111)
    await service.pay(using=account, value_date="2027-01-14", amount_cents=222)  # only goes sooner
    change = {"rail": "ach", "date": "2027-01-13", "closed": "yes", "reason": "A day of mourning"}
    preview = await ana.do("/console/calendars", "Close or open a day", **change)
    assert "Closing ACH on 2027-01-13 would move 1 payment, for $1.11." in text_of(preview)
    assert text_of(preview).endswith("u1 $1.11 2027-01-13 2027-01-14")
    assert "mourning" not in await ana.read("/console/calendars")
    assert "moved 1 payment" in text_of(await ana.send_form(preview))
    assert "2027-01-13 A day of mourning" in await ana.read("/console/calendars")
    assert "2028-07-04" in await ana.read("/console/calendars", year="2028")


async def test_an_override_waits_on_the_overview_until_it_is_withdrawn_or_expires(world, ana):
    await world.advance("2027-01-04T15:00:00Z")
    wire = {"rail": "wire", "direction": "credit", "value_date": "2027-01-04", "time": "15:00"}
    await world.service().pay(using=await world.service().add_account(), **wire)
    await ana.do("/console/rails", "Ask for an override", **CLOSE_WIRES, reason="An outage")
    assert links_of(await ana.get("/"), "Approve") == []
    async with visiting(world, "operator", name="ben") as ben:
        form = await ben.follow("/", "Approve")
        for words in ("Wire: close the day window", "ana (operator)", "An outage", "$45.00"):
            assert words in text_of(form)
        assert 'type="text"' not in form.text
        await ana.do("/", "Withdraw")
        assert "has withdrawn this override" in text_of(await ben.send_form(form))
        await ana.do("/console/rails", "Ask for an override", **CLOSE_WIRES, reason="Again")
        await world.advance("2027-01-04T16:01:00Z")
        rails = await ben.get("/console/rails")
        assert (links_of(rails, "Approve"), "Expired" in text_of(rails)) == ([], True)


async def test_a_dead_letter_says_what_it_was_and_a_resolved_break_is_seen_again(world, ana):
    await world.service().put("/v1/user", {"email": "zoe@example.com"})
    await world.paid_by_card()
    await world.sql("update deliveries set state = 'dead', finished_at = business_now()")
    assert "Paid: $45.00 to Northside Gym" in text_of(
        await ana.follow("/console/dead-letters", "Discard")
    )
    await world.sql(
        "insert into breaks (kind, rail, business_date, subject, amount_cents, detail) "
        "values ('extra', 'ach', '2027-01-04', 'x', 700, 'The bank has one more')"
    )
    after = text_of(await ana.do("/console/breaks", "Resolve", reason="It was a fee"))
    assert re.search(
        "providers agree.*Resolved breaks.*one more.*ana .operator. It was a fee", after
    )


async def test_a_rail_that_is_off_is_not_shown_as_open(empty_world, monkeypatch):
    world = empty_world
    monkeypatch.setattr(wiring, "PROVIDERS", wiring.PROVIDERS[:1])  # cards alone
    await world.start()
    await world.advance("2027-01-04T15:00:00Z")
    async with visiting(world, "support") as sam:
        assert "Wire 2027-01-04 Day Off" in await sam.read("/console/rails")
        assert "Wire" not in await sam.read("/")


async def test_each_action_in_the_audit_log_has_words(world):
    api = await world.operator.get("/openapi.json")
    posts = {verbs["post"]["operationId"] for verbs in api["paths"].values() if "post" in verbs}
    assert posts | set(AUDITED_READS) | {"signIn", "signOut"} == audit_log.ACTIONS.keys()


@pytest.mark.parametrize(
    ("repeat", "count"),
    [
        ({"every": "month"}, 1),
        ({"every": "month", "days": [2, 4]}, 2),
        ({"every": "month", "business_days": [1, 2]}, 2),
        ({"rrule": "FREQ=MONTHLY;BYMONTHDAY=2,4"}, 2),
    ],
)
async def test_a_monthly_schedule_with_several_dates_is_forecast_whole(world, repeat, count):
    await world.service().schedule("2027-01-02", repeat)
    assert (await world.operator.get("/forecast"))["totals"]["count"] == count
