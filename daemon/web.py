"""Serving an ASGI application on Hypercorn."""

import logging
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast

import structlog
import trio
from cryptography import x509
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from daemon.errors import CannotProceed
from daemon.settings.general import Tls, split_bind

log = structlog.get_logger()

_BACKLOG = 1024
_MOST_CONNECTIONS = 2048
_TO_FINISH_SECONDS = 3
RENEW_WITHIN = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class Port:
    """A listening socket, and the TLS settings to serve it with."""

    listener: socket.socket
    tls: Tls

    @property
    def url(self) -> str:
        host, port = self.listener.getsockname()[:2]
        scheme = "https" if self.tls.cert_file else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"

    def config(self) -> Config:
        config = Config()
        config.errorlog = logging.getLogger("hypercorn")
        config.include_server_header = False
        config.keep_alive_timeout = 75
        config.keep_alive_max_requests = 1_000_000
        config.alpn_protocols = ["http/1.1"]
        if self.tls.cert_file:
            config.certfile, config.keyfile = str(self.tls.cert_file), str(self.tls.key_file)
        return config


@contextmanager
def open_port(bind: str, setting: str, tls: Tls | None = None) -> Iterator[Port]:
    """Listen on an address. This comes first at start-up, so a port in use disturbs nothing."""
    host, number = split_bind(bind)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, number), family=family, backlog=_BACKLOG)
    except OSError as error:
        message = f"Cannot listen on {bind}: {error.strerror}. Give another in {setting}."
        raise CannotProceed(message) from None
    with listener:
        tls_context(tls := tls or Tls())
        yield Port(listener, tls)


def tls_context(tls: Tls) -> ssl.SSLContext | None:
    if tls.cert_file is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        raise CannotProceed(
            f"Cannot load the TLS certificate {tls.cert_file} and its key {tls.key_file}: {error}"
        ) from None
    return context


def certificate_expiry(tls: Tls) -> datetime | None:
    """Return when the first of the certificates in the ports' chain expires."""
    if tls.cert_file is None:
        return None
    chain = x509.load_pem_x509_certificates(tls.cert_file.read_bytes())
    return min(certificate.not_valid_after_utc for certificate in chain)


def allow_many_connections() -> None:
    """Take all the open files that the system allows."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS calls it unlimited, and then refuses that
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@asynccontextmanager
async def serving(app: Any, port: Port) -> AsyncIterator[trio.Event]:
    """Serve an application until exit, or until the yielded event is set.

    Requests in progress then get a moment to finish.
    """
    stop = trio.Event()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_Server(app, port).run, stop)
        yield stop
        stop.set()


class _Server:
    """Accepts one port's connections, and has Hypercorn speak HTTP on each.

    Hypercorn's own server takes any number of them, and lets the error of one end them all. Here,
    at the limit, a new connection takes the place of the one whose caller has been silent longest.
    """

    def __init__(self, app: Any, port: Port) -> None:
        self._app, self._port, self._config = app, port, port.config()
        self._tls, self._context = self._config.create_ssl_context(), WorkerContext(None)
        self._open: dict[trio.SocketStream, trio.CancelScope] = {}
        self._silent: dict[trio.SocketStream, None] = {}  # the longest silent comes first

    async def run(self, stop: trio.Event) -> None:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._port.listener))
        async with trio.open_nursery() as connections:
            accept = partial(trio.serve_listeners, handler_nursery=connections)
            async with trio.open_nursery() as accepting:
                accepting.start_soon(accept, self._serve, [listener])
                await stop.wait()
                accepting.cancel_scope.cancel()
            await self._context.terminated.set()
            connections.cancel_scope.deadline = trio.current_time() + _TO_FINISH_SECONDS

    async def _serve(self, stream: trio.SocketStream) -> None:
        if len(self._open) >= _most_connections():
            if not self._silent:
                return
            self._close(next(iter(self._silent)))
        tls = self._tls and trio.SSLStream(
            stream, self._tls, server_side=True, https_compatible=True
        )
        app = ASGIWrapper(partial(self._answer, stream))
        try:
            with trio.CancelScope() as scope:
                self._open[stream], self._silent[stream] = scope, None
                await TCPServer(
                    app, self._config, self._context, ConnectionState({}), cast(Any, tls or stream)
                )
        except Exception:
            if stream in self._open:
                log.exception("a connection failed", url=self._port.url)
        finally:
            self._close(stream)

    async def _answer(self, stream: trio.SocketStream, scope: Any, receive: Any, send: Any) -> None:
        async def send_to_caller(message: Any) -> None:
            with self._as_silent(stream, True):  # since a caller who does not read keeps it here
                await send(message)

        async def receive_from_caller() -> Any:
            with self._as_silent(stream, True):
                return await receive()

        with self._as_silent(stream, False):
            await self._app(scope, receive_from_caller, send_to_caller)

    @contextmanager
    def _as_silent(self, stream: trio.SocketStream, is_silent: bool) -> Iterator[None]:
        """Count a connection as silent, or as not, until the block ends, and then as the other."""
        try:
            self._mark(stream, is_silent)
            yield
        finally:
            self._mark(stream, not is_silent)

    def _mark(self, stream: trio.SocketStream, is_silent: bool) -> None:
        self._silent.pop(stream, None)
        if is_silent and stream in self._open:
            self._silent[stream] = None

    def _close(self, stream: trio.SocketStream) -> None:
        self._silent.pop(stream, None)
        if scope := self._open.pop(stream, None):
            scope.cancel()
        stream.socket.close()  # Hypercorn shields its writes, and only this ends one


def _most_connections() -> int:
    """Two ports then leave half of the process's files for the database and the providers."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST_CONNECTIONS if files < 0 else min(files // 4, _MOST_CONNECTIONS)
