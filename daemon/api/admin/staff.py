"""Who may use the admin API, and the audit log that all its actions pass through."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from actors.rules.refusals import Forbidden
from daemon.api import problems
from daemon.api.middleware import GuardedRoute, Handler, TheCaller, TheServices, guarded_router
from daemon.api.services import Services
from daemon.api.tokens import Scope, lacks_role
from daemon.fields import Line, Strict
from storage.errors import Unavailable
from storage.tables.operations import audit_log

_LONGEST_SUBJECT = 300
# Reading these counts as an action. A look is one that shows a person.
LOOKS = (
    "findUsers",
    "showUser",
    "listUserSchedules",
    "listUserNotifications",
    "showPayment",
    "showApproval",
    "listEntriesOfBatch",
)
AUDITED_READS = (
    *("getBooks", "getDailyFile", "getSettlementReport", "listSettlements"),
    *("exportAuditLog", "getFileContent", "getStaffReceipt", *LOOKS),
)


def _needs(*scopes: Scope) -> Callable[[TheCaller, TheServices], Awaitable[str]]:
    """Return a dependency that requires one of these roles, and gives the caller's staff name."""

    async def actor(caller: TheCaller, services: TheServices) -> str:
        if caller.staff_name and not caller.scopes.isdisjoint(scopes):
            return caller.staff_name
        raise Forbidden(None, lacks_role(services.settings, *scopes))

    return actor


Operator = Annotated[str, Depends(_needs(Scope.OPERATOR))]
Staff = Annotated[str, Depends(_needs(Scope.OPERATOR, Scope.SUPPORT))]


class ReasonIn(Strict):
    """The reason for an action, which goes in the audit log."""

    reason: Line


class NoteIn(Strict):
    """The reason for an action, if one is given. It goes in the audit log."""

    reason: Line | None = None


def staff_router(prefix: str = "", tag: str | None = None) -> APIRouter:
    """Return a router whose actions are written to the audit log."""
    return guarded_router(prefix, tag, _AuditedRoute)


def add_to_audit_log(request: Request, **detail: str) -> None:
    """Have the action's line say what it did, where the request's body does not show that."""
    request.state.audited = detail


class _AuditedRoute(GuardedRoute):
    paces_payments = False  # since some of staff's requests wait for payments

    async def dispatch(self, request: Request, handle: Handler) -> Response:
        """Log the action, run it, and log its outcome.

        The body is kept only once it has been found valid, since it could be anything.
        """
        services: Services = request.app.state.services
        only_reads = request.method == "GET" and self.operation_id not in AUDITED_READS
        if only_reads or not (actor := request.state.caller.staff_name):
            return await handle(request)
        subject = await _subject(request)
        async with services.store.database.connection() as conn:
            number = await audit_log.begin_action(
                conn, actor, self.operation_id or self.name, subject
            )
        try:
            response = await handle(request)
        except Exception as error:
            response = problems.as_problem(error)
        with suppress(Unavailable):
            async with services.store.database.connection() as conn:
                if response.status_code < 400:
                    detail = await request.json()
                    if added := getattr(request.state, "audited", None):
                        detail = (detail or {}) | added
                    await audit_log.conclude_action(conn, number, "done", detail)
                else:
                    refused = response.status_code < 500
                    await audit_log.conclude_action(
                        conn, number, "refused" if refused else "failed"
                    )
        return response


async def _subject(request: Request) -> str:
    """Return the audit log's subject: the path, with any user or rail that the body names."""
    body = await request.json()
    named = [body.get(name) for name in ("user_id", "rail")] if isinstance(body, dict) else []
    words = [request.scope["raw_path"].decode("ascii", "replace")]
    words += [word for word in named if isinstance(word, str) and word.isprintable()]
    return " ".join(words)[:_LONGEST_SUBJECT]
