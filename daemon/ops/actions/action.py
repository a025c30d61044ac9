"""The shape of an action."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import Formatter

from daemon.api.tokens import Scope
from daemon.ops.client import AdminClient, Json, in_url
from daemon.ops.fields import Field, read_fields, refusals_in_words
from daemon.ops.views.shapes import Listing


@dataclass(frozen=True, slots=True)
class Subject:
    """How to show what an action is about, so that nobody acts on an id alone."""

    listing: str  # whose columns it is shown in
    path: str  # of the thing itself, or of a list that has it
    field: str = "id"
    parameter: str | None = None  # by which that list finds it

    async def read(self, client: AdminClient, typed: Mapping[str, str]) -> Json | None:
        if not (name := typed.get(self.field)):
            return None
        found = await client.get(
            self.path.format(in_url(name)), **{self.parameter: name} if self.parameter else {}
        )
        if "data" not in found:
            return found
        key = self.field if self.parameter is None else "id"
        return next((row for row in found["data"] if row[key] == name), None)


@dataclass(frozen=True, slots=True)
class Action:
    """Something that staff can do: a form in the console, and a command of `duly ops`."""

    name: str
    label: str
    does: str
    path: str
    fields: tuple[Field, ...]
    done: str | Callable[[Json], str] | None  # a download says nothing
    scope: Scope = Scope.OPERATOR
    subject: Subject | None = None
    not_for: str | None = None  # the key under which a row names the one person who may not do it
    version: str | None = None  # the field that says which version of its subject was seen
    shows: Listing | None = None  # a table in its reply
    then: str | None = None  # the action that is next offered, with the same fields

    def request(self, typed: Mapping[str, str | None]) -> tuple[str, Json]:
        """Return the path to call, and the rest of what was typed."""
        values = read_fields(self.fields, typed)
        names = [name for _, name, _, _ in Formatter().parse(self.path) if name]
        return self.path.format(**{name: in_url(values.pop(name)) for name in names}), values

    def is_stale(self, typed: Mapping[str, str], row: Json) -> bool:
        """Whether a form names a version of its subject, and that is no longer the latest."""
        return bool(
            self.version and typed.get(self.version, "") not in ("", str(row[self.version]))
        )

    async def perform(self, client: AdminClient, typed: Mapping[str, str | None]) -> Json:
        """Send what was typed to the action's route, and return the reply."""
        with refusals_in_words(self.fields):
            return await client.post(*self.request(typed))

    def result(self, typed: Mapping[str, str | None], reply: Json) -> str:
        """Say what the action did. A callable `done` is given the fields sent, and the reply."""
        return (
            self.done(read_fields(self.fields, typed) | reply)
            if callable(self.done)
            else self.done or ""
        )
