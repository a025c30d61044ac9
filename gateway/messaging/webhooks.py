"""Sending Standard Webhooks."""

import math
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import trio
from standardwebhooks import Webhook

from gateway.errors import Undelivered, certificate_trouble

_TIMEOUT_SECONDS = 15
_GONE = 410
_SHORT_BODY_BYTES = 4096
_BODY_SECONDS = 1


class Endpoint:
    """A URL that is sent signed webhooks."""

    def __init__(self, http: httpx.AsyncClient, url: str, secrets: list[str]) -> None:
        """Every secret signs each webhook, so that a receiver can move from one to the next."""
        self._http = http
        self._url = url
        self._signers = [Webhook(secret) for secret in secrets]

    async def send(self, message_id: str, body: bytes) -> None:
        now = datetime.now(UTC)  # real time, which is what the receiver checks it against
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(s.sign(message_id, now, body) for s in self._signers),
        }
        try:
            with trio.fail_after(_TIMEOUT_SECONDS) as answering:
                async with self._http.stream(
                    "POST", self._url, content=body, headers=headers
                ) as reply:
                    status, answering.deadline = reply.status_code, math.inf
                    await _finish_reading(reply)
        except (httpx.HTTPError, trio.TooSlowError) as error:
            if trouble := certificate_trouble(error):
                raise Undelivered(f"the endpoint was sent nothing, since {trouble}") from None
            raise Undelivered(f"no answer ({type(error).__name__})") from None
        if not reply.is_success:
            raise Undelivered(f"the endpoint answered {status}", gone=status == _GONE)


async def _finish_reading(reply: httpx.Response) -> None:
    """Read a short body and drop it, since only then can the connection carry another webhook."""
    length = (
        0 if reply.status_code == httpx.codes.NO_CONTENT else reply.headers.get("content-length")
    )
    if length is not None and int(length) <= _SHORT_BODY_BYTES:
        with trio.move_on_after(_BODY_SECONDS), suppress(httpx.HTTPError):
            async for _ in reply.aiter_raw():
                pass
