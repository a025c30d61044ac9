"""The settings for sending ACH as Nacha files."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from daemon.fields import AccountNumber, Line, Name, RoutingNumber, Section
from gateway.bank import AccountType, BankAccount
from gateway.nacha.exchange import Acknowledgement, FolderPaths
from gateway.nacha.records import Originator

Identifier = Annotated[str, Field(pattern="^[0-9A-Za-z]{1,10}$")]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class Sftp(Section):
    """The ODFI's SFTP server, and how Duly signs in to it."""

    host: Name
    port: int = Field(22, ge=1, le=65535)
    host_key: str
    username: Name
    password: SecretStr | None = None
    key_file: Folder | None = None

    @field_validator("host_key")
    @classmethod
    def _is_a_key(cls, text: str) -> str:
        from gateway.nacha.sftp import parse_host_keys  # slow to import, and seldom needed

        parse_host_keys(text)
        return text

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if not (self.password or self.key_file):
            raise ValueError("Give a password or a key_file.")
        return self


class OffsetAccount(Section):
    """The account that takes the offset entries, for an ODFI that wants balanced files."""

    routing_number: RoutingNumber
    account_number: AccountNumber = Field(repr=False)
    account_type: AccountType = "checking"


class Nacha(Section):
    """Where Nacha files are exchanged with the ODFI, and what their headers say."""

    folder: Folder | None = None
    sftp: Sftp | None = None
    outgoing: Line = "outgoing"
    incoming: Line = "incoming"
    staging: Line = "staging"
    record_folder: Folder | None = None
    acknowledgement: Acknowledgement | None = None
    bank_routing_number: RoutingNumber | None = None
    bank_name: Name = ""
    company_id: Identifier | None = None
    origin_id: Identifier | None = None
    offset: OffsetAccount | None = None
    file_prefix: str = Field("duly", pattern="^[A-Za-z0-9_][A-Za-z0-9_.-]{0,59}$")
    crlf: bool = False

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.folder and self.sftp:
            raise ValueError("Give a folder or an SFTP server, not both.")
        if self.incoming in (self.outgoing, self.staging):
            raise ValueError("Duly would read its own files. Give incoming a folder of its own.")
        return self

    @property
    def places(self) -> FolderPaths:
        return FolderPaths(self.outgoing, self.incoming, self.staging)

    def originator(self, company_name: str) -> Originator:
        """Return the originator for files' headers. The defaults here are only for a sandbox.

        Live mode requires the settings that they stand in for.
        """
        company_id = self.company_id or "1000000001"
        offset = BankAccount(**dict(self.offset)) if self.offset else None
        return Originator(
            company_name=company_name,
            company_id=company_id,
            origin_id=self.origin_id or company_id,
            bank_routing_number=self.bank_routing_number or "123456780",
            bank_name=self.bank_name,
            offset_account=offset,
            file_prefix=self.file_prefix,
            line_end="\r\n" if self.crlf else "\n",
        )
