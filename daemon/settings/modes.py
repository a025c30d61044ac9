"""What each mode refuses to start with. A moved clock must never move real money."""

import os
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from daemon.errors import CannotProceed
from daemon.settings.general import Settings, split_bind
from daemon.settings.notices import RELAY_PORTS

_LIVE_DOMAINS = ("stripe.com", "increase.com")
_NEEDED_FOR_A_CORE = ("url", "key", "suspense_account", "settlement_account")
_SHORTEST_CORE_KEY = 32


def check_mode(settings: Settings, *, calls_provider: bool = False, serves: bool = False) -> None:
    """Refuse settings that are unsafe or incomplete for their mode.

    Each command is asked only for what it uses: `migrate` needs no provider's key.
    """
    if settings.database_url and "mode" not in settings.model_fields_set:
        raise CannotProceed("With DULY_DATABASE_URL set, set DULY_MODE too: sandbox or live.")
    if settings.is_sandbox:
        faults = list(_unfit_for_sandbox(settings))
    else:
        faults = list(_unfit_for_live(settings, calls_provider or serves, serves))
    faults += _unfit_for_notices(settings)
    faults += _unfit_for_this_host(settings, serves)
    if faults:
        lines = [f"Duly will not start in {settings.mode} mode:", *faults]
        raise CannotProceed("\n  ".join(lines))


def _unfit_for_sandbox(settings: Settings) -> Iterator[str]:
    for name, provider in (("CARD", settings.card), ("BANK", settings.bank)):
        if provider.key and "_live_" in provider.key.get_secret_value():
            yield f"DULY_{name}__KEY is a live key. Unset it, or use a test key."
        if provider.url and _is_a_real_provider(provider.url.host):
            yield f"DULY_{name}__URL is a real provider. Unset it, or point it at `duly sandbox`."
    if settings.core.url and not is_local(settings.core.url.host or ""):
        yield "DULY_CORE__URL could be a real core. Unset it, or give one on this machine."
    if settings.nacha.sftp and not is_local(settings.nacha.sftp.host):
        yield "DULY_NACHA__SFTP__HOST could be a real bank. Unset it, or give one on this machine."


def _is_a_real_provider(host: str | None) -> bool:
    return f".{(host or '').rstrip('.')}".endswith(tuple(f".{domain}" for domain in _LIVE_DOMAINS))


def _unfit_for_live(settings: Settings, calls_provider: bool, serves: bool) -> Iterator[str]:
    if settings.database_url is None:
        yield "Set DULY_DATABASE_URL. The embedded cluster is for sandboxes only."
    elif not _is_protected(settings.database_url.get_secret_value()):
        yield "The database is on another machine. Add sslmode=verify-full to DULY_DATABASE_URL."
    if settings.encryption_keys is None:
        yield "Set DULY_ENCRYPTION_KEYS. To make a key: openssl rand -base64 32"
    if settings.clock_start is not None:
        yield "Unset DULY_CLOCK_START. A live clock cannot be moved."
    if calls_provider:
        yield from _lacking_for_files(settings) if settings.has_file_settings else ()
        yield from _lacking_keys(settings)
    for name, url in (
        ("CARD__URL", settings.card.url),
        ("BANK__URL", settings.bank.url),
        ("CORE__URL", settings.core.url),
        ("OAUTH__ISSUER", settings.oauth.issuer),
        ("CONSOLE__URL", settings.console.url),
        ("OAUTH__JWKS_URL", settings.oauth.jwks_url),
    ):
        if url and not is_safe_url(str(url)):
            yield f"DULY_{name} leaves this machine, so it must be https."
    if serves and settings.oauth.issuer is None:
        yield "Set DULY_OAUTH__ISSUER to the server that issues access tokens."
    has_a_webhook = any("notice.failed" in each.types for each in settings.webhooks.values())
    if serves and not (settings.mail.host or has_a_webhook or settings.notices.read_by_backend):
        yield (
            "Nobody would be told of a payment that failed. Set DULY_MAIL__HOST, or a webhook that "
            "takes notices, or "
            "DULY_NOTICES__READ_BY_BACKEND=true if your backend reads /v1/notifications."
        )
    if serves and not (settings.tls.cert_file or settings.tls.behind_proxy):
        for name, bind in (("API", settings.api_bind), ("ADMIN", settings.admin_bind)):
            if not is_local(split_bind(bind)[0]):
                yield (
                    f"DULY_{name}_BIND is open to other machines. Set DULY_TLS__CERT_FILE and "
                    "DULY_TLS__KEY_FILE, or DULY_TLS__BEHIND_PROXY=true."
                )


def _lacking_keys(settings: Settings) -> Iterator[str]:
    card = settings.card
    is_at_stripe = card.url is None or _is_a_real_provider(card.url.host)
    if is_at_stripe and card.key and "_test_" in card.key.get_secret_value():
        yield "DULY_CARD__KEY is a test key, so receipts would be sent for money that never moved."
    secret = card.webhook_secret
    if is_at_stripe and secret and not secret.get_secret_value().startswith("whsec_"):
        yield "DULY_CARD__WEBHOOK_SECRET must be the endpoint's signing secret, like whsec_123."
    if not (settings.card.key or settings.bank.key or settings.sends_files or settings.core.url):
        yield (
            "Set DULY_CARD__KEY to Stripe's secret key, or DULY_BANK__KEY to Increase's, or both. "
            "For Nacha files, set DULY_BANK__PROVIDER=nacha."
        )
    for name in ("account_id", "account_number_id", "originator_name"):
        if settings.bank.key and not getattr(settings.bank, name):
            yield f"Set DULY_BANK__{name.upper()}, which Increase's transfers need."
    of_core = {name: getattr(settings.core, name) for name in _NEEDED_FOR_A_CORE}
    for name in (name for name, value in of_core.items() if any(of_core.values()) and not value):
        yield f"Set DULY_CORE__{name.upper()}, which a core needs."
    if (key := settings.core.key) and len(key.get_secret_value()) < _SHORTEST_CORE_KEY:
        yield "DULY_CORE__KEY is too short to sign with. To make one: openssl rand -hex 32"


def _lacking_for_files(settings: Settings) -> Iterator[str]:
    if not (settings.nacha.folder or settings.nacha.sftp):
        yield "Set DULY_NACHA__FOLDER, or DULY_NACHA__SFTP__HOST with its key and user."
    for name, meaning in (
        ("record_folder", "a folder that every process shares, and that is never restored"),
        ("acknowledgement", "file, operator or none"),
        ("bank_routing_number", "your bank's"),
        ("company_id", "the one that your bank gave you"),
    ):
        if getattr(settings.nacha, name) is None:
            yield f"Set DULY_NACHA__{name.upper()}: {meaning}."
    if settings.bank.originator_name is None:
        yield "Set DULY_BANK__ORIGINATOR_NAME, which goes in every file."


def _unfit_for_this_host(settings: Settings, serves: bool) -> Iterator[str]:
    if serves and settings.api_bind == settings.admin_bind and split_bind(settings.api_bind)[1]:
        yield "DULY_API_BIND and DULY_ADMIN_BIND are the same. Give each a port of its own."
    if (authorities := os.environ.get("SSL_CERT_FILE")) and not Path(authorities).is_file():
        yield f"SSL_CERT_FILE names {authorities}, which is not a file. Correct it, or unset it."


def _unfit_for_notices(settings: Settings) -> Iterator[str]:
    mail = settings.mail
    elsewhere = mail.host is not None and not is_local(mail.host)
    if settings.is_sandbox and mail.host and (elsewhere or mail.port_in_use in RELAY_PORTS):
        yield (
            "A sandbox sends no mail out. Unset DULY_MAIL__HOST, or give a mail catcher on this "
            "machine, on a port other than 25, 465 and 587."
        )
    elif elsewhere and mail.security == "none":
        yield "Mail leaves this machine, so DULY_MAIL__SECURITY must be starttls or tls."
    for name, endpoint in settings.webhooks.items():
        if not (settings.is_sandbox or is_safe_url(str(endpoint.url))):
            yield f"DULY_WEBHOOKS__{name.upper()}__URL leaves this machine, so it must be https."


def is_safe_url(url: str) -> bool:
    """Return whether a URL is https, or stays on the local host."""
    parts = urlsplit(url)
    return parts.scheme == "https" or is_local(parts.hostname or "")


def _is_protected(database_url: str) -> bool:
    """Return whether the database is local, or is reached by verified TLS."""
    parts = urlsplit(database_url)
    query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
    if query.get("sslmode", os.environ.get("PGSSLMODE")) == "verify-full":
        return True
    hosts = parts.netloc.rpartition("@")[2] or query.get("host") or os.environ.get("PGHOST", "/")
    return all(
        unquote(host).startswith("/") or is_local(urlsplit(f"//{host}").hostname or "")
        for host in hosts.split(",")
    )


def is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
