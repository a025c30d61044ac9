"""The shapes in which staff see things: a table of rows, and the record of one thing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from daemon.api.tokens import Scope
from daemon.ops import formats
from daemon.ops.client import AdminClient, Json, in_url
from daemon.ops.fields import Field, read_fields, refusals_in_words
from gateway.money import dollars

WHOLE_ROW = ""
_FIGURES = (formats.count, dollars, formats.dollars_if_any, formats.percent, formats.span)


@dataclass(frozen=True, slots=True)
class Column:
    """One column of a table, or one fact of a record: how its value is found, and is shown."""

    heading: str
    key: str  # with dots, for a value inside another
    show: Callable[[Any], str] = str
    link: Callable[[Json], str | None] = lambda _: None  # to its page in the console
    tone: Callable[[Json], str] | None = None  # which makes it a badge of that state's colour
    more: str | None = None  # the key of a longer text, which unfolds beneath it
    is_summed: bool = False
    only_in_a_terminal: bool = False  # such as an id that a command takes

    @property
    def is_figure(self) -> bool:
        return self.show in _FIGURES

    def value(self, row: Json) -> Any:
        found: Any = row
        for name in filter(None, self.key.split(".")):
            found = found and found[name]
        return found

    def text(self, row: Json) -> str:
        return "" if (value := self.value(row)) is None else self.show(value)


@dataclass(frozen=True, slots=True)
class Listing:
    """A table. One with no path is a part of a record, which has its rows under `key`."""

    title: str
    path: str | None
    columns: tuple[Column, ...]
    empty: str | None = None  # with no words for it, an empty table is left out of a record
    offers: Callable[[Json], list[str]] = lambda _: []  # the names of the actions for a row
    key: str = "data"
    filters: tuple[Field, ...] = ()
    hint: str | None = None  # how to search, for a table that has no rows until then
    always: Mapping[str, str] = field(default_factory=dict)  # parameters of every request
    scope: Scope = Scope.SUPPORT

    async def read(
        self,
        client: AdminClient,
        typed: Mapping[str, str | None],
        cursor: str | None = None,
        of: str = "",
    ) -> Json:
        """Fetch a page of rows. `of` is the record that this is a part of, if it is."""
        assert self.path
        with refusals_in_words(self.filters):
            asked = read_fields(self.filters, typed) | dict(self.always)
            return await client.get(self.path.format(in_url(of)), cursor=cursor, **asked)

    def totals(self, rows: list[Json]) -> list[str] | None:
        """Return a last row with the sums, if any column is summed."""
        if not any(column.is_summed for column in self.columns):
            return None
        sums = [c.show(sum(map(c.value, rows))) if c.is_summed else "" for c in self.columns]
        return ["Total", *sums[1:]]


@dataclass(frozen=True, slots=True)
class Record:
    """All that staff see of one thing: a page of the console, and a command of `duly ops`."""

    does: str
    path: str  # in the admin API and, after /console, in the console
    title: Callable[[Json], str]
    badge: Column | None = None
    story: Callable[[Json], list[str]] = lambda _: []
    tiles: tuple[Column, ...] = ()
    facts: tuple[Column, ...] = ()
    parts: tuple[Listing, ...] = ()
    offers: Callable[[Json], list[str]] = lambda _: []
    text: str | None = None  # the key of a text that is shown whole

    async def read(self, client: AdminClient, id: str) -> Json:
        with refusals_in_words():
            return await client.get(self.path.format(in_url(id)))


def page_of(pages: str, key: str) -> Callable[[Json], str | None]:
    """Return a link to the page of whatever a row names under this key."""
    return lambda row: row[key] and f"/console/{pages}/{in_url(row[key])}"


def badge(heading: str, key: str) -> Column:
    return Column(heading, key, formats.label, tone=lambda row: str(row[key]))


def id_of(heading: str, key: str = "id") -> Column:
    return Column(heading, key, only_in_a_terminal=True)


RAIL, STATE = Column("Rail", "rail", formats.rail), badge("State", "state")
AMOUNT = Column("Amount", "amount_cents", dollars)
DEBITS, CREDITS = (
    Column("Debits", "debit_cents", dollars),
    Column("Credits", "credit_cents", dollars),
)
BUSINESS_DATE, VALUE_DATE = (
    Column("Business date", "business_date"),
    Column("Value date", "value_date"),
)
WINDOW = Column("Window", "window", formats.label)
USER = Column("User", "user_id", link=page_of("users", "user_id"))
PAYMENT = Column("Payment", "payment_id", link=page_of("payments", "payment_id"))
WHEN, WHO = Column("When", "at", formats.moment), Column("Who", "actor", formats.actor)
WHY = Column("Why", "reason")
