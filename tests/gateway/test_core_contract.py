"""`duly core test`, against the simulator and against cores that each break the contract once."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import orjson
import pytest
import trio

from daemon.web import open_port, serving
from gateway.core import openapi
from gateway.core.contract import CoreRequest, ListRequest
from gateway.simulator.core.api import CoreApi
from gateway.simulator.faults import Faults
from gateway.simulator.ledger import Ledger
from gateway.simulator.server import Simulator
from tests.rig.extras import ROOT

VOID_MOVES_MONEY = """
create trigger leaks after insert on records when new.to_account is null
begin update accounts set balance_cents = balance_cents + 1 where number = '1002'; end"""


async def run_against_the_simulator(duly, folder, accounts=("10001", "20002")):
    """Returns the exit status, the checks that failed, and the two accounts afterwards."""
    with (
        closing(Ledger(folder / "core.sqlite")) as ledger,
        open_port("127.0.0.1:0", "a core") as port,
    ):
        async with serving(Simulator(ledger, partial(datetime.now, UTC), Faults()).app, port):
            duly.env["DULY_CORE__URL"] = f"{port.url}/core"
            run = partial(duly.run, "core", "test", *accounts, "--json", status=None)
            done = await trio.to_thread.run_sync(run)
        failed = [check["name"] for check in orjson.loads(done.stdout)["checks"] if not check["ok"]]
        return done.returncode, failed, [ledger.core.account(number) for number in accounts]


async def test_the_simulated_core_keeps_the_contract_and_ends_as_it_began(duly, tmp_path):
    status, failed, accounts = await run_against_the_simulator(duly, tmp_path)
    assert (status, failed) == (0, [])
    assert [account.balance_cents for account in accounts] == [100_000_00] * 2


def forgets(status):
    def break_it(core, asked):
        if isinstance(asked, CoreRequest):
            core._core._db.execute(
                "delete from core_records where key = ? and instr(body, ?)",
                (asked.key, status.encode()),
            )
        return asked

    return break_it


def ignores(name):
    return lambda _, asked: (
        asked.model_copy(update={name: None}) if isinstance(asked, ListRequest) else asked
    )


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        pytest.param(forgets("posted"), "Repeat", id="posts a key twice"),
        pytest.param(forgets("void"), "Void", id="forgets a void"),
        pytest.param(forgets("declined"), "Decline", id="forgets a decline"),
        pytest.param(ignores("account"), "Accounts", id="knows every account"),
        pytest.param(ignores("cursor"), "List", id="repeats a page"),
        pytest.param(ignores("since"), "List", id="ignores since"),
        pytest.param(None, "Signature", id="takes any signature"),
    ],
)
async def test_a_core_that_breaks_the_contract_fails(duly, tmp_path, monkeypatch, fault, check):
    run = CoreApi._run
    if fault:
        monkeypatch.setattr(
            CoreApi, "_run", lambda core, asked, now: run(core, fault(core, asked), now)
        )
    else:
        monkeypatch.setattr("standardwebhooks.Webhook.verify", lambda *_: None)
    status, failed, _ = await run_against_the_simulator(duly, tmp_path)
    # A void can win the race, and a core that forgets it then fails there.
    assert (status, failed[0] in (check, "Race" if check == "Void" else check)) == (1, True)


def test_the_published_document_is_the_contract():
    assert orjson.loads((ROOT / "docs" / "core-openapi.json").read_bytes()) == openapi.document()


@pytest.mark.parametrize("is_faulty", [False, True])
def test_a_core_written_from_the_contracts_page_passes(duly, tmp_path, is_faulty):
    with open_port("127.0.0.1:0", "a core") as port:
        url = port.url
    key, path = "k" * 32, tmp_path / "core.sqlite"
    command = [sys.executable, ROOT / "tests/rig/small_core.py", url.rpartition(":")[2], key, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as core:
        try:
            assert core.stdout.readline().strip() == b"ready"
            with closing(sqlite3.connect(path)) as db:
                db.executescript(VOID_MOVES_MONEY if is_faulty else "")
                duly.env |= {"DULY_CORE__URL": url, "DULY_CORE__KEY": key}
                done = duly.run("core", "test", "1001", "1002", status=int(is_faulty))
                balances = db.execute("select balance_cents from accounts order by number")
                assert (balances.fetchall() == [(10000,), (0,)]) is not is_faulty
        finally:
            core.terminate()
    assert ("more than was posted" in " ".join(done.stdout.split())) is is_faulty
