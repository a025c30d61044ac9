import os
import resource
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import orjson
import psutil

from tests.rig.clients import eventually

DULY = str(Path(sys.executable).with_name("duly"))


class Commands:
    """The installed `duly`, in processes of its own. Only those started here are ever ended."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {name: value for name, value in os.environ.items() if "DULY_" not in name} | {
            "DULY_DATA_DIR": str(folder / "data"),
            "DULY_API_BIND": "127.0.0.1:0",
            "DULY_ADMIN_BIND": "127.0.0.1:0",
        }
        self._started = []

    def run(
        self, *args, status=0, input=None, most_bytes=resource.RLIM_INFINITY, program=(DULY,), **env
    ):
        done = subprocess.run(
            [*program, *map(str, args)],
            env=self.env | env,
            input=input,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=220,
            preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, (most_bytes, most_bytes)),
        )
        assert status in (None, done.returncode), done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *args, **options):
        return orjson.loads(self.run(*args, "--json", **options).stdout)

    def spawn(self, *args, program=(DULY,), **env):
        log = self.folder / f"process-{len(self._started)}.log"
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*program, *args], env=self.env | env, stdout=file, stderr=file
            )
        self._started.append(process)
        process.log = log
        return process

    async def start(self, *args, **env):
        """Returns the process, with the fields of its `ready` log line."""
        process = self.spawn(*args, **env)
        process.ready = await self.until_ready(process)
        return process

    async def until_ready(self, process):
        def ready():
            assert process.poll() is None, process.log.read_text()
            lines = process.log.read_text().split("\n")[:-1]
            return next((orjson.loads(line) for line in lines if '"event":"ready"' in line), None)

        return await eventually(ready)

    def end_all(self):
        for process in self._started:
            process.send_signal(signal.SIGKILL)
            process.wait()


def cluster_processes(folder):
    """The keeper of the cluster in this folder, and every server process that works there."""
    found = []
    for process in psutil.process_iter(["cwd", "cmdline"]):
        places = [process.info["cwd"] or "", *(process.info["cmdline"] or [])]
        if any(place.startswith(str(folder)) for place in places):
            found.append(process)
    return found


def free_port():
    """It is left in TIME_WAIT, so a server can name it but no other test is handed it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(address := listener.getsockname()):
            listener.accept()[0].close()
        return address[1]
