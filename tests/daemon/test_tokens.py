import time
from functools import partial
from uuid import uuid4

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from daemon.api.tokens import Discovery
from daemon.settings.general import OAuth
from daemon.store import open_store
from daemon.web import open_port, serving
from tests.rig.clients import eventually
from tests.rig.nacha import payroll
from tests.rig.oauth import CLIENT, needs_oauth_server, oauth_server
from tests.rig.processes import free_port

OPEN_ROUTES = {("get", "/healthz"), ("get", "/readyz"), ("get", "/metrics")}
BODIES = {
    "skip": {"due_date": "2027-02-05"},
    "preview": {"start": "2027-02-05"},
    "reversal": {"reason": "duplicate"},
}
IN_PATHS = {
    "rail": "ach",
    "name": "a.ach",
    "month": "2027-01",
    "date": "2027-01-05",
    "control": "browser",
}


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
    oauth = {"issuer": issuer.url, "service_clients": ["backend"]}
    overrides = {"mode": "live", "clock_start": None, "oauth": oauth} | keys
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
    operator = live.staff(token=issuer.token(roles=["operator"]))
    await operator.get("/shards")
    await operator.post("/clock", {"jump_to": "2090-01-01T00:00:00Z"}, status=405)


async def test_only_a_current_token_that_the_issuer_signed_for_duly_is_taken(live, issuer):
    for token in (
        issuer.token(exp=time.time() - 1),
        issuer.token(exp=None),
        issuer.token(sub=None),
        issuer.token(sub="a\0b"),
        issuer.token(aud="another-api"),
        issuer.token(aud=None),
        issuer.token(iss="https://example.com"),
        issuer.token(algorithm="none"),
        issuer.token(key="a shared secret of enough length!", algorithm="HS256"),
        issuer.token(key=rsa.generate_private_key(65537, 2048)),
        "not.a.token",
    ):
        response = await live.user(token=token).request("GET", "/v1/user")
        assert (response.status_code, "www-authenticate" in response.headers) == (401, True)


async def test_live_a_scope_that_was_merely_asked_for_makes_nobody_service_or_staff(live, issuer):
    for client in ("app", "backend"):
        token = issuer.token(azp=client, scope="service operator support")
        assert (await live.user(token=token).get("/v1/user"))["id"] == "u1"
        await live.user(token=token).get("/v1/user", 403, user_id="u2")
        refusal = await live.staff(token=token).get("/shards", 403)
        assert "DULY_OAUTH__ROLES_CLAIM" in refusal["detail"]
    cognito = {"aud": None, "token_use": "access", "scope": "duly/service"}
    for token in (
        issuer.token(sub="backend", cid="backend", scp=["service"]),
        issuer.token(sub="7f3a", oid="7f3a", azp="backend", roles=["service"]),
        issuer.token(sub="backend", client_id="backend", **cognito),
    ):
        assert (await live.user(token=token).get("/v1/user", user_id="u2"))["id"] == "u2"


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


@needs_oauth_server
async def test_an_independent_servers_tokens_work_before_and_after_it_changes_its_key(
    empty_world, monkeypatch
):
    async def client(scope="service", resource="urn:duly"):
        form = {"grant_type": "client_credentials", "scope": scope, "resource": resource}
        granted = await world.http.post(f"{url}/token", data=form, auth=CLIENT)
        return world.user(token=granted.raise_for_status().json()["access_token"])

    world, url = empty_world, f"http://127.0.0.1:{(port := free_port())}"
    monkeypatch.setattr("daemon.api.tokens._BETWEEN_FETCHES_SECONDS", 0)
    await world.start(oauth={"issuer": url, "service_clients": [CLIENT[0]]})
    with oauth_server(port):
        old = await client()
        assert (await old.get("/v1/user", user_id="u7"))["id"] == "u7"
        await (await client(scope="support")).get("/v1/user", 403, user_id="u7")
        await (await client(resource="urn:another")).get("/v1/user", 401, user_id="u7")
    with oauth_server(port):
        await (await client()).get("/v1/user", user_id="u7")
        await old.get("/v1/user", 401, user_id="u7")


async def walk(client, ids=None, **params):
    """The status of every route or, given an id for each collection, of those that take one."""
    found = {}
    for path, verbs in (await client.get("/openapi.json"))["paths"].items():
        if ids and "{id}" not in path:  # one of the others would erase the client's own user
            continue
        an_id = (ids or {}).get(path.partition("/{")[0], uuid4())
        url = path.format(id=an_id, **IN_PATHS)
        for verb in verbs:
            body = BODIES.get(
                path.rpartition("/")[2], {"metadata": {}} if verb == "patch" else None
            )
            if path.startswith("/v1") and path.endswith("/approve"):
                body = {"approved_by": "Ben"}
            response = await client.request(verb, url, body, key=uuid4().hex, **params)
            found[verb, path] = response.status_code
    return found


def passed(statuses):
    return {route for route, status in statuses.items() if status not in (401, 403)}


async def test_no_route_takes_a_missing_expired_unsigned_or_misdirected_token(live, issuer):
    token = partial(issuer.token, azp="backend", roles=["service", "operator"])
    for bad in ("", token(exp=time.time() - 1), token(algorithm="none"), token(aud="another")):
        assert set((await walk(live.user(token=bad))).values()) == {401}
        assert passed(await walk(live.staff(token=bad))) == OPEN_ROUTES


async def test_no_route_takes_too_small_a_scope(world):
    for client in (world.staff(), world.staff("service")):
        assert passed(await walk(client)) == OPEN_ROUTES
    assert {route for route in passed(await walk(world.staff("support"))) if route[0] != "get"} == {
        ("post", "/parked/{id}/cancel"),
        ("post", "/payments/{id}/cancel"),
        ("post", "/payments/{id}/skip"),
        ("post", "/users/freeze"),
        ("post", "/calendars/{rail}/preview"),
    }
    for scopes in ((), ("operator", "support")):
        assert passed(await walk(world.user(token=world.token("u2", *scopes)), user_id="u1")) == {
            ("get", "/v1/rails")
        }


async def test_no_route_shows_or_changes_another_users_object(world):
    owner, service = world.user(), world.service()
    schedule = await owner.schedule("2027-01-05", {"every": "month"})
    batch = await service.post("/v1/batches", payroll([("22", "1001", 1000, "WORKER")]))
    await world.advance("2027-01-05")
    ids = {
        "/v1/schedules": schedule["id"],
        "/v1/payments": (await owner.payments(state="settled"))[0]["id"],
        "/v1/payment-methods": owner.card_id,
        "/v1/batches": batch["batch_id"],
        "/v1/notifications": (await owner.told())[0]["id"],
    }
    for stranger in (world.user("u2"), world.service("u2")):
        found = await walk(stranger, ids)
        assert {path.partition("/{")[0] for _, path in found} <= ids.keys()
        assert {route: s for route, s in found.items() if s not in (403, 404)} == {}
    assert (await owner.get(f"/v1/schedules/{schedule['id']}"))["status"] == "active"


async def test_sign_ins_ask_the_issuer_for_its_endpoints_once(issuer):
    discovery = Discovery(OAuth(issuer=issuer.url))
    found = [await discovery.endpoint(name) for name in ("jwks_uri", "jwks_uri", "token_endpoint")]
    assert (found, issuer.fetches) == ([f"{issuer.url}/keys"] * 2 + [None], 1)
