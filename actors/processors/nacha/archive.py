"""A file's archive: its bytes, and whose payment each entry is. That is enough to recover it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from io import BytesIO, TextIOWrapper
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

import orjson
from pydantic import TypeAdapter

from gateway.nacha.reading import ParsedEntry, Reader
from storage.crypto.vault import Vault
from storage.tables.rails.ach_entries import StoredEntry
from storage.tables.rails.ach_files import AchFile

_FILE = TypeAdapter(AchFile)


@dataclass(frozen=True, slots=True)
class EntryOwner:
    """The payment or prenote that an entry is for, which the Nacha format has no room to say."""

    ref: str
    user_id: str | None
    payment_id: UUID | None
    attempt: int | None
    scheduled: bool
    token: str
    merchant: str
    original_payment_id: UUID | None = None  # of a refund or a reversal


_OWNER = TypeAdapter(EntryOwner)


class ArchiveWriter:
    """Builds a file's archive, an entry at a time, and encrypts it."""

    def __init__(self) -> None:
        self._bytes = BytesIO()
        self._zip = ZipFile(self._bytes, "w", ZIP_DEFLATED)
        self._owners = self._zip.open("owners.jsonl", "w")

    def add(self, entry: StoredEntry) -> None:
        owner = {field.name: getattr(entry, field.name) for field in fields(EntryOwner)}
        self._owners.write(orjson.dumps(owner, default=str, option=orjson.OPT_APPEND_NEWLINE))

    def seal(self, vault: Vault, file: AchFile, content: bytes) -> bytes:
        self._owners.close()
        self._zip.writestr("file.json", orjson.dumps(file))
        self._zip.writestr("file.ach", content)
        self._zip.close()
        return vault.seal(self._bytes.getvalue(), _place(file.number))


class Archive:
    """A file's archive, decrypted for reading."""

    def __init__(self, vault: Vault, number: int, sealed: bytes) -> None:
        self._zip = ZipFile(BytesIO(vault.open(sealed, _place(number))))
        self.file = _FILE.validate_python(orjson.loads(self._zip.read("file.json")))

    def content(self) -> bytes:
        return self._zip.read("file.ach")

    def entries(self) -> Iterator[tuple[EntryOwner, ParsedEntry]]:
        """Yield each entry with its owner. Offsets, which come last and have none, are left out."""
        placed = Reader(TextIOWrapper(self._zip.open("file.ach"), "ascii"))
        for line, each in zip(self._zip.open("owners.jsonl"), placed, strict=False):
            yield _OWNER.validate_python(orjson.loads(line)), each


def _place(number: int) -> str:
    return f"ach_files/{number}"


def are_the_same(vault: Vault, number: int, one: bytes | None, other: bytes) -> bool:
    """Whether two sealed archives have the same content, even if their keys differ."""
    if one is None or one == other:
        return one is not None
    return vault.open(one, _place(number)) == vault.open(other, _place(number))
