"""Settings, from the environment and from the TOML file that DULY_CONFIG names."""

import os
import tomllib
from base64 import b64decode
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    AnyHttpUrl,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource

from daemon.errors import CannotProceed
from daemon.fields import Instant, explain
from gateway.stripe import REQUESTS_PER_SECOND
from storage.installation import Mode
from storage.vault import KEY_BYTES

_PREFIX = "DULY_"
_CONFIG = "DULY_CONFIG"


def split_bind(bind: str) -> tuple[str, int]:
    host, _, port = bind.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("Give a host and a port, like 127.0.0.1:8080.")
    return host.strip("[]"), int(port)


Bind = Annotated[str, AfterValidator(lambda bind: split_bind(bind) and bind)]
Rate = Annotated[float, Field(ge=0.01, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Provider(_Section):
    url: AnyHttpUrl | None = None
    key: SecretStr | None = None
    requests_per_second: Rate = REQUESTS_PER_SECOND
    max_in_flight: int = Field(64, ge=1, le=1024)
    timeout_seconds: float = Field(20, gt=0, le=120)


class OAuth(_Section):
    issuer: str | None = None
    audience: str = "duly"
    jwks_url: AnyHttpUrl | None = None


class Tls(_Section):
    cert_file: Path | None = None
    key_file: Path | None = None
    behind_proxy: bool = False

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("Give both cert_file and key_file, or neither.")
        return self


class RateLimit(_Section):
    user_per_second: Rate = 50
    service_per_second: Rate = 1000


class Settings(_Section):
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
    card: Provider = Provider()
    bank: Provider = Provider()
    oauth: OAuth = OAuth()
    tls: Tls = Tls()
    rate_limit: RateLimit = RateLimit()

    @field_validator("encryption_keys")
    @classmethod
    def _keys_decode(cls, keys: SecretStr | None) -> SecretStr | None:
        if keys is not None:
            decode_keys(keys)
        return keys

    @property
    def is_sandbox(self) -> bool:
        return self.mode is Mode.SANDBOX


def decode_keys(text: SecretStr) -> list[bytes]:
    try:
        keys = [b64decode(key.strip(), validate=True) for key in text.get_secret_value().split(",")]
    except ValueError:
        keys = [b""]
    if any(len(key) != KEY_BYTES for key in keys):
        raise ValueError("Give 32-byte keys in base64, by commas: openssl rand -base64 32")
    return keys


def load_settings() -> Settings:
    values = _from_file()
    for name, value in _from_environment().items():
        section = values.get(name)
        both = isinstance(value, dict) and isinstance(section, dict)
        values[name] = section | value if both else value
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        lines = [f"{_variable(field)}: {message}" for field, message in explain(error.errors())]
        raise CannotProceed("\n".join(lines)) from None


def _from_environment() -> dict[str, Any]:
    for name in os.environ:
        setting, _, inner = name.upper().removeprefix(_PREFIX).partition("__")
        field = Settings.model_fields.get(setting.lower())
        known = field is not None and bool(inner) == isinstance(field.default, _Section)
        if name.upper().startswith(_PREFIX) and name != _CONFIG and not known:
            raise CannotProceed(f"{name} is not a setting. See docs/settings.md, or unset it.")
    source = EnvSettingsSource(
        cast(type[BaseSettings], Settings),
        env_prefix=_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )
    return source()


def _from_file() -> dict[str, Any]:
    if not (path := os.environ.get(_CONFIG)):
        return {}
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CannotProceed(f"{_CONFIG} names {path}, which cannot be read: {error}") from None


def _variable(field: str) -> str:
    return f"{field} ({_PREFIX}{field.replace('.', '__').upper()})"
