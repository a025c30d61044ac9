"""What goes wrong around a live site: a full disk, certificates, the issuer and the bank."""

from datetime import UTC, datetime, timedelta
from functools import partial

import asyncssh
import orjson
import pytest
import trio
import trustme
from fastapi import FastAPI
from structlog.testing import capture_logs

from daemon.settings.general import Tls
from daemon.web import open_port, serving
from gateway.nacha.sftp import Server
from tests.rig.clients import eventually
from tests.rig.sftp import sftp_server
from tests.test_deployment import LIVE

DISK_IS_FULL = """
create function full_disk() returns trigger language plpgsql as $$
begin raise 'could not extend file: No space left on device' using errcode = 'disk_full'; end $$;
create trigger full_disk before insert on attempts execute function full_disk()"""


async def test_a_full_disk_is_logged_counted_and_paged(world):
    await world.user().pay(value_date="2027-01-05")
    await world.advance("2027-01-05T10:59:00Z")
    world.database.query(DISK_IS_FULL)
    with capture_logs() as logs:
        world.database.query("update installation set clock_offset_us = clock_offset_us + 900e6")
        await eventually(lambda: "No space left on device" in str(logs))
    assert "stalled" in await world.alerts()
    assert (
        "duly_database_failures_total 0"
        not in (await world.operator.request("GET", "/metrics")).text
    )
    world.database.query("drop trigger full_disk on attempts")
    await eventually(world.charged)
    assert "stalled" not in await world.alerts()


def certificate(folder, days_left):
    now = datetime.now(UTC)
    issued = trustme.CA().issue_cert(
        "127.0.0.1", not_before=now - timedelta(days=400), not_after=now + timedelta(days=days_left)
    )
    issued.private_key_and_cert_chain_pem.write_to_path(path := folder / "tls.pem")
    return {"cert_file": path, "key_file": path}


def checked(duly, **env):
    done = duly.run("check", "--json", status=None, **env)
    return {
        each["name"]: (each["ok"], each["detail"]) for each in orjson.loads(done.stdout)["checks"]
    }


@pytest.mark.parametrize(
    ("days_left", "ok", "words"), [(-90, False, "expired on"), (20, True, "Renew it now")]
)
def test_check_minds_when_a_certificate_expires(duly, tmp_path, days_left, ok, words):
    tls = {
        f"DULY_TLS__{name.upper()}": str(path)
        for name, path in certificate(tmp_path, days_left).items()
    }
    found = checked(duly, **LIVE, **tls, DULY_DATABASE_URL="postgresql://127.0.0.1:1/none")["TLS"]
    assert (found[0], words in found[1]) == (ok, True)


async def test_a_certificate_near_its_end_and_an_issuer_that_is_down_are_alerts(
    empty_world, tmp_path
):
    world = empty_world
    await world.start(tls=certificate(tmp_path, 20), oauth={"issuer": "http://127.0.0.1:1"})

    async def both():
        async with world.services.store.database.connection() as conn:
            kinds = {alert.kind for alert in await world.services.engine.alerts(conn)}
        return kinds >= {"issuer_down", "certificate_expiring"}

    await eventually(both)


async def test_a_private_authority_is_named_as_the_cause(duly, tmp_path):
    with open_port("127.0.0.1:0", "a server", Tls(**certificate(tmp_path, 90))) as port:
        async with serving(FastAPI(), port):
            env = LIVE | {
                "DULY_OAUTH__ISSUER": port.url,
                "DULY_DATABASE_URL": "postgresql://127.0.0.1:1/none",
            }
            env |= {"DULY_CONSOLE__URL": port.url, "DULY_CONSOLE__TOKEN": "any"}
            issuer = (await trio.to_thread.run_sync(partial(checked, duly, **env)))["Issuer"][1]
            ops = await trio.to_thread.run_sync(partial(duly.run, "ops", "status", status=1, **env))
    for said in (issuer, " ".join(ops.stderr.split())):
        assert ("certificate is not trusted" in said, "SSL_CERT_FILE" in said) == (True, True), said


def test_the_banks_old_and_new_host_keys_are_both_trusted_and_a_missing_folder_is_named(tmp_path):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    with sftp_server(tmp_path) as running:
        given = running.settings

        def connect(*keys):
            return Server(
                given["host"],
                given["port"],
                "".join(keys),
                given["username"],
                given["password"],
                None,
            ).connect()

        for keys in ((other, given["host_key"]), (given["host_key"], other)):
            with connect(*keys) as store, pytest.raises(OSError, match="no folder outgoing"):
                store.list("outgoing")
        with pytest.raises(OSError, match="host key"), connect(other, other):
            pass


def test_live_mode_refuses_a_test_key_for_stripe_itself(duly):
    env = {name: value for name, value in LIVE.items() if name != "DULY_CARD__URL"}
    assert (
        "is a test key"
        in checked(duly, **env, DULY_DATABASE_URL="postgresql:///duly")["Settings"][1]
    )


def test_a_role_that_may_not_create_tables_is_told_what_it_needs(duly, database):
    database.drop()
    database.create()
    role = f"plain_{database.name}"
    database.query(f"create role {role}; grant all on database {database.name} to {role}")
    database.query(f"alter database {database.name} set role = {role}")
    done = duly.run("migrate", status=1, DULY_MODE="sandbox", DULY_DATABASE_URL=database.url)
    assert "GRANT CREATE ON SCHEMA public" in " ".join(done.stderr.split())
