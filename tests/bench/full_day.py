"""One business day of cards, ACH debits and a payroll, with its notices, to a clean audit."""

import time
from base64 import b64encode
from itertools import islice

from tests.bench import ach_day, timeliness
from tests.bench.at_scale import at_noon, audit
from tests.bench.drain import drain
from tests.bench.meters import scraped
from tests.bench.site import schedules, until
from tests.rig.world import CSV_HEADER

_ONE_EMAIL_IN = 10  # users. An email with its invoice costs as much as five payments.


def full_day(server, payments):
    others = payments // 500
    with server.site() as site:
        ach_day.send_by_file(site)
        _switch_notices_on(site)
        numbers = iter(range(payments))
        for kind, count, header, rows in (
            ("card", payments * 3 // 10, f"{CSV_HEADER},time", at_noon),
            ("ACH", payments // 2, ach_day.HEADER, ach_day.debits),
            ("card", others, CSV_HEADER, lambda ns: schedules(ns, timeliness.SPARE_DATE)),
        ):
            chosen = rows(islice(numbers, count))
            seconds, peak = site.load(_with_emails(chosen), f"{header},email")
            print(
                f"Import of {count:,} {kind} rows: {count / seconds:,.0f} a second, {peak:.0f} MB"
            )
        wages, rate, peak = ach_day.import_wages(site, payments // 5)
        print(f"Import of a payroll of {payments // 5:,}: {rate:,.0f} a second, {peak:.0f} MB")
        site.rest()
        began = time.time()
        with scraped(site):
            herd = drain(site, payments * 3 // 10, "2027-01-05T17:00:00Z", processes=2)
            print(f"A herd of {payments * 3 // 10:,} cards, by 2: {herd}")
            ach_day.file_the_window(site, payments // 2 + payments // 5, others)
            ach_day.settle(site, wages)
            _deliver_the_rest(site)
        paid = site.database.query("select rail, outcome, count(*) from attempts group by 1, 2")
        paid = paid.replace("|", " ").replace("\n", ", ")
        print(f"That day took {(time.time() - began) / 60:.0f} minutes: {paid}")
        audit(site)


def _switch_notices_on(site):
    site.commands.env |= {
        "DULY_MAIL__HOST": "127.0.0.1",
        "DULY_MAIL__PORT": str(site.stub.mail_port),
        "DULY_MAIL__SECURITY": "none",
        "DULY_MAIL__SENDER": "payments@example.com",
        "DULY_WEBHOOKS__BENCH__URL": f"{site.stub.url}/webhook",
        "DULY_WEBHOOKS__BENCH__SECRET": f"whsec_{b64encode(bytes(32)).decode()}",
    }


def _deliver_the_rest(site):
    """Each notice must reach the endpoint, and each of a user with an address the mail server."""
    waiting = """(exists (select from outbox where not fanned_out) or exists (select from summaries)
                  or exists (select from deliveries where state = 'pending'))::int"""
    with site.serving(2):
        began = site.set_clock("2027-01-06T18:00:00Z")
        until(lambda: not site.figure(waiting), pause=2)
    told, notices = site.stub.ask("told"), "count(*) from outbox where summary_id is null"
    with_address = f"and user_id like 'u%' and right(user_id, 7)::int % {_ONE_EMAIL_IN} = 0"
    assert told["webhooks"][0] == site.figure(notices), told
    assert told["emails"][0] == site.figure(f"{notices} {with_address}"), told
    counts = (f"{count:,} {name} ({repeats} repeats)" for name, (count, repeats) in told.items())
    print(f"{' and '.join(counts)} had come, {time.time() - began:.0f} s after the settlement.")


def _with_emails(rows):
    for row in rows:
        user = row.partition(",")[0]
        yield f"{row},{'' if int(user[1:]) % _ONE_EMAIL_IN else f'{user}@example.com'}"
