"""Settings, from the environment, credential files, and the TOML file that DULY_CONFIG names."""

import os
import tomllib
from base64 import b64decode
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

import orjson
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsError

from actors.operations.forecast import Capacity
from actors.rules.retries import MAX_ATTEMPTS, USUAL_BOOK_DAYS, USUAL_CARD_DAYS
from daemon.errors import CannotProceed
from daemon.fields import Instant, Name, Section, explain
from daemon.settings.nacha import Nacha
from daemon.settings.notices import EndpointName, Mail, Notices, WebhookEndpoint
from daemon.settings.rails import Rails
from gateway.core.contract import ACCOUNT_PATTERN
from gateway.nacha.records import Originator
from storage.crypto.vault import KEY_BYTES
from storage.tables.installation.installation import Mode
from timers.rails import Rail
from timers.timetable import Timetable

_PREFIX = "DULY_"
_CONFIG = "DULY_CONFIG"


def split_bind(bind: str) -> tuple[str, int]:
    host, _, port = bind.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("Give a host and a port, like 127.0.0.1:8080.")
    return host.strip("[]"), int(port)


Bind = Annotated[str, AfterValidator(lambda bind: split_bind(bind) and bind)]
Rate = Annotated[float, Field(ge=0.01, allow_inf_nan=False)]
RetryDays = Annotated[
    tuple[Annotated[int, Field(ge=1, le=30)], ...], Field(max_length=MAX_ATTEMPTS - 1)
]
CoreAccountNumber = Annotated[
    str, Field(pattern=f"^{ACCOUNT_PATTERN}$", coerce_numbers_to_str=True)
]
ApiKey = Annotated[SecretStr, AfterValidator(lambda key: SecretStr(key.get_secret_value().strip()))]
LedgerAccount = Annotated[str, Field(min_length=1, max_length=50, coerce_numbers_to_str=True)]


class Provider(Section):
    """The address, key and limits of a provider's API."""

    url: AnyHttpUrl | None = None
    key: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    requests_per_second: Rate = 25  # Stripe's published limit
    max_in_flight: int = Field(64, ge=1, le=1024)
    timeout_seconds: float = Field(20, gt=0, le=120)

    @property
    def retry_cycle(self) -> timedelta:
        """The longest that three tries take, each a look-up and a send that both time out."""
        return timedelta(seconds=6 * self.timeout_seconds)

    @property
    def account_max_in_flight(self) -> int | None:
        """The most calls at once from all daemons together, if the provider limits that."""
        return None

    def capacity(self, name: str) -> Capacity:
        return Capacity(name, self.requests_per_second, self.retry_cycle)


class Card(Provider):
    """The card provider's settings, and the days on which a declined card is tried again."""

    key: ApiKey | None = None
    retry_days: RetryDays = USUAL_CARD_DAYS

    @property
    def account_max_in_flight(self) -> int:
        """Stripe takes 50, and more with a raised rate limit. Two are left for `duly` commands."""
        return max(int(2 * self.requests_per_second), 50) - 2


class Bank(Provider):
    """The bank provider's settings, and the account that payments are originated from."""

    provider: Literal["increase", "nacha"] = "increase"
    key: ApiKey | None = None
    requests_per_second: Rate = 100  # Increase's published limit
    account_id: str | None = None
    account_number_id: str | None = None
    originator_name: Name | None = None


class Core(Provider):
    """The settings of the operator's own core system, and the two accounts that Duly uses there."""

    requests_per_second: Rate = 100
    max_in_flight: int = Field(16, ge=1, le=1024)
    suspense_account: CoreAccountNumber | None = None
    settlement_account: CoreAccountNumber | None = None
    retry_days: RetryDays = USUAL_BOOK_DAYS

    @model_validator(mode="after")
    def _has_two_accounts(self) -> Self:
        if self.suspense_account and self.suspense_account == self.settlement_account:
            raise ValueError("Give two different accounts for suspense and for settlement.")
        return self


class Sanctions(Section):
    """Where the sanctions list comes from, or that the bank screens payments instead."""

    folder: Path | None = None
    screened_by_bank: bool = False


class Ledger(Section):
    """The numbers that Duly's accounts have in the operator's general ledger."""

    customer: LedgerAccount | None = None
    clearing: dict[Rail, LedgerAccount] = Field(default={})

    @property
    def accounts(self) -> dict[str, str]:
        """Each number, by the name that postings give its account."""
        clearing = {f"clearing:{rail}": number for rail, number in self.clearing.items()}
        return clearing | ({"customer": self.customer} if self.customer else {})


class OAuth(Section):
    """The issuer of access tokens, and how the service and staff are recognized in them."""

    issuer: str | None = None
    audience: str = "duly"
    jwks_url: AnyHttpUrl | None = None
    service_clients: Annotated[tuple[str, ...], NoDecode] = ()
    roles_claim: str = "roles"

    @field_validator("service_clients", mode="before")
    @classmethod
    def _split_clients(cls, clients: object) -> object:
        """In the environment they are a JSON list, or are separated by commas."""
        if not isinstance(clients, str):
            return clients
        if not clients.lstrip().startswith("["):
            return [client.strip() for client in clients.split(",") if client.strip()]
        try:
            return orjson.loads(clients)
        except orjson.JSONDecodeError:
            raise ValueError("Give the clients' ids by commas, or as a JSON list.") from None

    @field_validator("roles_claim")
    @classmethod
    def _is_not_the_scope(cls, claim: str) -> str:
        if claim in ("scope", "scp"):
            raise ValueError("Anyone can ask for a scope. Name the claim that has assigned roles.")
        return claim


class Console(Section):
    """Where the admin port is reached, and how its staff sign in."""

    url: AnyHttpUrl | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    scopes: str = "openid operator support"
    parameters: dict[str, str] = Field(default={})  # such as an issuer's `audience` or `resource`
    token: SecretStr | None = None  # for `duly ops`

    @model_validator(mode="after")
    def _has_a_way_back(self) -> Self:
        if self.client_id and self.url is None:
            raise ValueError("Give its url too, for the issuer to send people back to.")
        return self


class Tls(Section):
    """The certificate for both ports, or that a proxy provides TLS."""

    cert_file: Path | None = None
    key_file: Path | None = None
    behind_proxy: bool = False

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("Give both cert_file and key_file, or neither.")
        return self


class RateLimit(Section):
    """How many requests a second each caller may make to one process."""

    user_per_second: Rate = 50
    service_per_second: Rate = 1000


class Settings(Section):
    """All of Duly's settings. docs/settings.md describes each."""

    mode: Mode = Mode.SANDBOX
    database_url: SecretStr | None = None
    data_dir: Annotated[Path, AfterValidator(Path.expanduser)] = user_data_path("duly")
    api_bind: Bind = "127.0.0.1:8080"
    admin_bind: Bind = "127.0.0.1:9090"
    clock_start: Instant | None = None
    lease_seconds: float = Field(10, ge=1, le=300)
    shards: int = Field(8, ge=1, le=256)
    encryption_keys: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    card: Card = Card()
    bank: Bank = Bank()
    core: Core = Core()
    nacha: Nacha = Nacha()
    rails: Rails = Rails()
    sanctions: Sanctions = Sanctions()
    ledger: Ledger = Ledger()
    notices: Notices = Notices()
    mail: Mail = Mail()
    webhooks: dict[EndpointName, WebhookEndpoint] = Field(default={})
    oauth: OAuth = OAuth()
    console: Console = Console()
    tls: Tls = Tls()
    rate_limit: RateLimit = RateLimit()

    @field_validator("encryption_keys")
    @classmethod
    def _keys_decode(cls, keys: SecretStr | None) -> SecretStr | None:
        if keys is not None:
            decode_keys(keys)
        return keys

    @model_validator(mode="after")
    def _rails_make_sense(self) -> Self:
        self.rails.check(self.bank.retry_cycle)
        return self

    @property
    def timetable(self) -> Timetable:
        return self.rails.timetable()

    @property
    def sends_files(self) -> bool:
        return self.bank.provider == "nacha"

    @property
    def has_file_settings(self) -> bool:
        """Whether Nacha files are sent, or the returns of earlier ones are still read."""
        return self.sends_files or self.nacha.record_folder is not None

    @property
    def capacities(self) -> dict[Rail, Capacity]:
        bank = self.bank.capacity("bank")
        ach = self.bank.capacity("files") if self.sends_files else bank
        others = {Rail.CARD: self.card.capacity("card"), Rail.BOOK: self.core.capacity("core")}
        return dict.fromkeys(Rail, bank) | others | {Rail.ACH: ach}

    @property
    def originator(self) -> Originator:
        """The operator, as an ACH entry in their own name shows them."""
        return self.nacha.originator(self.bank.originator_name or "Duly Sandbox")

    @property
    def is_sandbox(self) -> bool:
        return self.mode is Mode.SANDBOX

    @property
    def trusts_scopes(self) -> bool:
        """A sandbox takes an issuer's scopes as they are, until it lists clients as live must."""
        return self.is_sandbox and not self.oauth.service_clients


def decode_keys(text: SecretStr) -> list[bytes]:
    try:
        keys = [b64decode(key.strip(), validate=True) for key in text.get_secret_value().split(",")]
    except ValueError:
        keys = [b""]
    if any(len(key) != KEY_BYTES for key in keys):
        raise ValueError("Give 32-byte keys in base64, by commas: openssl rand -base64 32")
    return keys


def load_settings() -> Settings:
    """Load the settings. The environment overrides credential files, and they the TOML file."""
    values = _merged(_from_file(), _from_environment())
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = [
            f"{_variable(field)}: {message}" if field else message
            for field, message in explain(error.errors())
        ]
        raise CannotProceed("\n".join(lines)) from None


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {
        name for name in under if isinstance(under[name], dict) and isinstance(over.get(name), dict)
    }
    return under | over | {name: _merged(under[name], over[name]) for name in both}


def _from_environment() -> dict[str, Any]:
    variables = _credentials() | {name: value for name, value in os.environ.items() if value}
    for name in variables:
        setting, _, inner = name.upper().removeprefix(_PREFIX).partition("__")
        field = Settings.model_fields.get(setting.lower())
        known = field is not None and bool(inner) == isinstance(field.default, Section | dict)
        if name.upper().startswith(_PREFIX) and name != _CONFIG and not known:
            remedy = "unset it" if name in os.environ else "remove its file from the credentials"
            raise CannotProceed(f"{name} is not a setting. See docs/settings.md, or {remedy}.")
    source = EnvSettingsSource(
        cast(type[BaseSettings], Settings),
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
    )
    source.env_vars = {name.lower(): value for name, value in variables.items()}
    try:
        return source()
    except SettingsError as error:
        raise CannotProceed(
            f"A list in the environment must be JSON, like [1, 3]: {error}"
        ) from None


def _credentials() -> dict[str, str]:
    """Read each file with a name in capitals from the credentials folder.

    systemd sets the folder, and puts DULY_ in front of the names.
    """
    if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
        return {}
    try:
        return {
            _PREFIX + path.name.removeprefix(_PREFIX): path.read_text("utf-8-sig").strip()
            for path in Path(folder).iterdir()
            if path.name.isupper() and not path.name.startswith(".")
        }
    except (OSError, ValueError) as error:
        raise CannotProceed(f"A credential in {folder} cannot be read: {error}") from None


def _from_file() -> dict[str, Any]:
    if not (path := os.environ.get(_CONFIG)):
        return {}
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CannotProceed(f"{_CONFIG} names {path}, which cannot be read: {error}") from None


def _variable(field: str) -> str:
    return f"{field} ({_PREFIX}{field.replace('.', '__').upper()})"
