"""HTTP to one provider: a bounded number of calls in flight, at a bounded rate.

Each connection has a bare transport of its own. A shared `httpx.AsyncClient` walks its whole
pool for every request, and under hundreds of calls that takes more CPU than the calls do.
"""

import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Protocol
from urllib.request import getproxies, proxy_bypass

import httpx
import trio

from gateway.errors import OutcomeUnknown

_TRIES_WHILE_THROTTLED = 6
_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 60.0

# Called with the endpoint, the status (None for no reply) and the seconds taken.
CallObserver = Callable[[str, int | None, float], None]


class RateLimiter(Protocol):
    """A limit on the rate of calls to each endpoint, shared by all processes."""

    processes: int  # how many were running when it last asked

    async def wait_turn(self, endpoint: str) -> None: ...

    async def back_off(self, endpoint: str, seconds: float) -> None:
        """Keep every process from calling this endpoint for the next `seconds`."""


class HttpPool:
    """A fixed number of HTTP connections to one provider, used within its rate limits."""

    def __init__(
        self,
        url: str,
        count: int,
        timeout_seconds: float,
        rate_limiter: RateLimiter,
        observe: CallObserver,
        sandbox_now: Callable[[], datetime] | None = None,
        account_count: int | None = None,
    ) -> None:
        """With `sandbox_now`, each request carries the sandbox's time for the simulator.

        `account_count` limits the calls in flight from all processes, each having an equal share.
        """
        self._account_count = account_count
        self._sandbox_now = sandbox_now
        self._url = url.rstrip("/")
        self._timeout_seconds = timeout_seconds
        self._rate_limiter = rate_limiter
        self._observe = observe
        tls = shared_tls_context()
        limits = httpx.Limits(max_connections=1, keepalive_expiry=30)
        proxy = _proxy_for(httpx.URL(url))
        self._all = [
            httpx.AsyncHTTPTransport(verify=tls, limits=limits, proxy=proxy) for _ in range(count)
        ]
        self._idle = list(self._all)
        self._free = trio.CapacityLimiter(count)

    async def send(
        self, endpoint: str, method: str, path: str, headers: Mapping[str, str], body: bytes = b""
    ) -> httpx.Response:
        """Send a request and return the reply.

        A 429 means that nothing was done, so the request is sent again.
        """
        request = httpx.Request(method, self._url + path, headers=headers, content=body)
        for tries in range(_TRIES_WHILE_THROTTLED):
            await self._rate_limiter.wait_turn(endpoint)
            if self._sandbox_now:
                request.headers["Sandbox-Time"] = self._sandbox_now().isoformat()
            response = await self._exchange(endpoint, request)
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                return response
            seconds = _FIRST_BACKOFF_SECONDS * 2**tries
            with suppress(KeyError, ValueError):
                seconds = max(0, int(response.headers["retry-after"]))
            await self._rate_limiter.back_off(endpoint, min(seconds, _LONGEST_BACKOFF_SECONDS))
        raise OutcomeUnknown(f"{endpoint} kept answering 429")

    async def aclose(self) -> None:
        for transport in self._all:
            await transport.aclose()

    async def _exchange(self, endpoint: str, request: httpx.Request) -> httpx.Response:
        if self._account_count:
            share = max(self._account_count // self._rate_limiter.processes, 1)
            self._free.total_tokens = min(share, len(self._all))
        await self._free.acquire()
        transport = self._idle.pop()  # the most recently used, whose connection is still open
        began, status = trio.current_time(), None
        try:
            with trio.move_on_at(began + self._timeout_seconds):
                response = await transport.handle_async_request(request)
                try:
                    await response.aread()
                finally:
                    await response.aclose()
                status = response.status_code
                return response
            raise TimeoutError
        except (httpx.HTTPError, OSError) as error:
            raise OutcomeUnknown(f"{endpoint} got no reply: {type(error).__name__}") from None
        finally:
            self._idle.append(transport)
            self._free.release()
            self._observe(endpoint, status, trio.current_time() - began)


def _proxy_for(url: httpx.URL) -> str | None:
    """Return the proxy that HTTPS_PROXY and NO_PROXY give for a provider's address."""
    proxy = getproxies().get("https")
    if proxy is None or url.scheme != "https" or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def shared_tls_context() -> ssl.SSLContext:
    """Return the one TLS context, shared because the trusted certificates are slow to read."""
    return httpx.create_ssl_context()
