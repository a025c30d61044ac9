"""The audit log's lines for what is done from the command line."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from getpass import getuser

from actors.rules.refusals import Refusal
from daemon.errors import CannotProceed, sole_cause
from daemon.store import Store
from gateway.ofac import BadList
from storage.errors import Unavailable
from storage.tables.operations import audit_log
from storage.tables.operations.audit_log import ActionOutcome


def command_actor() -> str:
    """Name who is running this command, for the audit log and for histories."""
    try:
        return f"command:{getuser()}"
    except (KeyError, OSError):  # a container may run as a user that has no name
        return f"command:{os.getuid()}"


@asynccontextmanager
async def audited(store: Store, action: str, subject: str) -> AsyncIterator[None]:
    """Log an action before it begins, and its outcome once it has ended."""
    subject = subject.encode(errors="replace").decode()  # a file's name may be any bytes
    async with store.database.connection() as conn:
        number = await audit_log.begin_action(conn, command_actor(), action, subject)
    try:
        yield
    except Exception as error:
        is_refusal = isinstance(sole_cause(error), Refusal | CannotProceed | BadList)
        await _conclude(store, number, "refused" if is_refusal else "failed")
        raise
    await _conclude(store, number, "done")


async def _conclude(store: Store, number: int, outcome: ActionOutcome) -> None:
    with suppress(Unavailable):  # the command's own result still stands
        async with store.database.connection() as conn:
            await audit_log.conclude_action(conn, number, outcome)
