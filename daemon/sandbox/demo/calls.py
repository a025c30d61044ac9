"""The demo's calls to its own daemon, made as a backend and its staff would make them."""

from datetime import datetime
from hashlib import sha256
from typing import Any

import httpx
import orjson

from daemon.api.tokens import Scope, sandbox_token
from daemon.errors import CannotProceed
from daemon.serve import Daemon
from gateway.http_pool import shared_tls_context


async def call(
    daemon: Daemon,
    method: str,
    path: str,
    body: object = None,
    by: str = "demo",
    role: Scope = Scope.OPERATOR,
) -> Any:
    """Call the user API for a path under /v1, and otherwise the admin API."""
    token = sandbox_token(daemon.services.settings, by, [role, Scope.SERVICE])
    content = b"" if body is None else orjson.dumps(body)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    if method == "POST":
        # A refund's receipt number comes from its key, and every run must print the same one.
        headers["Idempotency-Key"] = sha256(content).hexdigest()
    url = (daemon.api_url if path.startswith("/v1") else daemon.admin_url) + path
    async with httpx.AsyncClient(
        timeout=None, verify=shared_tls_context(), trust_env=False
    ) as client:
        response = await client.request(method, url, content=content, headers=headers)
    if response.is_error:
        raise CannotProceed(orjson.loads(response.content)["detail"])
    return orjson.loads(response.content)


async def advance(daemon: Daemon, instant: datetime) -> None:
    await call(daemon, "POST", "/clock", {"advance_to": instant})
