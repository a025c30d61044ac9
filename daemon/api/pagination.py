"""Lists, a page at a time."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Annotated, Generic, Protocol, TypeVar
from uuid import UUID

from fastapi import Query
from pydantic import BaseModel

from actors.rules.refusals import Invalid
from daemon.fields import parse_instant
from storage.tables.payments.listing import Position

T = TypeVar("T")


class _HasId(Protocol):
    @property
    def id(self) -> UUID: ...


R = TypeVar("R", bound=_HasId)

DEFAULT_LIMIT = 100
_BY_ID = ("value_date", "id")
Limit = Annotated[int, Query(ge=1, le=100)]
Cursor = Annotated[UUID | None, Query(description="The `next_cursor` of the page before.")]
NumberCursor = Annotated[
    int | None, Query(ge=0, lt=2**31, description="The `next_cursor` of the page before.")
]


class Page(BaseModel, Generic[T]):
    """One page of a list. `next_cursor` is null on the last."""

    data: list[T]
    next_cursor: str | None = None


def cut_page(found: Sequence[R], limit: int) -> tuple[Sequence[R], str | None]:
    """Return a page and its next cursor, given up to `limit + 1` records in order of id."""
    return found[:limit], str(found[limit - 1].id) if len(found) > limit else None


def as_cursor(last: Position, order: Sequence[str] = _BY_ID) -> str:
    """Write where a list of payments has come to, in the columns of its order."""
    captured = f"_{last.captured_at:%Y%m%dT%H%M%S.%fZ}" if "captured_at" in order else ""
    return f"{last.value_date}_{last.id}{captured}"


def position(cursor: str, order: Sequence[str] = _BY_ID) -> Position:
    """Read a cursor of a list of payments, which must have been written for the same order."""
    with suppress(ValueError):
        day, payment_id, *captured = cursor.split("_")
        if len(captured) + 2 == len(order):
            return Position(
                date.fromisoformat(day), UUID(payment_id), *map(parse_instant, captured)
            )
    raise Invalid("cursor", "Give the `next_cursor` of the page before, with the same parameters.")


def check_range(first: date | None, last: date | None) -> None:
    """Refuse a `to` that comes before its `from`."""
    if first and last and last < first:
        raise Invalid("to", "This is before `from`. Swap them.")
