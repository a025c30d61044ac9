"""`duly listen`: the feed as it happens, printed, and forwarded to a developer's own endpoint."""

import secrets
from base64 import b64encode
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx
import trio
from pydantic import ValidationError

from daemon.api.feed.items import FeedItemOut, as_webhook
from daemon.api.feed.route import named_types, read_page
from daemon.cli import display
from daemon.cli.audited import command_actor
from daemon.cli.startup import command_settings, database_of, run_command
from daemon.errors import CannotProceed
from daemon.fields import explain
from daemon.settings.modes import is_local
from daemon.settings.notices import WebhookEndpoint
from daemon.store import Store, open_store
from gateway.errors import Undelivered
from gateway.http_pool import shared_tls_context
from gateway.messaging.webhooks import Endpoint
from storage.tables.notifications import feed
from storage.tables.operations import audit_log

_PAGE = 100
_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class Listener:
    """Which items to follow, from where, and what to do with each."""

    cursor: str
    user_id: str | None
    types: str | None
    forward_to: str | None
    secret: str | None
    as_json: bool

    def run(self) -> None:
        named_types(self.types)
        hook = self._hook() if self.forward_to else None
        if self.secret and not hook:
            raise CannotProceed("--secret signs what is forwarded, so give --forward-to too.")
        place = database_of(settings := command_settings())

        async def listen() -> None:
            async with (
                open_store(settings) as store,
                httpx.AsyncClient(verify=shared_tls_context(), trust_env=False) as http,
            ):
                async with store.database.connection() as conn:
                    whose = self.user_id or "every user"
                    await audit_log.record_action(conn, command_actor(), "listen", whose)
                endpoint = Endpoint(http, str(hook.url), hook.secrets) if hook else None
                await self._follow(store, endpoint, place)

        if hook and not self.secret:
            display.progress(f"Webhooks are signed with {hook.secrets[0]}")
        run_command(listen)

    def _hook(self) -> WebhookEndpoint:
        url = self.forward_to or ""
        url = url if "://" in url else f"http://{url}"
        secret = self.secret or f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
        try:
            hook = WebhookEndpoint.model_validate({"url": url, "secret": secret})
        except ValidationError as error:
            field, message = explain(error.errors())[0]
            raise CannotProceed(f"--{field.replace('url', 'forward-to')}: {message}") from None
        if not is_local(urlsplit(str(hook.url)).hostname or ""):
            raise CannotProceed(
                "--forward-to must be on this machine. For any other, set up a webhook endpoint."
            )
        return hook

    async def _follow(self, store: Store, endpoint: Endpoint | None, place: str) -> None:
        cursor, types = self.cursor, named_types(self.types)
        while True:
            async with store.database.connection(long=True) as conn:
                await feed.extend(conn)
            page = await read_page(store, cursor, self.user_id, types, _PAGE)
            if place:
                display.progress(f"Listening to {place}. Ctrl-C stops this.")
                place = ""
            for item in page.data:
                await self._take(item, endpoint)
            cursor = page.next_cursor
            await trio.sleep(0 if page.has_more else _POLL_SECONDS)

    async def _take(self, item: FeedItemOut, endpoint: Endpoint | None) -> None:
        body, fate = as_webhook(item), ""
        try:
            if endpoint:
                await endpoint.send(str(item.id), body)
                fate = "  forwarded"
        except Undelivered as failure:
            fate = f"  not forwarded: {failure}"
            if self.as_json:
                display.progress(f"{item.id}{fate}")
        line = (
            f"{item.created_at:%Y-%m-%d %H:%M:%SZ}  {item.type:24}  {item.user_id}  {item.data.id}"
        )
        print(body.decode() if self.as_json else line + fate, flush=True)
