"""What the real providers do that a simpler simulator would hide."""

import ssl
from contextlib import aclosing
from functools import partial

import pytest
import trio
import trustme

from gateway import http_pool
from tests.rig.clients import eventually
from tests.rig.nacha import pay, payroll
from tests.rig.world import csv_row


async def test_a_wires_names_lose_the_symbols_that_fedwire_refuses(world):
    service = world.service()
    account = await service.add_account(holder_name="E*Trade [NY]")
    terms = {"using": account, "rail": "wire", "direction": "credit", "merchant": "E*Trade"}
    refused = await service.pay(422, reference="Invoice [42]", **terms)
    assert "cannot contain [ or ]" in refused["detail"]
    await service.pay(reference="Invoice 42", **terms)
    await world.advance("2027-01-04")
    (wire,) = world.provider.transfers("wire_transfer")
    assert wire["creditor"]["name"] == "E Trade NY"
    assert wire["remittance"]["unstructured"]["message"] == "E Trade Invoice 42"


async def test_an_imported_files_accents_and_hyphens_reach_increase_in_its_own_patterns(world):
    text = payroll([("22", "744-5678", 900, "JOSÉ MUÑOZ")], "270105", about="NÓMINA").decode()
    text = text.replace("WEEK 1", "AÑO 27").replace("JAN 8 ", "DÉC 8 ")
    await world.service().post("/v1/batches", text.encode())
    await world.advance("2027-01-05")
    (sent,) = world.provider.transfers()
    names = ("account_number", "individual_name", "company_entry_description")
    assert [sent[name] for name in names] == ["7445678", "JOSE MUNOZ", "NOMINA"]
    assert (sent["company_discretionary_data"], sent["company_descriptive_date"]) == (
        "ANO 27",
        "DEC 8",
    )


async def test_a_same_day_entry_that_increase_sends_late_gets_the_date_on_which_it_settles(world):
    await world.advance("2027-01-04T21:00:00Z")
    world.provider.faults(acknowledgement_delay_seconds=3600)
    payment = await pay(world, same_day=True, value_date="2027-01-04")
    await world.advance("2027-01-05")
    (sent,) = world.provider.transfers()
    assert sent["submission"]["effective_date"] == "2027-01-04"
    payment = await world.service().payment(payment)
    assert (payment["value_date"], payment["settlement_date"]) == ("2027-01-05", "2027-01-05")


async def test_an_instant_payment_that_is_rejected_in_review_fails(world):
    payment = await pay(world, "7791", rail="instant", direction="credit")
    await world.advance("2027-01-05")
    payment = await world.service().payment(payment)
    assert (payment["state"], payment["reason"]) == ("failed", "rejected")


@pytest.mark.parametrize(
    ("holder", "code"),
    [("business", "corporate_credit_or_debit"), ("individual", "prearranged_payments_and_deposit")],
)
async def test_a_prenote_has_its_holders_class(world, holder, code):
    account = await world.service().add_account(holder_type=holder)
    await world.service().post(f"/v1/payment-methods/{account}/verify", {"prenote": True})
    (prenote,) = world.provider.transfers("ach_prenotification")
    assert prenote["standard_entry_class_code"] == code


async def test_a_key_that_a_424_has_spent_is_not_used_again(world):
    user = world.user()
    await user.card()
    world.provider.faults(dependency_errors=1)
    await user.pay()
    await world.settle()
    world.provider.faults()
    await world.advance("2027-01-01T12:05:00Z")
    assert world.charged() == [4500]


async def test_idle_daemons_share_their_reads_of_stripe_and_make_few(empty_world):
    world = empty_world
    daemons = [await world.start(shards=2, shard=shard) for shard in (0, 1)]
    await eventually(lambda: all(daemon.engine.has_cleared() for daemon in daemons))
    world.provider.requests.clear()
    for _ in range(29):  # under half an hour, as the database tells the time
        await world.sql("update rate_limits set next_at = next_at - interval '1 minute'")
        for daemon in daemons:
            await daemon.engine.guard.compare(full=True, is_routine=True)
    reads = [path for _, path in world.provider.requests]
    assert (reads.count("/v1/payment_intents"), reads.count("/v1/refunds")) == (1, 1)
    assert reads.count("/ach_transfers") == 29


async def test_two_daemons_together_keep_under_stripes_limit_on_calls_at_once(empty_world):
    world, usual = empty_world, {"shards": 2, "card": {"requests_per_second": 25}}
    daemons = [await world.start(shard=shard, **usual) for shard in (0, 1)]
    await eventually(lambda: all(daemon.engine.has_cleared() for daemon in daemons))
    await world.load([csv_row(f"u{n}") for n in range(70)])
    trap = world.provider.trap("/v1/payment_intents", after_acting=False, times=1000)
    await world.jump("2027-01-05T12:00:00Z")
    turns = "select next_at < now() from rate_limits where endpoint = 'create'"
    await eventually(lambda: world.provider.in_flight >= 48)

    async def all_have_had_their_turn():
        return await world.count("released") == 70 and await world.sql(turns) == [(True,)]

    await eventually(all_have_had_their_turn)
    assert world.provider.most_in_flight == 48
    trap.opened.set()


class NoLimit:
    processes = 1

    async def wait_turn(self, endpoint):
        pass


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("localhost", 0)])
async def test_calls_to_a_provider_go_through_https_proxy(monkeypatch, no_proxy, tunnels):
    authority, asked = trustme.CA(), []
    ours, theirs = ssl.create_default_context(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.configure_trust(ours)
    authority.issue_cert("localhost").configure_cert(theirs)
    monkeypatch.setattr(http_pool, "shared_tls_context", lambda: ours)

    async def provider(stream):
        secured = trio.SSLStream(stream, theirs, server_side=True)
        await secured.receive_some()
        await secured.send_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")

    async def proxy(stream):
        asked.append((await stream.receive_some()).split(b" HTTP")[0].decode())
        await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
        await provider(stream)

    async with trio.open_nursery() as nursery:
        ports = [
            (await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1")))[
                0
            ].socket.getsockname()[1]
            for serve in (provider, proxy)
        ]
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{ports[1]}")
        monkeypatch.setenv("no_proxy", no_proxy)
        pool = http_pool.HttpPool(
            f"https://localhost:{ports[0]}", 1, 10, NoLimit(), lambda *_: None
        )
        async with aclosing(pool):
            assert (await pool.send("list", "GET", "/v1/refunds", {})).text == "ok"
        nursery.cancel_scope.cancel()
    assert asked == [f"CONNECT localhost:{ports[0]}"] * tunnels
