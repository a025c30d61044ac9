"""The requests whose size the caller chooses, at one size and at ten times that."""

import time
from contextlib import contextmanager

import httpx
from openpyxl import Workbook

from tests.bench import ach_day
from tests.bench.site import schedules, until
from tests.rig.nacha import payroll
from tests.rig.world import CSV_HEADER, csv_row

_LIMITS = {"daily_limit_cents": 10**10, "exposure_limit_cents": 10**10, "approval_over_cents": 1}
_MOST_USES = 5000


def tenfold(server, size):
    """`size` is the larger, in rows or entries."""
    smaller, larger = (measure(server, each) for each in (size // 10, size))
    print(f"Seconds for {size // 10:,} and for {size:,}, and their ratio:")
    for name, seconds in larger.items():
        print(f"{name:44}{smaller[name]:8.2f}{seconds:8.2f}{seconds / smaller[name]:6.1f}")


def measure(server, size):
    took = {}

    @contextmanager
    def timing(name):
        began = time.monotonic()
        yield
        took[name] = time.monotonic() - began

    with server.site() as site:
        ach_day.send_by_file(site)
        uses = range(min(size // 4, _MOST_USES))
        site.load(csv_row("lender", f"Loan {n}", "2027-02-05", "monthly") for n in uses)
        site.load([csv_row("lender", "Spare", "2027-02-05", card="spare")])
        took["A workbook"], _ = site.run("import", _workbook(site, size))
        token = site.commands.json("token", "--user", "bench", "--scope", "service")["token"]
        site.set_clock("2027-01-05T10:50:00Z")
        with (
            site.serving() as (daemon,),
            httpx.Client(
                base_url=daemon.ready["api"],
                headers={"Authorization": f"Bearer {token}"},
                event_hooks={"response": [_check]},
                trust_env=False,
                timeout=600,
            ) as http,
        ):
            _replace_a_card(site, http, timing)
            _send_payrolls(site, http, size, timing)
    return took


def _check(response):
    assert response.is_success, response.read()


def _workbook(site, rows):
    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in (CSV_HEADER, *schedules(range(rows), "2027-02-05")):
        sheet.append(row.split(","))
    book.save(path := site.commands.folder / "schedules.xlsx")
    return path


def _replace_a_card(site, http, timing):
    cards = "select id from payment_methods where user_id = 'lender' order by token"
    old, new = site.database.query(cards).split()
    with timing("A card replaced, with a quarter as many uses"):
        http.delete(
            f"/v1/payment-methods/{old}", params={"user_id": "lender", "replacement_id": new}
        )


def _send_payrolls(site, http, size, timing):
    def send(cents, made, effective="270106", **params):
        wages = [("22", f"{n}1234", cents, f"WORKER {n}") for n in range(size)]
        params["submitted_by"] = "clerk"
        sent = http.post("/v1/batches", content=payroll(wages, effective, made), params=params)
        return sent.json()["batch_id"]

    http.params = {"user_id": "acme"}
    http.put("/v1/user", json=_LIMITS)
    with timing("A payroll imported"):
        first = send(1000, "2701010900")
    with timing("Its correction, which replaces it"):
        second = send(1100, "2701010901", replaces=first)
    later = send(1200, "2701010902", "270120")
    with timing("A payroll cancelled"):
        http.delete(f"/v1/batches/{later}")
    with timing("A payroll looked at and approved"):
        version = http.get(f"/v1/batches/{second}/approval").json()["version"]
        http.post(
            f"/v1/batches/{second}/approve", json={"approved_by": "owner", "version": version}
        )
    hurry = "update jobs set next_step_at = '2000-01-01' where name = 'ach_files'"
    filed = f"select {size} = sum((totals ->> 'entries')::int) from ach_files where state = 'sent'"
    with timing("A payroll filed, under both limits"):
        site.set_clock(ach_day.SOFT_CUTOFF)
        until(lambda: site.database.query(f"{hurry}; {filed}") == "t")
