"""Trying a call to a provider a few times in quick succession, before leaving it to recovery."""

from collections.abc import Awaitable, Callable

import structlog
import trio

from gateway.errors import OutcomeUnknown

log = structlog.get_logger()

_PAUSES_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4)
_LONGEST_SECONDS = 3

Call = Callable[[], Awaitable[None]]


async def retry_quickly(first: Call, again: Call) -> OutcomeUnknown | None:
    """Make the `first` call, and then `again` for as long as the outcome stays unknown.

    It returns None as soon as a call does not raise `OutcomeUnknown`. After a few seconds it gives
    up, and returns the last such error. Each different cause is logged once.
    """
    give_up_at, call, pauses = trio.current_time() + _LONGEST_SECONDS, first, iter(_PAUSES_SECONDS)
    logged: set[str] = set()
    while True:
        try:
            await call()
        except OutcomeUnknown as error:
            if (cause := str(error)) not in logged:
                logged.add(cause)
                log.warning("a call's outcome is unknown", cause=cause)
            if (pause := next(pauses, None)) is None or trio.current_time() > give_up_at:
                return error
            await trio.sleep(pause)
            call = again
        else:
            return None
