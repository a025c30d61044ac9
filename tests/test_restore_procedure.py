"""The runbook's restore procedure, run as it is written on a live site."""

import re
import shlex
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import pytest

from daemon.web import open_port, serving
from gateway.simulator.ledger import Ledger
from tests.rig.extras import ROOT
from tests.rig.live import live_site
from tests.rig.nacha import amounts
from tests.rig.oauth import needs_oauth_server
from tests.rig.provider import Provider

# Each payment is known by its amount. The site is lost between the two ACH windows.
BEFORE_BACKUP, BY_CARD, IN_FIRST_FILE, UNKNOWN_TO_BACKUP = 1000, 1100, 1200, 1300
BROUGHT_FORWARD, CANCELLED, DUE_IN_OUTAGE, IN_SECOND_FILE = 1400, 1500, 1600, 1700


def commands_of_each_step():
    text = (ROOT / "docs" / "runbook.md").read_text()
    section = text.partition("\n## Restoring a backup\n")[2].partition("\n#")[0]
    steps = re.findall(r"^\d\. .*(?:\n .*)*", section, re.MULTILINE)
    return [re.findall(r"`duly\s([^`]*)`", step) for step in steps]


@pytest.fixture
async def site(duly, monkeypatch):
    """A live site that also takes cards, from a simulator that keeps the site's time."""
    async with live_site(duly) as site:
        clock = SimpleNamespace(time=lambda: site.clock.now().timestamp())
        monkeypatch.setattr("gateway.simulator.stripe.account.time", clock)
        with (
            closing(Ledger(duly.folder / "simulator.sqlite")) as ledger,
            open_port("127.0.0.1:0", "the test's provider") as port,
        ):
            site.cards = Provider(ledger, site.clock.now)
            duly.env |= {"DULY_CARD__URL": port.url, "DULY_CARD__KEY": "sk_test_x"}
            async with serving(site.cards, port):
                yield site


@needs_oauth_server
async def test_after_the_runbooks_restore_nothing_is_paid_twice_and_payments_go_again(site):
    def charged():
        return sorted(charge["amount"] for charge in site.cards.charges())

    def filed():
        return [amounts(content) for content in bank.pick_up()]

    async def follow(line, id=None, status=0):
        blanks = {"…": "Restored this morning's backup", "ID": id}
        words = (blanks.get(word, word) for word in shlex.split(line))
        return (await site.run(*words, status=status, DULY_CONSOLE__TOKEN=token)).stdout

    async def make_the_requests_that_the_backup_lacks(edit_status=200):
        await ana.delete(f"/v1/payments/{unwanted['id']}")
        await ana.patch(f"/v1/schedules/{rent['id']}", {"start": str(clock.day)}, edit_status)
        return await ana.pay(amount_cents=UNKNOWN_TO_BACKUP, key="order-1")

    async def receipts():
        return {p["amount_cents"]: p["receipt_number"] for p in await ana.payments(state="settled")}

    async def has_settled(*cents):
        return (await receipts()).keys() >= set(cents)

    async def finds_no_unrecorded_charge():
        said = await follow(audit, status=1)
        assert "releases_held" in said
        return "unrecorded_charge" not in said

    async def is_quiet():
        return not await operator.all("/alerts")

    # A command that is added to the runbook fails here, until this test runs it too.
    (migrate,), (hold,), (audit, strays), (), (parked, cancel, lift), () = commands_of_each_step()
    clock, bank, database = site.clock, site.bank, site.database
    ana, operator, token = site.service("ana"), site.staff("grace"), site.token("grace")

    await site.run("migrate")
    clock.go_to("08:00")
    daemon = await site.duly.start("serve")
    await ana.put("/v1/user", {"time_zone": "America/New_York"})
    by_file = {"using": await ana.add_account(), "same_day": True}
    today = {"value_date": str(clock.day)}
    await ana.pay(amount_cents=BEFORE_BACKUP)
    await ana.pay(amount_cents=BY_CARD, time="09:30", **today)
    await ana.pay(amount_cents=IN_FIRST_FILE, **by_file)
    rent = await ana.schedule(
        str(clock.day + timedelta(days=7)), amount_cents=BROUGHT_FORWARD, time="09:30"
    )
    unwanted = await ana.pay(amount_cents=CANCELLED, time="11:00", **today)
    await ana.pay(amount_cents=DUE_IN_OUTAGE, time="11:00", **today)
    await ana.pay(amount_cents=IN_SECOND_FILE, window="same_day_2", **by_file)
    await clock.run_until(lambda: has_settled(BEFORE_BACKUP))
    backup = database.dump()

    order = await make_the_requests_that_the_backup_lacks()
    clock.go_to("10:00")
    paid_by_card = [BEFORE_BACKUP, BY_CARD, UNKNOWN_TO_BACKUP, BROUGHT_FORWARD]
    await clock.run_until(lambda: has_settled(*paid_by_card))
    assert await clock.run_until(filed) == [[IN_FIRST_FILE]]
    bank.acknowledge(bank.received[0], "first")
    first_receipts = await receipts()

    # Each paragraph from here is a step of the runbook, until the hold is lifted.
    daemon.kill()
    daemon.wait()
    database.restore(backup)
    database.admin(f"alter database {database.name} owner to duly_daemon")
    clock.go_to("11:30")
    settled = database.query("select amount_cents from payments where state = 'settled'")
    assert settled == str(BEFORE_BACKUP)
    await follow(migrate)

    await follow(hold)
    assert database.query("select evidence from restore_holds") == "an operator reported a restore"

    await site.duly.start("serve")
    await clock.run_until(finds_no_unrecorded_charge)
    assert await follow(strays) == "Every charge has its payment.\n"
    assert await receipts() == first_receipts

    repeated = await make_the_requests_that_the_backup_lacks(edit_status=409)
    assert (repeated["id"], repeated["state"]) == (order["id"], "settled")

    listed = await follow(parked)
    (duplicate,) = await ana.payments(state="parked")
    assert (duplicate["amount_cents"], duplicate["reason"]) == (BROUGHT_FORWARD, "paid_elsewhere")
    assert duplicate["id"] in listed
    await follow(cancel, duplicate["id"])
    assert (charged(), filed()) == (paid_by_card, [[IN_FIRST_FILE]])
    await follow(lift)

    await clock.run_until(lambda: has_settled(DUE_IN_OUTAGE))
    clock.go_to("14:15")
    await clock.run_until(lambda: len(filed()) > 1)
    bank.acknowledge(bank.received[1], "second")
    clock.go_to("17:00")
    await clock.run_until(lambda: has_settled(IN_FIRST_FILE, IN_SECOND_FILE))
    await clock.run_until(is_quiet)
    assert "Audit: clean. Duly settled 7 payments, $93.00." in await follow(audit)
    assert charged() == [*paid_by_card, DUE_IN_OUTAGE]
    assert filed() == [[IN_FIRST_FILE], [IN_SECOND_FILE]]
    assert {payment["state"] for payment in await ana.payments()} == {"settled", "cancelled"}
