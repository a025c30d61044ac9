"""An item of the feed, and the types that there are."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from storage.model.notices import NoticeKind
from storage.model.payments import State

# The schema's view `recorded_changes` gives each change its type.
_VERBS = {
    "payment": (*State, "amended", "removed"),
    "schedule": ("created", "updated", "paused", "resumed", "finished", "closed"),
    "payment_method": ("created", "updated", "corrected", "blocked", "unblocked", "deleted"),
    "batch": ("created", "updated", "cancelled"),
    "dispute": ("created", "updated", "closed"),
    "user": ("created", "updated", "frozen", "closed", "erased"),
}
FEED_TYPES = tuple(f"{subject}.{verb}" for subject, verbs in _VERBS.items() for verb in verbs)
NOTICE_TYPES = tuple(f"notice.{kind}" for kind in NoticeKind)


@dataclass(frozen=True, slots=True)
class FeedItem:
    """One change to one object. What the object now is, is read when the item is."""

    position: int
    id: UUID
    created_at: datetime
    user_id: str
    type: str
    object_id: str

    @property
    def subject(self) -> str:
        """The kind of its object, such as `payment`."""
        return self.type.partition(".")[0]


def types_named(patterns: Iterable[str], known: tuple[str, ...]) -> tuple[str, ...]:
    """Return the types that patterns like `payment.settled`, `payment.*` and `*` name."""
    named: set[str] = set()
    for pattern in filter(None, map(str.strip, patterns)):
        its = {each for each in known if pattern in (each, f"{each.partition('.')[0]}.*", "*")}
        if not its:
            subject = pattern.partition(".")[0]
            choices = [each for each in known if each.startswith(f"{subject}.")]
            choices = choices or sorted({f"{each.partition('.')[0]}.*" for each in known})
            raise ValueError(f"{pattern[:40]!r} is not a type. Choose from {', '.join(choices)}.")
        named |= its
    return tuple(sorted(named))
