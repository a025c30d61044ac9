"""A failure of the database, a provider or a channel leaves a log line and is counted."""

import ast
import time
from datetime import UTC, datetime
from uuid import uuid4

import asyncpg
import pytest
import stripe
import trustme
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.routing import Route
from structlog.testing import capture_logs

from daemon.api.problems import as_problem
from daemon.settings.general import Tls
from daemon.web import open_port, serving
from gateway.errors import AccountTrouble, FolderTrouble, OutcomeUnknown
from gateway.http_pool import shared_tls_context
from storage.errors import Duplicate, Unavailable
from storage.file_record import RecordError
from tests.rig.clients import eventually
from tests.rig.nacha import FILES
from tests.rig.receivers import SECRET, MailServer, Receiver, open_receiver
from tests.test_layout import SOURCE


async def metric(world, name):
    lines = (await world.operator.request("GET", "/metrics")).text.splitlines()
    (value,) = [line.split()[-1] for line in lines if line.startswith(f"duly_{name} ")]
    return float(value)


async def failures(world, kind):
    return await metric(world, f'integration_failures_total{{kind="{kind}"}}')


def logged(logs, event, field="cause"):
    return [line[field] for line in logs if line["event"] == event]


@pytest.mark.parametrize("kind", [AccountTrouble, OutcomeUnknown, RecordError])
def test_the_cause_of_a_503_is_logged(kind):
    with capture_logs() as logs:
        assert as_problem(kind("the cause")).status_code == 503
    assert logged(logs, "a request could not be served") == ["the cause"]


@pytest.mark.parametrize(("path", "endpoint"), [("wire_transfers", "bank"), ("refunds", "refund")])
async def test_a_first_send_that_times_out_is_logged(empty_world, path, endpoint):
    world = empty_world
    await world.start(card={"timeout_seconds": 2}, bank={"timeout_seconds": 2})
    service = world.service()
    world.provider.trap(path, after_acting=True)
    with capture_logs() as logs:
        if path == "refunds":
            await service.refund(await world.paid_by_card())
        else:
            await service.pay(using=await service.add_account(), rail="wire", direction="credit")
        await world.advance("2027-01-05")
    assert f"{endpoint} got no reply: TimeoutError" in logged(logs, "a call's outcome is unknown")


async def test_a_refusal_to_read_a_setup_is_logged(world):
    body = {"type": "card", "setup_id": "seti_nothing"}
    with capture_logs() as logs:
        await world.user().post("/v1/payment-methods", body, 404)
    assert logged(logs, "the provider refused to read a setup", "code") == ["resource_missing"]


async def test_a_refusal_to_detach_a_card_is_logged(world):
    with capture_logs() as logs:
        await world.services.providers.cards.detach("pm_nothing")
    assert logged(logs, "the provider refused to detach a card", "code") == ["resource_missing"]


def signed(provider, body, secret):
    if provider == "stripe":
        header = stripe.WebhookSignature.generate_signature_header(body, secret, int(time.time()))
        return {"Stripe-Signature": header}
    now = datetime.now(UTC)
    return {
        "webhook-id": "1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret.encode()).sign("1", now, body),
    }


@pytest.mark.parametrize("provider", ["stripe", "increase"])
async def test_a_signed_webhook_that_cannot_be_parsed_is_logged_and_counted(empty_world, provider):
    world = empty_world
    await world.start(card={"webhook_secret": "whisper"}, bank={"webhook_secret": "whisper"})
    with capture_logs() as logs:
        for body in ('{"account_number": "987651234"}', "987651234 is not JSON"):
            for secret, status in (("guess", 401), ("whisper", 204)):
                response = await world.user(token="").request(
                    "POST",
                    f"/webhooks/{provider}",
                    body.encode(),
                    headers=signed(provider, body, secret),
                )
                assert response.status_code == status
    assert logged(logs, "a signed webhook could not be read", "provider") == [provider] * 2
    assert "987651234" not in str(logs)
    assert await failures(world, "provider_webhook") == 2


async def test_a_failure_of_the_banks_folder_is_logged_and_counted(empty_world):
    world = empty_world
    await world.start(**FILES)
    assert await failures(world, "bank_folder") == 0
    with capture_logs() as logs:
        async with world.services.files.exchange.open() as folders:
            with pytest.raises(FolderTrouble):
                await folders.fetch("missing.ach", 100)
    assert "missing.ach" in logged(logs, "the bank's folder failed")[0]
    assert await failures(world, "bank_folder") == 1


async def test_mail_that_is_not_delivered_is_counted(empty_world, tmp_path):
    world = empty_world
    await world.start(mail=MailServer(tmp_path).settings)  # which is never started
    await world.service().put("/v1/user", {"email": "payer@example.com"})
    await world.paid_by_card()
    await eventually(lambda: failures(world, "mail_delivery"))
    assert await failures(world, "webhook_delivery") == 0


async def test_a_webhook_that_is_not_delivered_is_counted(empty_world):
    world = empty_world
    async with open_receiver() as receiver:
        receiver.status = 500
        await world.start(webhooks=receiver.settings)
        await world.paid_by_card()
        await eventually(lambda: failures(world, "webhook_delivery"))
    assert await failures(world, "mail_delivery") == 0


async def test_a_lasting_error_of_the_database_is_counted_and_logged_without_its_values(world):
    database = world.services.store.database
    before = await metric(world, "database_failures_total"), database.disruptions
    with capture_logs() as logs, pytest.raises(asyncpg.DataError, match="x987651234"):
        await world.sql("select $1::text::int", "x987651234")
    with pytest.raises(Duplicate):
        await world.sql("insert into leases select * from leases")
    assert logged(logs, "the database failed") == ["InvalidTextRepresentationError"]
    assert await metric(world, "database_failures_total") == before[0] + 1
    assert database.disruptions == before[1]  # so the restore guard holds no payment up for it


async def test_a_lost_commit_is_logged_and_counted(world):
    before = await metric(world, "database_failures_total")
    async with world.services.store.database.another_pool(1, 5) as database:
        database.recent_commits = type(database.recent_commits)()  # out of the guard's sight
        database.recent_commits.remember(uuid4())
        with capture_logs() as logs, pytest.raises(Unavailable):
            async with database.transaction("test"):
                pass
    assert "lost a commit" in logged(logs, "the database failed")[0]
    assert await metric(world, "database_failures_total") == before + 1


@pytest.fixture
def private_authority(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    shared_tls_context.cache_clear()
    yield authority
    shared_tls_context.cache_clear()


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_webhooks_trust_the_authority_in_ssl_cert_file_and_name_any_other_as_the_cause(
    empty_world, tmp_path, private_authority, is_trusted
):
    world, receiver, pem = empty_world, Receiver(), tmp_path / "receiver.pem"
    issued = (private_authority if is_trusted else trustme.CA()).issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(pem)
    tried = "select error from deliveries where channel = 'webhook:push' and tries > 0"
    with open_port("127.0.0.1:0", "the test's receiver", Tls(cert_file=pem, key_file=pem)) as port:
        async with serving(Starlette(routes=[Route("/", receiver.take, methods=["POST"])]), port):
            await world.start(webhooks={"push": {"url": port.url, "secret": SECRET}})
            await world.paid_by_card()
            (error,), *_ = await eventually(lambda: world.sql(tried))
            await world.stop()
    assert bool(receiver.calls) == is_trusted
    assert error is None if is_trusted else "certificate is not trusted" in error


def test_a_client_that_ignores_the_environment_is_given_the_shared_tls_context():
    lacking = []
    for path in SOURCE:
        for call in ast.walk(ast.parse(path.read_text())):
            given = {ast.unparse(keyword) for keyword in getattr(call, "keywords", [])}
            if "trust_env=False" in given and "verify=shared_tls_context()" not in given:
                lacking.append(f"{path}:{call.lineno}")
    assert lacking == []
