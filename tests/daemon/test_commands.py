"""The installed command, as a user runs it."""

import re
import signal
import ssl
from pathlib import Path

import httpx
import trio
import trustme

from storage.postgres import migration_files
from tests.rig.clients import Client, Payer, eventually, new_http
from tests.rig.processes import cluster_processes

ROOT = Path(__file__).parents[2]
START = {"DULY_CLOCK_START": "2027-01-01T12:00:00Z"}


def test_the_demo_prints_what_the_readme_shows_and_leaves_nothing_behind(duly):
    scratch = duly.folder / "scratch"
    scratch.mkdir()
    shown = duly.run("demo", TMPDIR=str(scratch), COLUMNS="80").stdout.strip()
    assert "Audit: clean." in shown
    assert len(shown.splitlines()) <= 24
    assert shown in (ROOT / "README.md").read_text()
    assert (list(scratch.iterdir()), cluster_processes(scratch)) == ([], [])


def test_a_year_of_the_demo_meets_every_rail_and_ends_clean(duly):
    shown = duly.run("demo", "--months", 12, COLUMNS="80").stdout
    for words in (
        "Card",
        "ACH",
        "Wire",
        "Instant",
        "Payroll",
        "holidays",
        "Returned",
        "Audit: clean",
    ):
        assert words in shown
    assert "March 14 and November 7" in shown


def test_forecast_counts_what_is_planned_by_rail_and_window(duly):
    duly.run("import", ROOT / "daemon/sandbox/demo/schedules.csv", **START)
    lines = duly.json("forecast", "--days", 35)["data"]
    wages = [
        (n["business_date"], n["count"], n["amount_cents"])
        for n in lines
        if n["amount_cents"] > 300_000 and n["rail"] == "ach"
    ]
    assert wages == [("2027-01-14", 2, 305_550), ("2027-01-28", 2, 305_550)]
    assert all(line["fits"] for line in lines)
    assert "Thu 2027-01-14" in duly.run("forecast", "--days", 35).stdout


def test_the_demo_runs_a_file_from_a_date_whatever_the_environment_says(duly):
    options = ("--from", "2027-02-01", "--months", 2)
    demo = duly.json("demo", ROOT / "etc/schedules.csv", *options, DULY_MODE="live")
    assert (demo["first_date"], demo["last_date"]) == ("2027-02-01", "2027-03-31")
    assert demo["audit"]["sums"]["provider_cents"] == 2 * 4500 + 2 * 185_000 + 4 * 15_480
    assert demo["audit"]["findings"] == []


def test_preview_needs_only_dates_and_no_database(duly):
    now = ("--now", "2026-12-01T12:00:00Z")
    schedule = '{"start": "2027-01-31", "repeat": {"every": "month"}}'
    assert duly.json("preview", "-", *now, "--count", 2, input=schedule)["data"] == [
        {"due_date": day, "value_date": day, "release_at": f"{day}T11:00:00Z"}
        for day in ("2027-01-31", "2027-02-28")
    ]
    assert "Sun 2027-02-28" in duly.run("preview", ROOT / "etc/schedule.json", *now).stdout
    past = duly.run("preview", "-", *now, input='{"start": "2026-01-01"}', status=1)
    assert past.stderr.startswith("start: 2026-01-01 is in the past")
    assert not (duly.folder / "data").exists()


async def test_a_sandbox_shares_its_data_between_commands_and_keeps_it_between_runs(duly):
    assert duly.json("migrate", **START)["applied"] == list(migration_files.NAMES)
    assert duly.json("migrate")["applied"] == []
    daemon = await duly.start("serve")
    assert duly.json("import", ROOT / "etc/schedules.csv")["added"] == 3
    async with new_http() as http:
        token = duly.run("token", "--user", "ops", "--scope", "operator").stdout.strip()
        operator = Client(http, lambda: daemon.ready["admin"], token)
        await operator.post("/clock", {"advance_to": "2027-02-01T00:00:00Z"})
        settled = duly.json("audit")["sums"]["settled"]
        daemon.send_signal(signal.SIGTERM)
        assert (daemon.wait(30), cluster_processes(duly.folder)) == (0, [])

        daemon = await duly.start("serve", "--shard", "0")
        assert (await operator.get("/clock"))["now"].startswith("2027-02-01")
        user = Payer(http, lambda: daemon.ready["api"], duly.json("token", "--user", "u1")["token"])
        assert len(await user.payments(state="settled")) == 2
    assert settled == 4
    daemon.terminate()
    daemon.wait(30)

    (duly.folder / "data" / "simulator.sqlite").unlink()
    assert duly.run("audit", status=1).stdout.count("settled_but_not_charged") == 4


def test_mistakes_get_a_sentence_and_no_traceback(duly):
    nowhere = {"DULY_MODE": "sandbox", "DULY_DATABASE_URL": f"postgresql:///x?host={duly.folder}"}
    for args, env, words in [
        (("import", "missing.csv"), {}, "is not a file"),
        (("preview", "missing.json"), {}, "No such file"),
        (("serve", "--shard", "8"), {}, "0 to 7"),
        (("migrate",), nowhere, "cannot be used"),
        (("token", "--user", "u1"), {"DULY_MODE": "live"}, "for sandboxes"),
    ]:
        assert words in duly.run(*args, status=1, **env).stderr
    assert cluster_processes(duly.folder) == []


async def test_both_ports_speak_tls_when_given_a_certificate(duly):
    authority, pem, trusting = (
        trustme.CA(),
        str(duly.folder / "tls.pem"),
        ssl.create_default_context(),
    )
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trusting)
    daemon = await duly.start("serve", DULY_TLS__CERT_FILE=pem, DULY_TLS__KEY_FILE=pem)
    async with httpx.AsyncClient(verify=trusting, trust_env=False) as http:
        for port in ("api", "admin"):
            assert daemon.ready[port].startswith("https://")
            assert (await http.get(f"{daemon.ready[port]}/openapi.json")).status_code == 200


def test_an_audit_does_not_pass_on_a_sandbox_that_it_would_have_to_make(duly):
    assert "there is no sandbox" in duly.run("audit", status=1).stderr


async def test_the_demo_leaves_a_console_that_has_something_to_attend_to(duly):
    demo = duly.spawn("demo", "--serve", "--months", "1")
    await eventually(
        lambda: "sam (support)" in demo.log.read_text() or demo.poll() is not None, 180
    )
    links = dict(re.findall(r"(\w+) \(\w+\): (http\S+)", demo.log.read_text()))
    assert list(links) == ["ana", "ben", "sam"], demo.log.read_text()
    async with httpx.AsyncClient(follow_redirects=True, trust_env=False, timeout=60) as browser:
        overview = (await browser.get(links["ben"])).text
    for words in ("See parked", "See disputes", "Waiting for approval", "/do/approve?"):
        assert words in overview
    demo.terminate()
    assert await trio.to_thread.run_sync(demo.wait) == 0
