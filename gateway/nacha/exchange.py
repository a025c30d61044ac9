"""The place where files are left for the bank, and where it leaves its own."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, Protocol, TypeVar

import anyio
import structlog

from gateway.errors import FolderTrouble

log = structlog.get_logger()

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class FolderPaths:
    """The paths of the bank's folders.

    The bank takes from `outgoing`. A file is written in `staging`, and then moved there whole.
    """

    outgoing: str
    incoming: str
    staging: str


@dataclass(frozen=True, slots=True)
class ListedFile:
    """A file in a folder's listing."""

    name: str
    size: int
    modified: int


class FileStore(Protocol):
    """A local or remote file system.

    Its calls block, and raise `OSError`. Paths are relative to its root.
    """

    def list(self, folder: str) -> list[ListedFile]: ...

    def read(self, path: str, most_bytes: int) -> bytes: ...

    def write(self, path: str, content: bytes) -> None: ...

    def rename(self, old: str, new: str) -> None:
        """Move a file atomically, and only if `old` is still there."""

    def remove(self, path: str) -> None: ...

    def make_folder(self, folder: str) -> None: ...


@dataclass(frozen=True, slots=True)
class Exchange:
    """Where the bank's folders are, and how to connect to them."""

    places: FolderPaths
    connect: Callable[[], AbstractContextManager[FileStore]]
    on_failure: Callable[[], None]  # called for each connection or call that fails

    @asynccontextmanager
    async def open(self) -> AsyncIterator["BankFolders"]:
        stack = ExitStack()
        try:
            store = await _blocking(lambda: stack.enter_context(self.connect()), self.on_failure)
            yield BankFolders(self.places, store, self.on_failure)
        finally:
            stack.close()


@dataclass(frozen=True, slots=True)
class BankFolders:
    """An open connection to the bank's folders. Any call may raise `OutcomeUnknown`."""

    places: FolderPaths
    store: FileStore
    on_failure: Callable[[], None]

    async def stage(self, name: str, content: bytes) -> None:
        await self._run(lambda: self.store.make_folder(self.places.staging))
        await self._run(lambda: self.store.write(f"{self.places.staging}/{name}", content))

    async def staged(self) -> dict[str, int]:
        """Return the size of each staged file, by name.

        The folder is made first, since a bank that clears it may remove it too.
        """
        await self._run(lambda: self.store.make_folder(self.places.staging))
        found = await self._run(lambda: self.store.list(self.places.staging))
        return {file.name: file.size for file in found}

    async def unstage(self, name: str) -> None:
        await self._run(lambda: self.store.remove(f"{self.places.staging}/{name}"))

    async def publish(self, staged_name: str, name: str) -> None:
        old, new = f"{self.places.staging}/{staged_name}", f"{self.places.outgoing}/{name}"
        await self._run(lambda: self.store.rename(old, new))

    async def unpublish(self, name: str) -> None:
        await self._run(lambda: self.store.remove(f"{self.places.outgoing}/{name}"))

    async def published(self) -> set[str]:
        return {
            file.name for file in await self._run(lambda: self.store.list(self.places.outgoing))
        }

    async def incoming(self) -> list[ListedFile]:
        found = await self._run(lambda: self.store.list(self.places.incoming))
        return sorted(found, key=lambda file: (file.modified, file.name))

    async def fetch(self, name: str, most_bytes: int) -> bytes:
        return await self._run(
            lambda: self.store.read(f"{self.places.incoming}/{name}", most_bytes)
        )

    async def _run(self, call: Callable[[], T]) -> T:
        return await _blocking(call, self.on_failure)


@dataclass(frozen=True, slots=True)
class Folder:
    """A `FileStore` in a local folder."""

    root: Path

    def connect(self) -> AbstractContextManager[FileStore]:
        return nullcontext(self)

    def list(self, folder: str) -> list[ListedFile]:
        found = []
        for path in (self.root / folder).iterdir():
            with suppress(FileNotFoundError):  # the bank has just taken it
                if path.is_file():
                    found.append(
                        ListedFile(path.name, (stat := path.stat()).st_size, stat.st_mtime_ns)
                    )
        return found

    def read(self, path: str, most_bytes: int) -> bytes:
        with (self.root / path).open("rb") as file:
            return file.read(most_bytes)

    def write(self, path: str, content: bytes) -> None:
        # It holds account numbers: for Duly, and for the group that carries it to the bank.
        with open(self.root / path, "xb", opener=partial(os.open, mode=0o640)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def rename(self, old: str, new: str) -> None:
        moved = (self.root / old).rename(self.root / new)
        for folder in {moved.parent, (self.root / old).parent}:
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def remove(self, path: str) -> None:
        (self.root / path).unlink(missing_ok=True)

    def make_folder(self, folder: str) -> None:
        (self.root / folder).mkdir(mode=0o750, exist_ok=True)


async def _blocking(call: Callable[[], T], on_failure: Callable[[], None]) -> T:
    try:
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
    except OSError as error:
        log.warning("the bank's folder failed", cause=str(error))
        on_failure()
        raise FolderTrouble(f"the bank's folder cannot be used: {error}") from None


Acknowledgement = Literal["file", "operator", "none"]
