"""The names on the sanctions list."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ListedName:
    """A name or an alias on the sanctions list, with the number of its entry."""

    entry: int
    name: str
    individual: bool
