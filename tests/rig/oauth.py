"""The `oidc-provider` package, as a process."""

import subprocess
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_urlsafe

import httpx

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


def token_of(person, issuer, redirect_uri):
    """Sign in and consent as a browser would, and exchange the code for an access token."""
    verifier = token_urlsafe(32)
    challenge = urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
    asked = {"client_id": CLIENT[0], "redirect_uri": redirect_uri, "response_type": "code"}
    asked |= {"scope": "openid", "code_challenge": challenge, "code_challenge_method": "S256"}
    with httpx.Client(base_url=issuer, trust_env=False, timeout=30) as browser:
        reply = browser.get("/auth", params=asked)
        for form in ({"prompt": "login", "login": person}, {"prompt": "consent"}):
            reply = browser.post(reply.headers["location"], data=form)
            reply = browser.get(reply.headers["location"])
        form = {"grant_type": "authorization_code", "redirect_uri": redirect_uri}
        form |= {"code": reply.next_request.url.params["code"], "code_verifier": verifier}
        return _granted(issuer, form)


def service_token(issuer):
    return _granted(issuer, {"grant_type": "client_credentials", "scope": "service"})


def _granted(issuer, form):
    reply = httpx.post(f"{issuer}/token", data=form, auth=CLIENT, trust_env=False, timeout=30)
    return reply.raise_for_status().json()["access_token"]
