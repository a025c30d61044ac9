"""What is asked of a Nacha file's import, and what is reported of it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, Literal
from uuid import UUID

from actors.rules.refusals import Invalid
from gateway.nacha.reading import Reader
from storage.model.reasons import ReversalReason
from storage.model.users import Metadata

MAX_FILE_BYTES = 200 * 1024**2  # two million entries
TOO_LARGE = "A Nacha file may have up to 200 MiB. Split it, and send each part."

_BEGINS_AS_NACHA = re.compile(
    rb"(\xef\xbb\xbf)?\s*(101[ 0-9]{10}.{10}[0-9]{6}|5[0-9]{3}[^,;\t\n]{46}[A-Z]{3})"
)


def is_nacha(path: Path) -> bool:
    """Recognize a Nacha file by its suffix or, since banks name them anything, its first record."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".ach" or bool(_BEGINS_AS_NACHA.match(file.read(200)))


@dataclass(frozen=True, slots=True)
class NachaImport:
    """A Nacha file to import, with its user and the import's options."""

    user_id: str
    content: BinaryIO
    encoding: str = "utf-8-sig"
    value_date: date | None = None
    funding_account: str | None = None
    wait_days: int = 0
    dry_run: bool = False
    allow_repeat: bool = False
    replaces: UUID | None = None
    reversal_reason: ReversalReason | None = None
    metadata: Metadata = field(default_factory=dict)
    submitted_by: str | None = None
    funded_from: UUID | None = None  # the core account that its credits are paid from
    credited_to: UUID | None = None  # the one that its debits are paid into

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Read the file from its beginning."""
        self.content.seek(0)
        try:
            text = TextIOWrapper(self.content, self.encoding)
        except LookupError:
            raise Invalid("encoding", f"{self.encoding} is not an encoding. Try cp1252.") from None
        try:
            yield Reader(text)
        except UnicodeError:
            name = self.encoding.removesuffix("-sig").upper()
            raise Invalid(
                "encoding", f"This is not {name} text. Name its encoding, like cp1252."
            ) from None
        finally:
            text.detach()


@dataclass(slots=True)
class Report:
    """What the import of a Nacha file added or, in a dry run, would add."""

    added: int = 0
    unchanged: int = 0
    debit_cents: int = 0
    credit_cents: int = 0
    batches: int = 0  # in the file's own sense
    entries: int = 0
    batch_id: UUID | None = None
    waiting_for: Literal["approval"] | None = None
    findings: list[str] = field(default_factory=list)  # a real import is refused for any of these
    notes: list[str] = field(default_factory=list)
