"""Forms that are sent twice, are refused, or ask for what cannot be done."""

import re

import trio

from daemon.console.sections import SECTIONS
from tests.actors.test_entry_classes import filed
from tests.rig.clients import eventually
from tests.rig.console import form_of, links_of, park_one, text_of, visiting
from tests.rig.nacha import REASON, pay

MACHINE_WORDS = (
    r"\b[a-z]+_[a-z]+:|GET /|\b[a-z]+[A-Z][a-z]+|in all"
    r"|(?i:cancelled: cancelled)|:[0-9]+:[0-9a-f]{6}"
)


async def test_a_form_that_is_sent_twice_acts_once_and_says_so_twice(world, ana):
    payment = await park_one(world)
    form, said = await ana.follow("/console/parked", "Release"), []

    async def click():
        address, hidden = form_of(form)
        said.append((await ana.post(address, data=hidden)).status_code)

    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(click)
    await eventually(world.charged)
    assert (said, "Released, for" in text_of(await ana.send_form(form))) == ([303, 303], True)
    done = await world.sql(
        "select outcome from audit_log where subject ~ $1", f"parked/{payment['id']}"
    )
    assert (done, world.charged()) == ([("done",)], [4500])


async def test_a_release_is_refused_while_its_cause_remains_and_keeps_its_payment(world, ana):
    payment = await park_one(world)
    form, told = await ana.follow("/console/parked", "Release"), await world.notices()
    await world.operator.post("/users/freeze", {"user_id": "u1"} | REASON)
    refused = await ana.send_form(form, reason="She rang")
    for words in ("This cannot go, because the user is frozen.", "$45.00 to Northside Gym"):
        assert words in text_of(refused)
    assert (payment["id"] in text_of(refused), 'value="She rang"' in refused.text) == (False, True)
    assert links_of(await ana.get("/console/parked"), "Release") == []
    await world.settle()
    assert (await world.count("parked"), await world.notices()) == (1, told)
    await world.operator.post("/users/unfreeze", {"user_id": "u1"} | REASON)
    await ana.send_form(refused, reason="She rang")
    await eventually(world.charged)


async def test_no_page_shows_words_that_were_meant_for_a_program(world, ana):
    service = world.service()
    made = await service.schedule("2027-01-05", {"every": "month"})
    skip = await ana.do(
        f"/console/payments/{made['next_payments'][0]['id']}", "Skip", due_date="2027-01-09"
    )
    asked = {"action": "close", "rail": "ach", "window": "standard"} | REASON
    override = await ana.do(
        "/console/rails", "Ask for an override", business_date="2027-06-01", **asked
    )
    assert "Another due date: No payment is due" in text_of(skip)
    assert "Business date: The ach rail has no sessions" in text_of(override)
    parked = await park_one(world)
    overview = await ana.get("/")
    cancelled = await ana.do(
        f"/console/payments/{parked['id']}", "Cancel payment", reason="Paid in cash"
    )
    assert "Reason: Paid in cash" in text_of(cancelled)
    sections = [await ana.get(f"/console/{name}") for name in SECTIONS]
    for page in (skip, override, overview, cancelled, *sections):
        assert not re.search(MACHINE_WORDS, text_of(page)), page.url


async def test_two_operators_who_act_on_one_call_send_a_file_again_once(empty_world, bank):
    world = empty_world
    await world.start(**bank.settings(acknowledgement="operator"))
    await pay(world)
    await filed(world, bank)
    async with visiting(world, "operator") as ana, visiting(world, "operator", name="ben") as ben:
        hers, his = [await each.follow("/console/files", "Send again") for each in (ana, ben)]
        await ana.send_form(hers, **REASON)
        await world.advance("2027-01-05T03:24:00Z")
        refused = await ben.send_form(his, **REASON)
    await world.advance("2027-01-05T03:28:00Z")
    assert len(bank.pick_up()) == 2  # the first, and one more
    assert ("sent again since then" in text_of(refused), "<button>Send" in refused.text) == (
        True,
        False,
    )


async def test_a_payment_on_a_held_rail_says_so(world, ana):
    payment = await world.service().pay(value_date="2027-01-05")
    await world.operator.post("/rail-holds", {"rail": "card"} | REASON)
    assert "will not go until the hold is lifted" in await ana.read(
        f"/console/payments/{payment['id']}"
    )


async def test_a_refund_of_nothing_is_refused_for_its_amount_and_one_ticket_refunds_once(
    world, ana
):
    page = f"/console/payments/{(await world.paid_by_card())['id']}"
    assert "Amount in dollars, or all: " in text_of(
        await ana.do(page, "Refund", ticket="80", amount="0")
    )
    for ticket in ("80", "#80"):
        await ana.do(page, "Refund", ticket=ticket, amount="10")
    assert len(await world.service().payments(kind="refund")) == 1


async def test_a_user_is_frozen_by_their_id_in_any_case(world):
    await world.service("M1001").put("/v1/user", {})
    await world.operator.post("/users/freeze", {"user_id": "m1001"} | REASON)
    assert (await world.service("M1001").get("/v1/user"))["status"] == "frozen"
