"""The released version, from git, as processes of its own beside a test's world."""

import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import trio

from tests.rig.extras import ROOT, needs
from tests.rig.postgres import EXPIRE_ALL
from tests.rig.processes import Commands
from tests.rig.world import START

COMMIT = "eeb84ea"
PROGRAM = (sys.executable, "-Pc", "from daemon.cli import main; main()")  # its entry point
_PACKAGES = ("actors", "daemon", "gateway", "storage", "timers")


def _has_history():
    try:
        subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=ROOT, check=True, capture_output=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        return False
    return True


needs_history = needs(_has_history(), f"the commit {COMMIT}")


def install(folder):
    archive = subprocess.check_output(["git", "archive", COMMIT, *_PACKAGES], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    where = f"for name in {_PACKAGES}: print(__import__(name).__file__)"
    found = subprocess.check_output(
        [sys.executable, "-c", where], cwd="/", env={"PYTHONPATH": str(folder)}, text=True
    )
    assert found.splitlines() == [f"{folder}/{name}/__init__.py" for name in _PACKAGES]
    return folder


class Site:
    """One database and one data folder, with the commands of both versions."""

    def __init__(self, world, released_folder):
        self.world = world
        self.daemon = None
        self.commands = Commands(world.folder)
        self.commands.env |= {
            "DULY_MODE": "sandbox",
            "DULY_DATABASE_URL": world.database.url,
            "DULY_DATA_DIR": str(world.folder),
            "DULY_CLOCK_START": START,
            "DULY_CARD__URL": world.provider.url,
            "DULY_CARD__REQUESTS_PER_SECOND": "10000",
            "DULY_RATE_LIMIT__USER_PER_SECOND": "10000",
        }
        self._released = {"program": PROGRAM, "PYTHONPATH": str(released_folder)}

    async def run(self, *args, **options):
        """In a thread, since the providers' simulator is served by this one."""
        return await trio.to_thread.run_sync(lambda: self.commands.run(*args, **options))

    async def run_released(self, *args, **options):
        return await self.run(*args, **self._released, **options)

    @asynccontextmanager
    async def serving_released(self):
        """Meanwhile the world's clients talk to the released daemon. It is killed at the end."""
        self.daemon = await self.commands.start("serve", **self._released)
        urls = SimpleNamespace(
            api_url=self.daemon.ready["api"], admin_url=self.daemon.ready["admin"]
        )
        self.world.running.append(SimpleNamespace(daemon=urls))
        try:
            assert self.world.database.query("select name from migrations") == "0001_initial.sql"
            yield
        finally:
            self.world.running.clear()
            self.commands.end_all()

    def freeze(self):
        """Halt the released daemon where it is, and let its leases run out at once."""
        self.daemon.send_signal(signal.SIGSTOP)
        self.world.database.query(EXPIRE_ALL.replace("jobs", "duties"))  # its name in format 1

    def thaw(self):
        self.daemon.send_signal(signal.SIGCONT)
