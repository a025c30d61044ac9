"""Serving an ASGI application on Hypercorn."""

import logging
import os
import resource
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import structlog
import trio
from cryptography import x509
from hypercorn.config import Config
from hypercorn.trio import serve

from daemon.errors import CannotProceed
from daemon.settings.general import Tls, split_bind

log = structlog.get_logger()

_BACKLOG = 1024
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
        config.backlog = _BACKLOG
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
    """Take all the open files that the system allows, so that idle callers cannot use them up."""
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
        nursery.start_soon(_keep_serving, app, port, stop)
        yield stop
        stop.set()


async def _keep_serving(app: Any, port: Port, stop: trio.Event) -> None:
    # Hypercorn lets one connection's error end the server. That must not end the payments too.
    while not stop.is_set():
        config = port.config()
        config.bind = [f"fd://{os.dup(port.listener.fileno())}"]
        try:
            await serve(app, config, shutdown_trigger=stop.wait, mode="asgi")
        except Exception:
            log.exception("the web server failed, and is starting again", url=port.url)
            await trio.sleep(0.1)
    port.listener.close()
