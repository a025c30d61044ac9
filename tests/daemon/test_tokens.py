import time
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from daemon.web import open_port, serving
from daemon.wiring import open_store
from tests.rig.clients import eventually


class Issuer:
    """An OAuth server's public face: discovery and a key set."""

    def __init__(self, url):
        self.url = url
        self.fetches = 0
        self.down = False
        self.rotate()

    def rotate(self):
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), uuid4().hex

    def token(self, key=None, algorithm="RS256", **claims):
        usual = {"iss": self.url, "aud": "duly", "sub": "u1", "exp": time.time() + 600}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        key = None if algorithm == "none" else key or self.key
        return jwt.encode(claims, key, algorithm, {"kid": self.key_id})

    async def answer(self, request):
        self.fetches += 1
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        document = {
            "/.well-known/openid-configuration": {"jwks_uri": f"{self.url}/keys"},
            "/keys": {"keys": [jwk | {"kid": self.key_id}]},
        }[request.url.path]
        return JSONResponse(document, 503 if self.down else 200)


@pytest.fixture
async def issuer():
    with open_port("127.0.0.1:0", "the test's issuer") as port:
        issuer = Issuer(port.url)
        async with serving(Starlette(routes=[Route("/{path:path}", issuer.answer)]), port):
            yield issuer


@pytest.fixture
async def live(empty_world, issuer):
    keys = {"encryption_keys": "a" * 43 + "=", "card": {"key": "sk_test_x"}}
    keys["sanctions"] = {"screened_by_bank": True}
    overrides = {"mode": "live", "clock_start": None, "oauth": {"issuer": issuer.url}} | keys
    async with open_store(empty_world.settings(**overrides), migrate=True):
        await empty_world.start(**overrides)
    return empty_world


async def test_live_mode_pays_for_the_issuers_users_and_has_no_sandbox(live, issuer):
    user = live.user(token=issuer.token())
    await user.pay()
    await eventually(lambda: user.payments(state="settled"))
    await live.user().get("/v1/user", status=401)
    assert [rail["rail"] for rail in await user.all("/v1/rails")] == ["card"]
    await user.add_account(verified=False, status=422)
    operator = live.staff(token=issuer.token(scope="openid operator"))
    await operator.get("/shards")
    await operator.post("/clock", {"jump_to": "2090-01-01T00:00:00Z"}, status=405)


async def test_only_a_current_token_that_the_issuer_signed_for_duly_is_taken(live, issuer):
    for token in (
        issuer.token(exp=time.time() - 1),
        issuer.token(exp=None),
        issuer.token(sub=None),
        issuer.token(sub="a\0b"),
        issuer.token(aud="another-api"),
        issuer.token(iss="https://example.com"),
        issuer.token(algorithm="none"),
        issuer.token(key="a shared secret of enough length!", algorithm="HS256"),
        issuer.token(key=rsa.generate_private_key(65537, 2048)),
        "not.a.token",
    ):
        response = await live.user(token=token).request("GET", "/v1/user")
        assert (response.status_code, "www-authenticate" in response.headers) == (401, True)
    await live.user(token=issuer.token(scp=["service"])).get("/v1/user", user_id="u2")


async def test_a_new_key_is_fetched_but_unknown_keys_cause_no_storm(live, issuer, monkeypatch):
    monkeypatch.setattr("daemon.api.tokens._BETWEEN_FETCHES_SECONDS", 3600)
    old = live.user(token=issuer.token())
    await old.get("/v1/user")
    issuer.rotate()
    new = live.user(token=issuer.token())
    for _ in range(5):
        await new.get("/v1/user", status=401)
    assert issuer.fetches == 2

    monkeypatch.setattr("daemon.api.tokens._BETWEEN_FETCHES_SECONDS", 0)
    issuer.down = True
    await new.get("/v1/user", status=503)
    await old.get("/v1/user")
    issuer.down = False
    await new.get("/v1/user")
    await old.get("/v1/user", status=401)


async def test_every_route_needs_a_token_and_every_admin_route_a_scope(world):
    async def statuses(client):
        paths = (await client.get("/openapi.json"))["paths"]
        return {
            (verb, path): (
                await client.request(
                    verb,
                    path.format(
                        id=uuid4(), rail="ach", name="a.ach", month="2027-01", date="2027-01-05"
                    ),
                )
            ).status_code
            for path, verbs in paths.items()
            for verb in verbs
        }

    def passed(found):
        return {route for route, status in found.items() if status not in (401, 403)}

    open_routes = {("get", "/healthz"), ("get", "/readyz"), ("get", "/metrics")}
    assert set((await statuses(world.user(token=""))).values()) == {401}
    for client in (world.staff(token=""), world.staff(), world.staff("service")):
        assert passed(await statuses(client)) == open_routes
    for_support = passed(await statuses(world.staff("support")))
    assert {route for route in for_support if route[0] != "get"} == {
        ("post", "/parked/{id}/cancel"),
        ("post", "/calendars/{rail}/preview"),
    }
