"""The process that owns an embedded cluster's server, for as long as anyone uses it.

Every user of the cluster holds a shared lock on one file. The keeper waits for that lock alone,
which the kernel grants when the last user has gone, however it went, and then stops the server.
So commands can share a cluster, and not even SIGKILL leaves one running.
"""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

USERS_LOCK = "users.lock"
KEEPER_LOCK = "keeper.lock"
SOCKET_LINK = "socket"
SERVER_LOG = "server.log"
DATA = "data"
SUPERUSER = "duly"


def server_account() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root, so root lends it another account."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def start(program: Path, data: Path, *args: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Start one of PostgreSQL's programs on a data folder."""
    account = server_account()
    if account is None:
        return subprocess.Popen([program, "-D", data, *args], **options)
    os.chown(data, account.pw_uid, account.pw_gid)
    # That account may not pass through root's folders, and must not be let in. An open
    # descriptor takes it to this one folder and no other.
    descriptor = os.open(data, os.O_RDONLY)
    try:
        return subprocess.Popen(
            [program, "-D", f"/proc/self/fd/{descriptor}", *args],
            pass_fds=[descriptor],
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
            cwd="/",
            **options,
        )
    finally:
        os.close(descriptor)


def keep(binaries: Path, folder: Path, keeper_lock: int) -> None:
    unused = threading.Event()
    users = (folder / USERS_LOCK).open()

    def wait_for_last_user() -> None:
        fcntl.flock(users, fcntl.LOCK_EX)
        unused.set()

    threading.Thread(target=wait_for_last_user, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: unused.set())

    # A socket's path must be short, so it lives apart from the data, in a private folder.
    sockets = Path(tempfile.mkdtemp(prefix="duly-", dir="/tmp"))
    if account := server_account():
        os.chown(sockets, account.pw_uid, account.pw_gid)
    (folder / SOCKET_LINK).symlink_to(sockets)

    def serve() -> "subprocess.Popen[bytes]":
        options = ("-h", "", "-p", "5432", "-k", str(sockets), "--unix_socket_permissions=0700")
        return start(binaries / "postgres", folder / DATA, *options)

    server = serve()
    while not unused.wait(timeout=1):
        if server.poll() is not None:
            server = serve()
    server.send_signal(signal.SIGINT)
    server.wait()
    (folder / SOCKET_LINK).unlink(missing_ok=True)
    shutil.rmtree(sockets)
    os.close(keeper_lock)  # before the users' lock, so that whoever waits on that starts anew


if __name__ == "__main__":
    keep(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
