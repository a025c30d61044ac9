"""`duly core`: the contract that an operator's core must keep, and the test of whether it does."""

import re
from contextlib import aclosing
from typing import Annotated

import trio
import typer

from daemon.cli import display
from daemon.cli.check import Checks, show
from daemon.cli.startup import run_command
from daemon.errors import CannotProceed
from daemon.logs import configure_logs
from daemon.settings.general import load_settings
from daemon.settings.modes import is_safe_url
from gateway.core import openapi
from gateway.core.conformance import ContractTest
from gateway.core.contract import ACCOUNT_PATTERN
from gateway.http_pool import HttpPool
from gateway.simulator.server import KEY as SIMULATOR_KEY

app = typer.Typer(help="Work with the contract for your core system.", no_args_is_help=True)

_CONNECTIONS = 16


class _NoRateLimit:
    processes = 1

    async def wait_turn(self, endpoint: str) -> None:
        await trio.lowlevel.checkpoint()

    async def back_off(self, endpoint: str, seconds: float) -> None:
        await trio.sleep(seconds)


@app.command("openapi")
def print_openapi() -> None:
    """Print the contract as an OpenAPI document."""
    display.json(openapi.document())


@app.command("test")
def run_contract_test(
    first: Annotated[str, typer.Argument(help="A test account with a dollar, and no overdraft.")],
    second: Annotated[str, typer.Argument(help="Another, which is best empty.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Test the core at DULY_CORE__URL. It moves a few cents and back. Exits 1 on any fault."""
    core, checks = load_settings().core, Checks()
    if core.url is None or not is_safe_url(str(core.url)):
        raise CannotProceed("Set DULY_CORE__URL, with https unless it is on this machine.")
    if first == second or not all(re.fullmatch(ACCOUNT_PATTERN, each) for each in (first, second)):
        raise CannotProceed("Give the numbers of two different accounts, as the core has them.")
    key = core.key.get_secret_value() if core.key else SIMULATOR_KEY

    async def run() -> None:
        http = HttpPool(
            str(core.url), _CONNECTIONS, core.timeout_seconds, _NoRateLimit(), lambda *_: None
        )
        async with aclosing(http):
            test = ContractTest(http, key, first, second)
            await checks.run_in_turn(test.checks())
            if checks.results[1:] and checks.results[1].ok:
                await checks.run("Clean-up", test.move_back)

    configure_logs("error")
    run_command(run)
    if not show(checks.results, as_json):
        raise typer.Exit(1)
