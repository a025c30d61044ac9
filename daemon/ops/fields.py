"""The inputs of actions and searches, and reading what staff type into them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from daemon.ops import formats
from daemon.ops.client import AdminRefusal, Json
from timers.rails import Rail


@dataclass(frozen=True, slots=True)
class Field:
    """One input: a form's field, and a command's option."""

    name: str  # as in the API. An amount is typed in dollars, so its option drops `_cents`
    label: str
    required: bool = True
    kind: str = "text"  # the type of its HTML input
    choices: Mapping[str, str] = field(default_factory=dict)  # each value, with its words
    parse: Callable[[str], object] = str
    row_keys: tuple[str, ...] = ()  # where a table's row has it, if it says which row is meant

    @property
    def option(self) -> str:
        return self.name.removesuffix("_cents")


def in_words(values: Iterable[str]) -> dict[str, str]:
    return {value: formats.label(value) for value in values}


def naming(label: str, name: str = "id", *other_keys: str, required: bool = True) -> Field:
    """Return a field that says which thing is meant."""
    return Field(name, label, required, row_keys=(name, *other_keys))


RAILS = {rail.value: formats.rail(rail) for rail in Rail}
YES_OR_NO = in_words(("yes", "no"))
REASON, ANY_REASON = Field("reason", "Reason"), Field("reason", "Reason", required=False)
FROM, TO = Field("from", "From", False, "date"), Field("to", "To", False, "date")


def read_fields(fields: tuple[Field, ...], typed: Mapping[str, str | None]) -> Json:
    """Parse what was typed into the API's values, and refuse what is missing or malformed."""
    values = {}
    for each in fields:
        try:
            if text := (typed.get(each.option) or "").strip():
                values[each.name] = each.parse(text.lower() if each.choices else text)
            elif each.required:
                raise ValueError("This is required.")
        except ValueError as error:
            raise AdminRefusal(422, f"{each.label}: {error}") from None
    return values


def in_words_of(fields: tuple[Field, ...], refusal: AdminRefusal) -> AdminRefusal:
    """Return a refusal that names each field by its label, and not as the API does."""
    labels = {each.name: each.label for each in fields}
    prefixes = {each.name: f"{each.label}: " for each in fields if not each.row_keys}
    said = " ".join(prefixes.get(error["field"], "") + error["detail"] for error in refusal.errors)

    def quoted(name: re.Match[str]) -> str:
        return f"“{labels.get(name[1]) or formats.words(name[1].removesuffix('_cents'))}”"

    return AdminRefusal(refusal.status, re.sub("`([a-z_]+)`", quoted, said or str(refusal)))


@contextmanager
def refusals_in_words(fields: tuple[Field, ...] = ()) -> Iterator[None]:
    try:
        yield
    except AdminRefusal as refusal:
        raise in_words_of(fields, refusal) from None
