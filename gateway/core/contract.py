"""The three calls that an operator serves in front of their core system.

Cores share no API, so this one is Duly's own. docs/core-contract.md is its manual.
"""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StrictInt, model_validator

ACCOUNT_PATTERN = "[0-9A-Za-z][0-9A-Za-z ./:_-]{0,63}"
DESCRIPTION_WIDTH = 80
PAGE = 100
UNKNOWN_ACCOUNT = "unknown_account"

_Key = Annotated[
    str, Field(min_length=1, max_length=120, description="Names one transfer, for good.")
]
_Account = Annotated[str, Field(pattern=f"^{ACCOUNT_PATTERN}$")]


class TransferStatus(StrEnum):
    """What became of a key. None of these ever changes."""

    POSTED = "posted"
    DECLINED = "declined"
    VOID = "void"


class Decline(StrEnum):
    """Why the core would not post a transfer."""

    INSUFFICIENT_FUNDS = "insufficient_funds"
    UNKNOWN_ACCOUNT = UNKNOWN_ACCOUNT
    ACCOUNT_CLOSED = "account_closed"
    ACCOUNT_FROZEN = "account_frozen"
    NOT_ALLOWED = "not_allowed"


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class VoidRequest(_Message):
    """A request that a key be refused from now on, unless it has already been used."""

    key: _Key


class CoreRequest(VoidRequest):
    """A request to move money from one of the core's accounts to another."""

    from_account: _Account
    to_account: _Account
    amount_cents: StrictInt = Field(gt=0)
    description: str = Field(max_length=DESCRIPTION_WIDTH, description="For both statements.")
    context: str = Field(max_length=4000, description="Duly's own. Give it back unchanged.")


class CoreRecord(_Message):
    """What the core keeps under a key. A void key has only the first three fields."""

    key: _Key
    status: TransferStatus
    created_at: AwareDatetime = Field(description="When the core first saw the key.")
    reason: Decline | None = Field(None, description="Given if, and only if, it was declined.")
    from_account: _Account | None = None
    to_account: _Account | None = None
    amount_cents: StrictInt | None = None
    description: str | None = None
    context: str | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.status is TransferStatus.DECLINED) != (self.reason is not None):
            raise ValueError("a declined transfer has a reason, and no other has")
        if self.status is not TransferStatus.VOID:
            self.request()
        return self

    def request(self) -> CoreRequest:
        """Return the request that made this record, which must not be void."""
        return CoreRequest.model_validate(self, from_attributes=True)

    def answers(self, asked: CoreRequest) -> bool:
        """Whether it is void, or was made by a request to move the same money."""
        terms = ("from_account", "to_account", "amount_cents")
        is_same = all(getattr(self, name) == getattr(asked, name) for name in terms)
        return is_same or self.status is TransferStatus.VOID


class ListRequest(_Message):
    """A request for the records that fit every filter given, newest first."""

    key: _Key | None = None
    account: _Account | None = Field(None, description="On either side of the transfer.")
    since: AwareDatetime | None = Field(None, description="The earliest `created_at`.")
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")
    limit: StrictInt = Field(PAGE, ge=1, le=PAGE)


class CorePage(_Message):
    """One page of records."""

    data: list[CoreRecord]
    next_cursor: str | None = Field(None, description="Null on the last page.")


class CoreError(_Message):
    """The answer to a list that names an account which the core does not have."""

    error: Literal["unknown_account"]


CALLS: dict[str, tuple[type[BaseModel], type[BaseModel], str]] = {
    "transfer": (CoreRequest, CoreRecord, "Post a transfer, unless its key has been seen."),
    "void": (VoidRequest, CoreRecord, "Refuse a key from now on, unless it has been seen."),
    "list": (ListRequest, CorePage, "List records, newest first."),
}
