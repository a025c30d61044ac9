"""The settings of what users are told, and by which channels."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import AnyHttpUrl, Field, SecretStr, field_validator, model_validator
from pydantic_settings import NoDecode

from daemon.fields import Email, Name, Section
from gateway.messaging.mail import Security
from gateway.rendering.documents import Issuer
from storage.tables.notifications.feed_items import FEED_TYPES, NOTICE_TYPES, types_named

RELAY_PORTS = (25, 465, 587)
_SECRET = r"whsec_([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2,3}={0,2})?"


class Notices(Section):
    """Whose name is on notices, how early reminders go, and whether the backend reads them."""

    issuer_name: Name = "Duly"
    contact: Name | None = None
    reminder_days: int = Field(3, ge=1, le=30)
    read_by_backend: bool = False

    @property
    def issuer(self) -> Issuer:
        return Issuer(self.issuer_name, self.contact)


class Mail(Section):
    """The SMTP server that notices are sent through or, in a sandbox, the mailbox."""

    host: Name | None = None
    port: int | None = Field(None, ge=1, le=65535)
    security: Security = "starttls"
    username: Name | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    sender: Email | None = None
    mailbox: bool = True

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.host and not (self.sender and self.sender.isascii()):
            raise ValueError("Give a sender too: the address, in ASCII, that mail comes from.")
        if (self.username is None) != (self.password is None):
            raise ValueError("Give both username and password, or neither.")
        return self

    @property
    def port_in_use(self) -> int:
        return self.port or (465 if self.security == "tls" else 587)

    @property
    def from_address(self) -> str:
        return self.sender or "payments@sandbox.invalid"


class WebhookEndpoint(Section):
    """An address that webhooks are sent to, the types that it takes, and the signing secrets."""

    url: AnyHttpUrl
    secret: SecretStr
    types: Annotated[tuple[str, ...], NoDecode] = NOTICE_TYPES

    @field_validator("types", mode="before")
    @classmethod
    def _expanded(cls, patterns: object) -> tuple[str, ...]:
        """In the environment they are separated by commas, and may be written as a JSON list."""
        listed = patterns if isinstance(patterns, list | tuple) else str(patterns).split(",")
        named = [name for each in listed if (name := str(each).strip("[]\"' "))]
        return types_named(named, NOTICE_TYPES + FEED_TYPES) or NOTICE_TYPES

    @field_validator("secret")
    @classmethod
    def _well_formed(cls, secret: SecretStr) -> SecretStr:
        for each in secret.get_secret_value().split(","):
            if not re.fullmatch(_SECRET, each.strip()):
                raise ValueError(
                    "Give whsec_ and 24 to 64 bytes in base64: openssl rand -base64 32"
                )
        return secret

    @property
    def secrets(self) -> list[str]:
        return [each.strip() for each in self.secret.get_secret_value().split(",")]


EndpointName = Annotated[str, Field(pattern="^[a-z0-9_]{1,40}$")]
