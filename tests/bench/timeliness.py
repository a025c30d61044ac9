"""How soon payments go: at a steady rate, under a rate limit, after a takeover, and at a start."""

import signal
import time
from datetime import datetime

import orjson

from tests.bench.site import DUE, cpu_seconds, percentile

_SPREAD = """
update payments p set release_at = '{due}'::timestamptz + n * interval '1 second' / {rate}
from (select id, row_number() over () - 1 as n from payments where release_at = '{due}') turns
where p.id = turns.id
"""


def _spread(site, payments, per_second):
    site.load(payments)
    site.database.query(_SPREAD.format(due=DUE, rate=per_second))
    site.rest()


def lateness(server, payments):
    with server.site() as site:
        _spread(site, payments, 100)
        sql = "select json_object_agg(id, extract(epoch from release_at)) from payments"
        due = orjson.loads(site.database.query(sql))
        site.serve()
        offset = site.set_clock(DUE, in_seconds=15) - datetime.fromisoformat(DUE).timestamp()
        site.stub.until(payments)
        late = [1000 * (at - offset - due[id]) for id, at in site.stub.ask("confirms")]
    figures = (min(late), percentile(late, 0.5), percentile(late, 0.99), max(late))
    print(
        "Lateness at 100 a second: least {:.0f} ms, p50 {:.0f}, p99 {:.0f}, most {:.0f}".format(
            *figures
        )
    )


def rate_limit(server, payments):
    with server.site() as site:
        site.load(payments)
        site.stub.ask("configure", requests_per_second=25)
        site.serve(2, DULY_CARD__REQUESTS_PER_SECOND="25", DULY_CARD__MAX_IN_FLIGHT="64")
        began = site.set_clock(DUE, in_seconds=3)
        site.stub.until(payments)
        counts, used = site.stub.ask("progress"), site.stub.rate(began) / 25
    throttled = counts.get("throttled", 0) / counts["requests"]
    print(f"Under a limit of 25 a second, with two processes: {used:.1%} used, {throttled:.2%} 429")


def takeover(server, payments):
    """Of one shard, by a spare. Its payments come due twenty times a second."""
    for stroke in (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP):
        with server.site() as site:
            _spread(site, payments, 20)
            site.database.query("update payments set shard = 0")
            owner = site.start("--shard", "0")
            site.start()
            site.set_clock(DUE, in_seconds=1)
            site.stub.until(40)
            struck_at, old = time.time(), site.figure("epoch from leases where shard = 0")
            owner.send_signal(stroke)
            newer = f"select payment_id from attempts where epoch > {old}"
            while len(theirs := set(site.database.query(newer).split())) < 20:
                time.sleep(0.2)
            first = min(at for id, at in site.stub.ask("confirms") if id in theirs)
        print(f"Takeover after {stroke.name}, with a lease of 10 s: {first - struck_at:.1f} s")


def start_and_idle(server, payments):
    with server.site() as site:
        site.load(payments, start="2027-01-20")
        site.load(1, first=payments)
        site.rest()
        began = site.set_clock(DUE)
        daemon = site.start()
        site.stub.until(1)
        print(f"Start to first payment: {site.stub.ask('confirms')[0][1] - began:.1f} s")
        time.sleep(5)
        before = cpu_seconds([daemon]), server.cpu_seconds()
        time.sleep(30)
        used = (cpu_seconds([daemon]) - before[0]) / 30, (server.cpu_seconds() - before[1]) / 30
    print("Idle: {:.1%} of a core in the daemon, and {:.1%} in PostgreSQL".format(*used))
