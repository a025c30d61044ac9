"""The bank's folders over SFTP. It talks only to a server that has one of the stated host keys."""

import logging
import stat
from base64 import b64decode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import paramiko
from paramiko.pkey import UnknownKeyType

from gateway.nacha.exchange import FileStore, ListedFile

_TIMEOUT_SECONDS = 30

logging.getLogger("paramiko").setLevel(logging.CRITICAL)  # its errors are raised as well


def parse_host_keys(text: str) -> list[paramiko.PKey]:
    """Read the public keys in lines of `.pub` files, of `known_hosts` or of `ssh-keyscan`."""
    keys = []
    for kind, key in pairwise(text.split()):
        with suppress(ValueError, paramiko.SSHException, UnknownKeyType):
            keys.append(paramiko.PKey.from_type_string(kind, b64decode(key)))
    if not keys:
        raise ValueError("Give the server's public key, like ssh-ed25519 AAAAC3Nza...")
    return keys


@dataclass(frozen=True, slots=True)
class Server:
    """The bank's SFTP server, and the credentials for it."""

    host: str
    port: int
    host_key: str
    username: str
    password: str | None = field(repr=False)  # the key file's, if there is one
    key_file: Path | None

    @contextmanager
    def connect(self) -> Iterator[FileStore]:
        with closing(paramiko.SSHClient()) as client:
            with _as_os_error():
                *others, last = parse_host_keys(self.host_key)
                if not any(self._is_known_by(client, key) for key in others):
                    self._sign_in(client, last)
                channel = client.get_transport().open_session()  # type: ignore[union-attr]
                channel.settimeout(_TIMEOUT_SECONDS)
                channel.invoke_subsystem("sftp")
                sftp = paramiko.SFTPClient(channel)
            yield _Remote(sftp)

    def _is_known_by(self, client: paramiko.SSHClient, key: paramiko.PKey) -> bool:
        """Sign in if the server has this key. It is checked before any credential is sent."""
        try:
            self._sign_in(client, key)
        except paramiko.BadHostKeyException:
            client.close()
            return False
        return True

    def _sign_in(self, client: paramiko.SSHClient, key: paramiko.PKey) -> None:
        known_as = self.host if self.port == 22 else f"[{self.host}]:{self.port}"
        client.get_host_keys().clear()
        client.get_host_keys().add(known_as, key.get_name(), key)
        client.connect(
            self.host,
            self.port,
            self.username,
            self.password,
            key_filename=str(self.key_file) if self.key_file else None,
            timeout=_TIMEOUT_SECONDS,
            channel_timeout=_TIMEOUT_SECONDS,
            allow_agent=False,
            look_for_keys=False,
        )


@dataclass(frozen=True, slots=True)
class _Remote:
    sftp: paramiko.SFTPClient

    def list(self, folder: str) -> list[ListedFile]:
        try:
            with _as_os_error():
                found = self.sftp.listdir_attr(folder)
        except FileNotFoundError:
            raise FileNotFoundError(f"the server has no folder {folder}") from None
        files = (file for file in found if not stat.S_ISDIR(file.st_mode or 0))
        return [ListedFile(file.filename, file.st_size or 0, file.st_mtime or 0) for file in files]

    def read(self, path: str, most_bytes: int) -> bytes:
        with _as_os_error(), self.sftp.open(path, "rb") as file:
            return file.read(most_bytes)

    def write(self, path: str, content: bytes) -> None:
        with _as_os_error():
            self.sftp.putfo(BytesIO(content), path, confirm=True)

    def rename(self, old: str, new: str) -> None:
        with _as_os_error():
            self.sftp.rename(old, new)

    def remove(self, path: str) -> None:
        with _as_os_error(), suppress(FileNotFoundError):
            self.sftp.remove(path)

    def make_folder(self, folder: str) -> None:
        with _as_os_error(), suppress(OSError):  # it is there, or writing in it will say why not
            self.sftp.mkdir(folder)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except paramiko.BadHostKeyException:
        raise OSError("the server's host key is not the one in the settings") from None
    except (paramiko.SSHException, paramiko.SFTPError, EOFError) as error:
        raise OSError(str(error) or "the connection was cut") from None
