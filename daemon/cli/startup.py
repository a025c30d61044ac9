"""What every command does first: read the settings, and start trio."""

import gc
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from daemon.errors import CannotProceed
from daemon.logs import configure_logs
from daemon.settings.general import Settings, load_settings
from daemon.settings.modes import check_mode

T = TypeVar("T")

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def command_settings(
    *, calls_provider: bool = False, serves: bool = False, sandbox_only: str | None = None
) -> Settings:
    """Load the settings, check them for what this command does, and set up logging."""
    settings = load_settings()
    if sandbox_only and not settings.is_sandbox:
        raise CannotProceed(f"`duly {sandbox_only}` is for sandboxes, and DULY_MODE is live.")
    check_mode(settings, calls_provider=calls_provider, serves=serves)
    lasting = serves or sandbox_only == "sandbox"
    configure_logs(settings.log_level if lasting else "warning")
    return settings


def database_of(settings: Settings) -> str:
    """Name the database that a command will act on, and refuse if there is none yet.

    Otherwise the command could seem to succeed on a sandbox that it had just made.
    """
    if settings.database_url:
        return f"the {settings.mode} database"
    if not (settings.data_dir / "postgres").is_dir():
        raise CannotProceed(
            f"No database is set, and there is no sandbox in {settings.data_dir}. "
            "Run this with the daemons' own settings."
        )
    return f"the sandbox in {settings.data_dir}"


def tune_garbage_collector() -> None:
    """Make the garbage collector run seldom, and skip all that has been loaded so far.

    What has been loaded lives for good, and a payment's objects die by themselves. At Python's
    defaults, the collector walks both again and again.
    """
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def run_command(command: Callable[[], Awaitable[T]]) -> T:
    """Run a command under trio, so that SIGTERM, like Ctrl-C, rolls back and cleans up."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job ignores it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))

    async def main() -> T:
        return await command()

    return trio.run(main, restrict_keyboard_interrupt_to_checkpoints=True)
