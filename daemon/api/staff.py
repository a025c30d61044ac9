"""Who may use the admin API, and what its routes share."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends

from actors.rules.refusals import Forbidden
from daemon.api.gate import TheCaller
from daemon.api.tokens import Scope
from daemon.fields import Line, Strict


def _needs(*scopes: Scope) -> Callable[[TheCaller], Awaitable[str]]:
    async def actor(caller: TheCaller) -> str:
        for scope in scopes:
            if scope in caller.scopes:
                return f"{scope}:{caller.subject}"
        raise Forbidden(None, f"This needs a token with the scope {' or '.join(scopes)}.")

    return actor


Operator = Annotated[str, Depends(_needs(Scope.OPERATOR))]
Staff = Annotated[str, Depends(_needs(Scope.OPERATOR, Scope.SUPPORT))]


class ReasonIn(Strict):
    reason: Line
