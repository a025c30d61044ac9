"""Generated requests, valid and not, to every operation of both APIs."""

import os
import sys
from pathlib import Path

import pytest
import trio

from tests.rig.nacha import payroll

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
DONE = {
    "api": "select count(*) from changes where user_id = 'u1'",
    "admin": "select count(*) from audit_log where outcome = 'done'",
}


@pytest.mark.parametrize("port", ["api", "admin"])
async def test_no_generated_request_gets_a_500(empty_world, tmp_path, port):
    world = empty_world
    await world.start(mail={"mailbox": False})
    await world.user().monthly("2027-01-05")
    await world.service().post("/v1/batches", payroll([("22", "1001", 1000, "WORKER")]))
    await world.advance("2027-01-05")
    before = await world.sql(DONE[port])
    url = getattr(world.running[0].daemon, f"{port}_url")
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.user_id" = "u1"\n')
    done = await trio.run_process(
        [
            *(SCHEMATHESIS, "run", f"{url}/openapi.json", "--checks", "not_a_server_error"),
            *("--header", f"Authorization: Bearer {world.token('u1', 'service', 'operator')}"),
            *("--seed", "1", "--generation-database", "none", "--suppress-health-check", "all"),
            *("--max-examples", os.environ.get("EXAMPLES", "8")),
            *("--phases", os.environ.get("PHASES", "fuzzing")),
            *("--exclude-operation-id", "moveClock"),  # it would run for a century
        ],
        cwd=tmp_path,
        capture_stdout=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout.decode()
    assert await world.sql(DONE[port]) != before  # so it did get past the door
