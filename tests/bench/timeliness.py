"""How soon payments go: at a steady rate, under a rate limit, after a takeover, and at a start."""

import signal
import time

import orjson

from tests.bench.site import cpu_seconds, percentile, until

SPARE_DATE = "2027-01-20"  # of the payments that are there to be brought forward
_BRING_FORWARD = """
with chosen as (
    select user_id, id, row_number() over () - 1 as turn
    from (select * from payments
          where state = 'warehoused' and priority = 5 and (rail = 'card') = true
            and shard = any('{shards}') and release_at between '{spare}' and '{spare} 23:59Z'
          limit {count}) spare
), moved as (
    update payments p
    set release_at = (select business_now()) + ({lead} + turn / {rate}::float) * interval '1 second'
    from chosen where p.user_id = chosen.user_id and p.id = chosen.id
    returning p.id, release_at
)
select json_object_agg(moved.id, extract(epoch from release_at) - clock_offset_us / 1e6)
from moved, installation
"""


def bring_forward(site, count, per_second=10**9, lead=3, shards="{0,1,2,3,4,5,6,7}"):
    """Returns the real time at which each of these card payments is now due."""
    terms = {"count": count, "rate": per_second, "lead": lead, "shards": shards}
    due = orjson.loads(site.database.query(_BRING_FORWARD.format(spare=SPARE_DATE, **terms)))
    assert len(due) == count
    return due


def spread_of(late):
    if not late:
        return "none came due"
    figures = (min(late), percentile(late, 0.5), percentile(late, 0.99), max(late))
    return "least {:.0f} ms, p50 {:.0f}, p99 {:.0f}, most {:.0f}".format(*figures)


def lateness_of(site, due, earlier):
    return [1000 * (at - due[id]) for id, at in site.stub.ask("confirms", after=earlier)]


def lateness(site, payments):
    earlier = site.stub.confirmed
    with site.serving():
        due = bring_forward(site, payments, 100, lead=5)
        site.until_paid(earlier + payments)
    print("Lateness at 100 a second:", spread_of(lateness_of(site, due, earlier)))


def rate_limit(site, payments):
    earlier = site.stub.confirmed
    with site.serving(2, DULY_CARD__REQUESTS_PER_SECOND="25", DULY_CARD__MAX_IN_FLIGHT="64"):
        site.stub.ask("configure", requests_per_second=25)
        began = min(bring_forward(site, payments).values())
        site.until_paid(earlier + payments)
    counts, used = site.stub.ask("progress"), site.stub.rate(began, earlier) / 25
    throttled = counts.get("throttled", 0) / counts["requests"]
    site.stub.ask("configure")
    print(f"Under a limit of 25 a second, with two processes: {used:.1%} used, {throttled:.2%} 429")


def takeover(site, stroke):
    """Of one shard, by a spare. Its payments come due twenty times a second."""
    earlier, payments = site.stub.confirmed, 100
    owner = site.start("--shard", "0")
    site.start()
    due = bring_forward(site, payments, 20, shards="{0}")
    old = site.figure("epoch from leases where shard = 0")
    until(lambda: site.stub.confirmed >= earlier + 20, pause=0.02)
    struck_at = time.time()
    owner.send_signal(stroke)
    site.until_paid(earlier + payments)
    if stroke == signal.SIGSTOP:
        owner.send_signal(signal.SIGCONT)
    site.stop()
    theirs = site.database.query(
        "select id from payments p join attempts a on a.user_id = p.user_id and payment_id = id "
        f"where p.id = any('{{{','.join(due)}}}') and epoch > {old}"
    )
    first = min(at for id, at in site.stub.ask("confirms", after=earlier) if id in theirs)
    print(f"Takeover after {stroke.name}, with a lease of 10 s: {first - struck_at:.1f} s")


def start_and_idle(site):
    earlier = site.stub.confirmed
    bring_forward(site, 1, lead=0)
    began, daemon = time.time(), site.start()
    site.until_paid(earlier + 1)
    print(f"Start to first payment: {site.stub.ask('confirms', after=earlier)[0][1] - began:.1f} s")
    until(lambda: site.figure("last_position from feed_progress"))  # which first takes the imports
    time.sleep(5)
    before = cpu_seconds([daemon]), site.server.cpu_seconds()
    time.sleep(20)
    used = (cpu_seconds([daemon]) - before[0]) / 20, (site.server.cpu_seconds() - before[1]) / 20
    site.stop()
    print("Idle: {:.1%} of a core in the daemon, and {:.1%} in PostgreSQL".format(*used))
