"""The `oidc-provider` package, as a process."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.rig.extras import NODE_MODULES, needs

needs_oauth_server = needs((NODE_MODULES / "oidc-provider").is_dir(), "oidc-provider (make extras)")
CLIENT = ("backend", "a secret")


@contextmanager
def oauth_server(port, *redirect_uri):
    script = Path(__file__).with_name("oauth_server.mjs")
    command = ["node", script, NODE_MODULES, str(port), *redirect_uri]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(line == "listening\n" for line in server.stdout)
            yield
        finally:
            server.kill()
