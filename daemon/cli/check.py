"""`duly check` tests all that a daemon will need, and says what to fix. It sends nothing."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from actors.pipeline.processor import Check
from daemon.api.tokens import IssuerKeys, discover
from daemon.channels import mailer_of
from daemon.cli import display
from daemon.errors import CannotProceed, expected_error_message, why_unreachable
from daemon.settings.general import Settings, load_settings
from daemon.settings.modes import check_mode
from daemon.store import Store, open_store
from daemon.web import RENEW_WITHIN, certificate_expiry, tls_context
from daemon.wiring import open_processors
from gateway.errors import Undelivered
from gateway.messaging.mail import Smtp
from gateway.ofac import read_folder
from storage.tables.installation import installation
from storage.tables.users import sanctions


@dataclass(frozen=True, slots=True)
class CheckResult:
    """The result of one check: what was found or, if it failed, what to fix."""

    name: str
    ok: bool
    detail: str


@dataclass(slots=True)
class Checks:
    """The results of some checks, each of which passes by returning what it found."""

    results: list[CheckResult] = field(default_factory=list)

    def passed(self, name: str, detail: str) -> None:
        self.results.append(CheckResult(name, True, detail))

    @asynccontextmanager
    async def trying(self, name: str) -> AsyncIterator[None]:
        try:
            yield
        except Exception as error:
            self.results.append(
                CheckResult(name, False, expected_error_message(error) or repr(error))
            )

    async def run(self, name: str, check: Callable[[], Awaitable[str]]) -> None:
        async with self.trying(name):
            self.passed(name, await check())

    async def run_in_turn(self, checks: Iterable[Check]) -> None:
        """Run checks until one fails, since each rests on those before it."""
        for name, check in checks:
            await self.run(name, check)
            if not self.results[-1].ok:
                return


def show(results: list[CheckResult], as_json: bool) -> bool:
    """Print the result of each check, and return whether all passed."""
    ok = all(result.ok for result in results)
    if as_json:
        display.json({"ok": ok, "checks": results})
    else:
        for result in results:
            display.say(f"{'ok' if result.ok else 'FIX':6}{result.name:12}{result.detail}")
    return ok


async def check_all() -> list[CheckResult]:
    """Run every check that the earlier ones leave possible."""
    checks, settings = Checks(), None
    async with checks.trying("Settings"):
        check_mode(loaded := load_settings(), serves=True)
        checks.passed("Settings", f"They are complete, for {(settings := loaded).mode} mode.")
    if settings is None:
        return checks.results
    await checks.run("TLS", partial(_tls, settings))
    await checks.run("Issuer", partial(_issuer, settings))
    await checks.run("Mail", partial(_mail, settings))
    async with AsyncExitStack() as stack, checks.trying("Database"):
        store = await stack.enter_async_context(open_store(settings))
        checks.passed("Database", "It answers, its schema is current, and the keys open it.")
        await checks.run("Durability", partial(_durability, settings, store))
        await checks.run("Sanctions", partial(_sanctions, settings, store))
        async with checks.trying("Providers"):
            await _providers(checks, settings, store)
    if (last := checks.results[-1]).name == "Database":
        checks.results[-1] = replace(last, detail=f"{last.detail} Then check the providers again.")
    return checks.results


async def _tls(settings: Settings) -> str:
    if tls_context(settings.tls) and (expires_at := certificate_expiry(settings.tls)):
        if (left := expires_at - datetime.now(UTC)) < timedelta():
            raise CannotProceed(f"The certificate expired on {expires_at:%Y-%m-%d}. Renew it.")
        warning = " Renew it now." if left < RENEW_WITHIN else ""
        return f"The certificate and its key load. It expires on {expires_at:%Y-%m-%d}.{warning}"
    return "A proxy provides it." if settings.tls.behind_proxy else "The ports do not use TLS."


async def _issuer(settings: Settings) -> str:
    if (oauth := settings.oauth).issuer is None:
        return "No issuer is set, so only `duly token` gives tokens."
    try:
        keys = await IssuerKeys(oauth).fetch()
        stated = oauth.issuer if oauth.jwks_url else (await discover(oauth)).get("issuer")
    except Exception as error:
        raise CannotProceed(
            f"Its keys cannot be fetched: {why_unreachable(error)}. Check DULY_OAUTH__ISSUER, or "
            "set DULY_OAUTH__JWKS_URL."
        ) from None
    if stated != oauth.issuer:
        raise CannotProceed(f"It calls itself {stated}. Set DULY_OAUTH__ISSUER to exactly that.")
    console = "" if settings.console.client_id else " The console has no client id to sign in with."
    has_service = oauth.service_clients or settings.trusts_scopes
    service = "" if has_service else " No client is the service: set DULY_OAUTH__SERVICE_CLIENTS."
    return f"It publishes its signing keys: {len(keys)}.{console}{service}"


async def _mail(settings: Settings) -> str:
    if not isinstance(mailer := mailer_of(settings), Smtp):
        return "No mail server is set, so no mail is sent."
    try:
        async with mailer.connected():
            return f"{mailer.host} accepts Duly's connection."
    except Undelivered as error:
        raise CannotProceed(
            f"{mailer.host}:{mailer.port} cannot be used: {error}. Check the DULY_MAIL__ settings."
        ) from None


async def _durability(settings: Settings, store: Store) -> str:
    async with store.database.connection() as conn:
        off = await installation.safeguards_off(conn)
    if off and not settings.is_sandbox:
        raise CannotProceed(f"PostgreSQL could lose a commit. Turn on {' and '.join(off)}.")
    return f"This sandbox has {' and '.join(off)} off." if off else "PostgreSQL keeps its commits."


async def _sanctions(settings: Settings, store: Store) -> str:
    if folder := settings.sanctions.folder:
        return f"The list in {folder} has {read_folder(folder).entries:,} entries."
    async with store.database.connection() as conn:
        if loaded := await sanctions.latest(conn):
            return f"Version {loaded.version} is in force."
    if settings.is_sandbox or settings.sanctions.screened_by_bank:
        return "There is no list, and none is needed."
    raise CannotProceed("There is no list. Run `duly sanctions`, or set DULY_SANCTIONS__FOLDER.")


async def _providers(checks: Checks, settings: Settings, store: Store) -> None:
    async with open_processors(settings, store, store.database) as deps:
        for processor in deps.processors:
            await checks.run_in_turn(processor.checks())
