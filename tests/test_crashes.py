"""Real processes, real signals, and a provider that loses replies and forgets keys."""

import signal
from collections import Counter

from tests.rig.clients import Client, eventually, new_http
from tests.rig.world import CSV_HEADER, START, csv_row

PAYMENTS = 2000


async def test_a_killed_daemon_and_a_frozen_one_leave_exactly_one_charge_each(duly, database):
    duly.env |= {
        "DULY_MODE": "sandbox",
        "DULY_DATABASE_URL": database.url,
        "DULY_CLOCK_START": START,
        "DULY_LEASE_SECONDS": "4",
        "DULY_CARD__REQUESTS_PER_SECOND": "10000",
    }
    faults = ("--lost-replies", "0.2", "--forgotten-keys", "1", "--latency-ms", "20")
    provider = (await duly.start("sandbox", "--bind", "127.0.0.1:0", *faults)).ready["url"]
    duly.env["DULY_CARD__URL"] = provider
    path = duly.folder / "schedules.csv"
    path.write_text("\n".join([CSV_HEADER, *(csv_row(f"u{n}") for n in range(PAYMENTS))]))
    duly.run("import", path)
    token = duly.json("token", "--user", "ops", "--scope", "operator")["token"]

    def count(sql):
        return int(database.query(f"select count(*) from {sql}"))

    def leases_of(daemon):
        return count(f"leases where owner = '{daemon.ready['process']}' and expires_at > now()")

    def settled():
        return count("payments where state = 'settled'")

    def in_flight(daemon):
        return count(
            "payments join leases using (shard) where state in ('released', 'submitted') "
            f"and owner = '{daemon.ready['process']}'"
        )

    async def halt_in_mid_payment(daemon):
        def halted_with_work():
            daemon.send_signal(signal.SIGCONT)
            if not in_flight(daemon):
                return False
            daemon.send_signal(signal.SIGSTOP)
            return in_flight(daemon)

        await eventually(halted_with_work)

    killed, frozen = await duly.start("serve"), await duly.start("serve")
    await eventually(lambda: leases_of(killed) == leases_of(frozen) == 4)
    async with new_http() as http:
        operator = Client(http, lambda: frozen.ready["admin"], token)
        await operator.post("/clock", {"jump_to": "2027-01-05T12:00:00Z"})
        await eventually(lambda: settled() > PAYMENTS / 10)
        await halt_in_mid_payment(killed)
        killed.kill()
        await halt_in_mid_payment(frozen)

        # The killed one is started again, and takes over the calls that the frozen one has begun.
        restarted = await duly.start("serve")
        await eventually(lambda: leases_of(restarted) == 8)
        before = settled()
        await eventually(lambda: settled() > before + 50)
        frozen.send_signal(signal.SIGCONT)
        await eventually(lambda: leases_of(frozen) == 4)
        await operator.post("/clock", {"advance_to": "2027-01-05T18:00:00Z"})

        charges = (await http.get(f"{provider}/sandbox/charges")).json()["data"]
        struck = (await http.get(f"{provider}/sandbox/faults")).json()["struck"]
    assert Counter(c["metadata"]["duly_user_id"] for c in charges) == {
        f"u{n}": 1 for n in range(PAYMENTS)
    }
    assert {charge["status"] for charge in charges} == {"succeeded"}
    assert struck["lost_replies"] > PAYMENTS / 4
    assert settled() == count("outbox") == PAYMENTS
    assert duly.json("audit")["clean"]
