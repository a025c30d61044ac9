"""Opening the channels by which notices are delivered: mail, and each webhook endpoint."""

import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import httpx
import structlog

from actors.notifications.channels import Channel, Email, Webhook
from daemon.api.feed.items import webhook_bodies
from daemon.errors import CannotProceed
from daemon.settings.general import Settings
from daemon.store import Store
from gateway.http_pool import shared_tls_context
from gateway.messaging.mail import Mailbox, Mailer, Smtp
from gateway.messaging.webhooks import Endpoint
from storage.postgres.database import Database

log = structlog.get_logger()


@asynccontextmanager
async def open_channels(
    settings: Settings, store: Store, database: Database
) -> AsyncIterator[dict[str, Channel]]:
    channels: dict[str, Channel] = {}
    if mailer := mailer_of(settings):
        issuer, sender = settings.notices.issuer, settings.mail.from_address
        channels["email"] = Email(database, store.vault, issuer, sender, mailer)
    async with AsyncExitStack() as stack:
        for name, hook in settings.webhooks.items():
            http = httpx.AsyncClient(timeout=None, verify=shared_tls_context(), trust_env=False)
            await stack.enter_async_context(http)
            endpoint = Endpoint(http, str(hook.url), hook.secrets)
            write_items = partial(webhook_bodies, store, database)
            channels[f"webhook:{name}"] = Webhook(endpoint, hook.types, write_items)
        if not (channels or settings.is_sandbox):
            log.warning("no mail server or webhook is set, so notices are only in the API")
        yield channels


def mailer_of(settings: Settings) -> Mailer | None:
    """Return the SMTP server if one is set, or else a sandbox's mailbox, or else None."""
    mail = settings.mail
    if mail.host is None:
        return Mailbox(settings.data_dir / "mail") if settings.is_sandbox and mail.mailbox else None
    try:
        context = ssl.create_default_context(cafile=mail.ca_file)
    except OSError as error:
        raise CannotProceed(f"DULY_MAIL__CA_FILE cannot be loaded: {error}") from None
    password = mail.password.get_secret_value() if mail.password else ""
    login = (mail.username, password) if mail.username else None
    return Smtp(mail.host, mail.port_in_use, mail.security, context, login)
