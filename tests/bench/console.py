"""How long the console's pages take with a day's ACH in flight, and with ten times the history."""

import httpx

from daemon.console.sections import SECTIONS
from tests.bench import ach_day
from tests.bench.at_scale import move_in
from tests.bench.site import percentile
from tests.rig.history import add_history

_LOOKS = 5


def console(server, users):
    with server.site() as site:
        move_in(site, users, months=1)
        put_ach_in_flight(site, users)
        with_one_month = time_pages(site)
        add_history(site.database, months=10, recent=6, but=1)
        site.rest()
        print("The median and the slowest, in seconds, with one month's history and with ten:")
        for path, took in time_pages(site).items():
            print(f"{path[:40]:40}", *(f"{each:6.2f}" for each in (*with_one_month[path], *took)))


def put_ach_in_flight(site, users):
    """The cards are held meanwhile, so each poll has a backlog to leave alone."""
    site.run("hold", "card", "--reason", "A benchmark")
    ach_day.import_wages(site, users // 5)
    ach_day.file_the_window(site, users // 2 + users // 5)


def time_pages(site):
    payment = site.database.query(
        "select id from payments where user_id = 'u0000007' order by due_date desc limit 1"
    )
    paths = ["/", "/metrics", "/alerts", "/console/users?q=U0000007", "/console/users/u0000007"]
    paths += [f"/console/payments/{payment}", "/console/payments?date=2027-01-05"]
    token = site.commands.json("token", "--user", "ops", "--scope", "operator")["token"]
    headers = {"Authorization": f"Bearer {token}"}
    with (
        site.serving(DULY_RATE_LIMIT__USER_PER_SECOND="1000") as (daemon,),
        httpx.Client(
            base_url=daemon.ready["admin"], headers=headers, trust_env=False, timeout=600
        ) as http,
    ):
        pages = {}
        for path in [*paths, *(f"/console/{name}" for name in SECTIONS)]:
            took = [
                http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(_LOOKS)
            ]
            pages[path] = percentile(took, 0.5), max(took)
    return pages
