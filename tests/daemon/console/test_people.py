"""Answering the phone: finding a person, their page, and a payment's."""

import re

import pytest

from actors.rules.staff_wording import CAUSES
from daemon.ops.words import schedules as schedule_words
from storage.model.reasons import Reason
from tests.rig.clients import NO_FUNDS
from tests.rig.console import links_of, text_of, visiting
from tests.rig.nacha import payroll
from tests.rig.returning import FileBank
from tests.rig.world import CSV_HEADER, csv_row

ZOE = {"name": "Zoë O'Brien-Ruiz", "email": "Zoe@Example.com", "phone": "+1 (202) 555-0143"}
LOST_CARD, MONTHLY = "4000000000009987", {"every": "month"}


async def found(world, typed):
    return [each["id"] for each in await world.staff("support").all("/users", q=typed, limit=1)]


async def test_a_person_is_found_by_id_name_email_or_phone_none_of_it_in_the_clear(world):
    await world.service("M1001").put("/v1/user", ZOE)
    await world.service("M1002").put("/v1/user", {"name": "Zoe Brown"})
    hers = ("m1001", "obrien", "O'BRIEN", "brien zoe", "Ruiz", " zoe@example.COM", "202.555.0143")
    for typed in hers:
        assert await found(world, typed) == ["M1001"], typed
    assert await found(world, "zoe") == ["M1001", "M1002"]
    for typed in ("zo", "zoe smith", "555-0143", "%", "example.com"):
        assert await found(world, typed) == [], typed
    assert not re.search("(?i)brien|zoe@|5550143|555.0143", world.database.dump())


async def test_a_person_is_found_as_they_now_are(world):
    service = world.service("M1001")
    await service.put("/v1/user", ZOE)
    await service.put("/v1/user", {"name": "Zoë Park"})
    assert (await found(world, "ruiz"), await found(world, "park")) == ([], ["M1001"])
    await service.delete("/v1/user")
    assert await world.sql("select from user_terms") == []
    await world.load([f"{csv_row('u7')},u7@example.com"], f"{CSV_HEADER},email")
    assert await found(world, "U7@example.com") == ["u7"]


async def test_users_from_an_earlier_release_are_found_after_the_upgrade(world):
    await world.service("M1001").put("/v1/user", ZOE)
    await world.service("M1000").put("/v1/user", ZOE)
    await world.sql("update users set sealed_profile = sealed_profile || 'x' where id = 'M1000'")
    await world.sql("delete from user_terms")
    await world.sql("insert into users_without_terms select id from users")
    await world.start()
    assert await found(world, "ruiz") == ["M1001"]


async def test_each_look_at_a_person_is_logged(world, ana):
    await world.service("M1001").put("/v1/user", ZOE)
    await ana.follow(await ana.get("/console/users", params={"q": "ruiz"}), ZOE["name"])
    log = await ana.read("/console/log", actor="ana")
    assert "Search for a person Done Found: M1001" in log
    assert "Look at a user User M1001 Done" in log
    assert (
        "Search for" not in (await ana.read("/console/log", action="showuser")).partition("When")[2]
    )


async def test_someone_with_only_conditional_schedules_is_shown_and_can_be_frozen(world, ana):
    service = world.service("M1001")
    await service.put("/v1/user", ZOE)
    low = {"type": "low_balance", "account": "checking", "below_cents": 5000}
    await service.schedule(None, when=low, name="Top-up")
    page = await ana.read("/console/users/m1001")
    assert "$45.00 whenever checking falls below $50.00" in page
    assert "Visa ending 4242" in page
    frozen = text_of(
        await ana.do("/console/users/M1001", "Freeze user", reason="Her card was stolen")
    )
    assert "Frozen by ana (operator) on 2027-01-01 07:00: Her card was stolen." in frozen


async def test_a_paused_schedules_payment_does_not_look_as_if_it_will_be_paid(world, ana):
    made = await world.service().schedule("2027-01-05", MONTHLY)
    await world.service().post(f"/v1/schedules/{made['id']}/pause", {"until": "2027-02-20"})
    coming = (await ana.read("/console/users/u1")).partition("Latest payments")[0]
    assert re.findall("Will be skipped|Scheduled", coming) == ["Will be skipped"] * 2 + [
        "Scheduled"
    ]


async def test_a_later_planned_date_is_found_and_can_be_skipped(world, ana):
    made = await world.service().schedule("2027-01-05", MONTHLY, merchant="Gym")
    search = await ana.get("/console/payments", params={"user_id": "U1", "date": "2027-03-05"})
    await ana.do(await ana.follow(search, "$45.00 to Gym"), "Skip", reason="She is away")
    assert await world.service().states() == {
        "2027-01-05": ("warehoused", None),
        "2027-03-05": ("cancelled", "skipped"),
    }
    page = await ana.read(f"/console/payments/{made['next_payments'][2]['id']}")
    assert "Skip a payment Done Reason: She is away" in page


@pytest.mark.parametrize(
    ("number", "said"),
    [
        (
            NO_FUNDS,
            "Declined on January 5, because the balance was too low. Duly will try it again",
        ),
        (LOST_CARD, "The card ending 9987 is blocked. It is not tried again"),
    ],
)
async def test_a_declined_payment_says_why_and_what_happens_next(world, ana, number, said):
    service = world.service()
    await service.put("/v1/user", ZOE)
    made = await service.schedule(
        "2027-01-05", MONTHLY, using=await service.add_card(number), name="Dues"
    )
    await world.advance("2027-01-05")
    page = await ana.get(f"/console/payments/{made['next_payments'][0]['id']}")
    (mail,) = [each for each in await service.told() if each["subject"].startswith("Not paid")]
    for words in (said, ZOE["name"], f"ending {number[-4:]}", " ".join(mail["text"].split())):
        assert words in text_of(page)
    assert links_of(page, "Dues") == [f"/console/users/u1#{made['id']}"]


async def test_a_returned_debit_leads_to_its_batch_its_file_and_its_receipt(empty_world, bank):
    world, other_end = empty_world, FileBank(empty_world, bank)
    await world.start(**other_end.settings)
    service = await world.service().originator()
    batch = await service.send_file(payroll([("27", "1001", 700, "BO")], "270105", about="DUES"))
    await world.advance("2027-01-06")
    await other_end.send_back((other_end.sent()[0], "R01"))
    (payment,), (file,) = await service.payments(), await world.operator.all("/files")
    async with visiting(world, "support") as sam:
        assert "(since returned)" in await sam.read("/console/payments", date="2027-01-05")
        page = await sam.get(f"/console/payments/{payment['id']}")
        assert "because the balance was too low (R01)" in text_of(page)
        assert f'href="/console/batches/{batch["batch_id"]}"' in page.text
        assert payment["attempts"][0]["trace_number"] in text_of(
            await sam.follow(page, file["name"])
        )
        assert (await sam.do(page, "Download receipt")).content.startswith(b"%PDF")


async def test_a_date_alone_finds_a_payment_however_far_it_has_moved(world):
    service = world.service()
    early, late = [
        (await service.schedule(day, MONTHLY))["next_payments"][0]
        for day in ("2027-01-20", "2027-01-05")
    ]
    await service.patch(
        f"/v1/payments/{early['id']}", {"value_date": "2027-01-05", "payer_agreed": True}
    )
    await service.patch(f"/v1/payments/{late['id']}", {"value_date": "2027-03-11"})
    for day, expected in (("2027-01-20", [early]), ("2027-01-05", [late, early])):
        listed = await world.operator.all("/payments", date=day, limit=1)
        assert [each["id"] for each in listed] == [each["id"] for each in expected]


async def test_skip_is_not_offered_for_a_payment_that_an_event_made(world, ana):
    service = world.service()
    first = await service.pay()
    leg = await service.schedule(
        None,
        when={"type": "settled", "payment_id": first["id"]},
        using=await service.add_account(),
        direction="credit",
    )
    await world.settle()
    (waiting,) = await service.payments(schedule_id=leg["id"])
    page = await ana.get(f"/console/payments/{waiting['id']}")
    assert (links_of(page, "Skip"), len(links_of(page, "Cancel payment"))) == ([], 1)


@pytest.mark.parametrize(
    ("repeat", "said"),
    [
        (None, "once, on 2027-01-05"),
        ({"every": "week", "interval": 2}, "every 2 weeks on Tuesday"),
        ({"every": "month", "days": [1, -1]}, "every month on the 1st and last day"),
        ({"every": "month", "nth": 2, "weekdays": ["fri"]}, "every month on the 2nd Friday"),
        ({"every": "month", "business_days": [-1]}, "every month on the last business day"),
        ({"every": "year", "count": 3}, "every year on January 5, 3 times from 2027-01-05"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=MO,TH"}, "every week on Monday and Thursday"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=MO;BYSETPOS=1"}, "on dates of its own, from 2027-01-05"),
    ],
)
def test_a_schedule_is_put_in_words(repeat, said):
    schedule = {"amount_cents": 4500, "start": "2027-01-05", "when": None, "total_cents": None}
    assert schedule_words.terms(schedule | {"repeat": repeat}) == f"$45.00 {said}"


def test_each_of_dulys_own_reasons_has_words():
    assert CAUSES.keys() == set(Reason)
