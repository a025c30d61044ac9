"""The names in this file's own list are made up."""

import os
from pathlib import Path

import pytest

from actors.rules.screening import Screen
from daemon.errors import CannotProceed
from daemon.store import open_store
from gateway.ofac import BadList, read_folder, read_sdn
from storage.model.operator.sanctions import ListedName
from tests.bench import screening as measure

OFAC = Path(__file__).parents[3] / "shared" / "ofac"
ENTRIES = [
    ("VORONKA, Ilario Benedek", "individual"),
    ("QUILLFEATHER TRADING CO., LTD.", "-0- "),
    ("ZORBEX", "-0- "),
    ("MORNING STAR", "vessel"),
]


def write_list(folder, entries=ENTRIES):
    folder.mkdir(exist_ok=True)
    rows = [
        f'{n},"{name}",{kind},"TEST"{",-0- " * 8}\r\n' for n, (name, kind) in enumerate(entries, 1)
    ]
    (folder / "sdn.csv").write_text("".join(rows) + "\x1a", newline="")
    (folder / "alt.csv").write_text('1,9,"aka","O\'HALLAM, Teodric",-0- \r\n\x1a', newline="")
    return folder


def screen_of(folder):
    return Screen(1, [ListedName(*name) for name in read_folder(folder).names])


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("Ilario Benedek Voronka", [1]),
        ("voronka ilario", [1]),
        ("Ilário Vorónka", [1]),
        ("Mr. Ilario B. Voronka", [1]),
        ("Ilario Vornoka", [1]),
        ("Иларио Воронка", [1]),
        ("Teodric OHallam", [1]),
        ("Quillfeather Trading, Inc.", [2]),
        ("Quill Feather Trading", [2]),
        ("The Quilfeather Trading Group", [2]),
        ("Payment to Ilario Benedek Voronka, invoice 1234", [1]),
        ("Zorbex LLC", [3]),
        ("JSCZorbex", [3]),
        ("PJSC ZORBEX", [3]),
        ("ZORBEXLLC", [3]),
        ("THEZORBEXCO", [3]),
        ("ILARIOVORONKA", [1]),
        ("MRVORONKAILARIOB", [1]),
        ("Ilario BENEDEKVORONKA", [1]),
        ("IlarioVornoka", [1]),
        ("ilario.voronka", [1]),
        ("QuilfeatherTradingGroup", [2]),
        ("QUILLFEATHERTRADINGGROUP", [2]),
        ("Quillfeather Trading2027", [2]),
        ("ZORBEXTRA", []),
        ("QUILLFEATHERBAKERY", []),
        ("MARTAVORONKA", []),
        ("Ilario Benedek", []),
        ("Marta Voronka", []),
        ("Quillfeather Bakery", []),
        ("Zorbax", []),
        ("Morning Star", []),
        ("...", []),
    ],
)
def test_a_name_matches_across_order_case_accents_punctuation_and_slips(tmp_path, name, entries):
    assert [hit.entry for hit in screen_of(write_list(tmp_path)).matches(name)] == entries


def test_a_second_surname_may_be_missing_only_if_the_rest_is_exact():
    screen = Screen(1, [ListedName(1, "TALLOW DE MIRANDOR, Fenwick", individual=True)])
    names = ("Fenwick Tallow", "Fenwik Tallow Mirandor", "Fenwik Tallow", "Fenwick Mirandor")
    assert [bool(screen.matches(name)) for name in names] == [True, True, False, False]


def test_a_short_listed_name_is_not_found_inside_an_ordinary_word():
    screen = Screen(1, [ListedName(1, "MAR CO.", False), ListedName(2, "ALI, Hassan", True)])
    names = ("Mar Inc", "HASSANALI", "Delmar", "Marsa", "Alison Hassanein")
    assert [bool(screen.matches(name)) for name in names] == [True, True, False, False, False]


def test_ofacs_own_list_is_found_in_disguise_with_few_false_alarms():
    if not OFAC.exists():
        assert not os.environ.get("CI")
        pytest.skip("there is no copy of OFAC's list beside the checkout")
    sdn = read_folder(OFAC)
    assert (sdn.entries, sdn.aliases) == (8976, 11910)
    rates = measure.rates(sdn, sample=200)
    assert min(rates.found.values()) > 0.95
    assert max(rates.false_alarms.values()) < 0.01
    assert [hit.entry for hit in screen_of(OFAC).matches("JSCRosoboronexport")] == [18782]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text[:-25], "middle of a line"),
        (lambda text: text.replace(",-0- \r", "\r"), "line 1"),
        (lambda text: "<html>Service unavailable</html>\n", "line 1"),
        (lambda text: text.partition("\n")[2], "cut short"),
    ],
)
def test_an_empty_or_damaged_file_is_refused(tmp_path, damage, message):
    main = write_list(tmp_path) / "sdn.csv"
    main.write_text(damage(main.read_bytes().decode()), newline="")
    with pytest.raises(BadList, match=message):
        read_sdn(main, tmp_path / "alt.csv")


async def test_a_payee_listed_after_intake_is_parked_and_a_false_match_is_remembered(empty_world):
    world = empty_world
    folder = write_list(world.folder / "ofac")
    await world.start(sanctions={"folder": folder})
    payer = world.service()
    await payer.schedule(
        "2027-01-11",
        {"every": "month"},
        using=await payer.add_account(),
        merchant="Hollin Marsh Timber",
    )
    write_list(folder, [*ENTRIES, ("HOLLIN MARSH TIMBER S.A.", "-0- ")])
    await world.advance("2027-01-11")

    (parked,) = await world.operator.all("/parked")
    assert [(m["entry"], m["version"]) for m in parked["sanctions_matches"]] == [(5, 2)]
    seen_by_payer = str(
        [await world.user().payments(), await world.sql("select facts from outbox")]
    )
    assert "sanction" not in seen_by_payer
    assert (parked["reason"], world.provider.transfers()) == ("review", [])
    release = f"/parked/{parked['id']}/release"
    first, again, second = (
        world.staff(token=world.token(name, "operator")) for name in ("ana", "ANA", "ben")
    )
    assert (await first.post(release))["state"] == "parked"
    assert "A second operator must" in (await again.post(release, status=409))["detail"]
    await world.settle()
    assert world.provider.transfers() == []
    await second.post(release)
    await world.advance("2027-02-12")
    assert await world.count("settled") == 2


async def test_holders_and_users_are_screened_at_intake_on_every_rail(empty_world):
    world = empty_world
    await world.start(sanctions={"folder": write_list(world.folder / "ofac")})
    payer = world.service()
    listed = await payer.add_account(holder_name="Ilario Voronka")
    assert (await payer.pay(using=listed, rail="instant", direction="credit"))["state"] == "parked"
    await payer.post(f"/v1/payment-methods/{listed}/verify", {"prenote": True}, status=409)
    for merchant in ("Zorbex", "JSCZorbex"):
        assert (await payer.pay(merchant=merchant))["state"] == "parked"
    await payer.put("/v1/user", {"name": "Teodric O'Hallam"})
    await payer.schedule("2027-01-02", {"every": "day"})
    await world.advance("2027-01-03")
    assert (await world.count("parked"), world.provider.intents()) == (5, [])


async def test_a_list_cut_short_at_kickoff_leaves_the_last_in_force_and_alerts(empty_world):
    world = empty_world
    folder = write_list(world.folder / "ofac")
    await world.start(sanctions={"folder": folder})
    write_list(folder, ENTRIES[:2])
    await world.advance("2027-01-04")
    assert [version["entries"] for version in await world.operator.all("/sanctions")] == [4]
    assert await world.alerts() == ["break"]
    assert (await world.sessions("ach", "2027-01-04"))["standard"] == "open"


async def test_live_mode_needs_a_list_or_a_bank_that_screens(empty_world):
    live = {
        "mode": "live",
        "clock_start": None,
        "encryption_keys": "a" * 43 + "=",
        "card": {"key": "sk_test_x"},
    }
    async with open_store(empty_world.settings(**live), migrate=True):
        with pytest.raises(CannotProceed, match="no sanctions list"):
            await empty_world.start(**live)
        await empty_world.start(
            **live, sanctions={"folder": write_list(empty_world.folder / "ofac")}
        )


def test_the_command_versions_a_list_and_takes_a_shorter_one_only_when_told(duly):
    folder = write_list(duly.folder / "ofac")
    files = (folder / "sdn.csv", folder / "alt.csv")
    assert [duly.json("sanctions", *files)["version"] for _ in range(2)] == [1, 1]
    write_list(folder, ENTRIES[:2])
    assert "--allow-shorter" in duly.run("sanctions", *files, status=1).stderr
    assert duly.json("sanctions", *files, "--allow-shorter")["version"] == 2
