"""What every command does first: read the settings, and start trio."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from daemon.errors import CannotProceed
from daemon.logs import configure_logs
from daemon.modes import check_mode
from daemon.settings import Settings, load_settings

T = TypeVar("T")


def command_settings(
    *, calls_provider: bool = False, serves: bool = False, sandbox_only: str | None = None
) -> Settings:
    settings = load_settings()
    if sandbox_only and not settings.is_sandbox:
        raise CannotProceed(f"`duly {sandbox_only}` is for sandboxes, and DULY_MODE is live.")
    check_mode(settings, calls_provider=calls_provider, serves=serves)
    lasting = serves or sandbox_only == "sandbox"
    configure_logs(settings.log_level if lasting else "warning")
    return settings


def run_command(command: Callable[[], Awaitable[T]]) -> T:
    """Run it so that SIGTERM, like Ctrl-C, rolls back and cleans up."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))

    async def main() -> T:
        return await command()

    return trio.run(main, restrict_keyboard_interrupt_to_checkpoints=True)
