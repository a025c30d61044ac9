"""OAuth 2.0 access tokens (RFC 9068): checked against an issuer's JWKS, or a sandbox's own key."""

import math
import time
from dataclasses import dataclass
from typing import Any

import httpx
import jwt
import orjson
import structlog
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from daemon.api import grants
from daemon.api.grants import Scope as Scope
from daemon.errors import why_unreachable
from daemon.fields import check_user_id
from daemon.sandbox import local_keys
from daemon.settings.general import OAuth, Settings
from daemon.settings.modes import is_safe_url
from gateway.errors import OutcomeUnknown
from gateway.http_pool import shared_tls_context

log = structlog.get_logger()

SANDBOX_ISSUER = "duly-sandbox"
SANDBOX_TOKEN_SECONDS = 24 * 3600
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
_BETWEEN_FIRST_TRIES_SECONDS = 60
_KEYS_FRESH_SECONDS = 600
_BETWEEN_FETCHES_SECONDS = 2
_FETCH_SECONDS = 5


class BadToken(Exception):
    """A token was refused. The message says why, and is shown to the caller."""


@dataclass(frozen=True, slots=True)
class Caller:
    """The bearer of a verified token."""

    subject: str
    scopes: frozenset[str]
    expires_at: float

    @property
    def staff_name(self) -> str | None:
        """The caller's name in the audit log, or None if they are not staff."""
        scope = next((s for s in (Scope.OPERATOR, Scope.SUPPORT) if s in self.scopes), None)
        return scope and f"{scope}:{self.subject}"

    @property
    def is_service(self) -> bool:
        return Scope.SERVICE in self.scopes


def sandbox_token(settings: Settings, subject: str, scopes: list[Scope]) -> str:
    """Sign a token with the sandbox's own key."""
    now = int(time.time())
    claims = {"iss": SANDBOX_ISSUER, "aud": settings.oauth.audience, "sub": subject}
    lifetime = {"iat": now, "exp": now + SANDBOX_TOKEN_SECONDS}
    key = local_keys.signing_key(settings.data_dir)
    return jwt.encode({**claims, **lifetime, "scope": " ".join(scopes)}, key, "EdDSA")


def lacks_role(settings: Settings, *roles: Scope) -> str:
    """Say what a token that was refused as staff's must have."""
    either = " or ".join(roles)
    if settings.trusts_scopes:
        return f"This needs a token with the scope {either}."
    return (
        f"This needs the role {either}, in the token's claim `{settings.oauth.roles_claim}`. "
        "Assign it at the issuer, or name another claim in DULY_OAUTH__ROLES_CLAIM."
    )


class Verifier:
    """Checks access tokens, and works out what each caller may do."""

    def __init__(self, settings: Settings) -> None:
        self._oauth = settings.oauth
        self._trusts_scopes = settings.trusts_scopes
        self._issuer_keys = IssuerKeys(settings.oauth)
        self.discovery = Discovery(settings.oauth)
        self._sandbox_key: Ed25519PrivateKey | None = None
        if settings.is_sandbox:
            self._sandbox_key = local_keys.signing_key(settings.data_dir)

    @property
    def lacks_keys(self) -> bool:
        return self._issuer_keys.has_only_failed

    async def fetch_first_keys(self) -> None:
        """Fetch the issuer's keys without waiting for a caller, and go on until there are some."""
        while self._oauth.issuer:
            if await self._issuer_keys.are_known():
                return
            await trio.sleep(_BETWEEN_FIRST_TRIES_SECONDS)

    async def verify(self, token: str) -> Caller:
        try:
            claims = await self._claims(token)
            if not grants.is_for_audience(claims, self._oauth.audience):
                raise BadToken(
                    f"This must be an access token for the audience {self._oauth.audience}."
                )
            return Caller(check_user_id(claims["sub"]), self._scopes(claims), float(claims["exp"]))
        except jwt.ExpiredSignatureError:
            raise BadToken("The token has expired. Get a new one.") from None
        except (jwt.PyJWTError, ValueError, TypeError):
            raise BadToken("This is not a token from the issuer that Duly trusts.") from None

    def _scopes(self, claims: grants.Claims) -> frozenset[str]:
        scopes = grants.granted_scopes(claims, self._oauth)
        if self._trusts_scopes or (self._sandbox_key and claims["iss"] == SANDBOX_ISSUER):
            scopes |= grants.requested_scopes(claims, self._oauth.audience)
        return scopes

    async def _claims(self, token: str) -> dict[str, Any]:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        issuer = unverified["payload"].get("iss")
        if self._sandbox_key and issuer == SANDBOX_ISSUER:
            key = self._sandbox_key.public_key()
        elif issuer and issuer == self._oauth.issuer:
            key = await self._issuer_keys.find(unverified["header"].get("kid"))
        else:
            raise jwt.InvalidIssuerError
        return jwt.decode(
            token,
            key,
            _ALGORITHMS,
            issuer=issuer,
            # An issuer's clock may run ahead of ours, which says nothing against its token.
            # The audience is checked by the caller, since not every issuer gives it as `aud`.
            options={"require": ["exp", "sub"], "verify_iat": False, "verify_aud": False},
        )


class IssuerKeys:
    """A cache of the issuer's signing keys.

    They are fetched again when they are old or a token names an unknown one, but never in a storm.
    """

    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._keys: dict[str | None, Any] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._lock = trio.Lock()

    @property
    def has_only_failed(self) -> bool:
        return not self._keys and self._tried_at > self._fetched_at

    async def are_known(self) -> bool:
        if not self._keys:
            await self._refresh()
        return bool(self._keys)

    async def find(self, key_id: str | None) -> Any:
        stale = trio.current_time() - self._fetched_at > _KEYS_FRESH_SECONDS
        if key_id not in self._keys or (stale and not self._lock.locked()):
            await self._refresh()
        if key_id in self._keys:
            return self._keys[key_id]
        if self._tried_at > self._fetched_at:
            raise OutcomeUnknown("the issuer's keys could not be fetched")
        raise jwt.InvalidKeyError

    async def _refresh(self) -> None:
        async with self._lock:
            if trio.current_time() - self._tried_at < _BETWEEN_FETCHES_SECONDS:
                return
            try:
                with trio.fail_after(_FETCH_SECONDS):
                    keys = await self.fetch()
            except Exception as error:  # the keys that we have stay in use
                log.error("the issuer's keys could not be fetched", cause=why_unreachable(error))
                self._tried_at = trio.current_time()
                return
            self._keys = {key.key_id: key.key for key in keys if key.public_key_use != "enc"}
            if len(self._keys) == 1:  # then a token need not name it
                self._keys[None] = next(iter(self._keys.values()))
            self._fetched_at = self._tried_at = trio.current_time()

    async def fetch(self) -> list[jwt.PyJWK]:
        url = self._oauth.jwks_url or (await discover(self._oauth))["jwks_uri"]
        return jwt.PyJWKSet.from_dict(await ask_issuer("GET", str(url))).keys


class Discovery:
    """A cache of the issuer's OpenID configuration, since anyone at all can begin to sign in."""

    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._configuration: dict[str, Any] = {}
        self._again_at = -math.inf
        self._lock = trio.Lock()

    async def endpoint(self, name: str) -> str | None:
        async with self._lock:
            if trio.current_time() >= self._again_at:
                seconds = _KEYS_FRESH_SECONDS
                try:
                    self._configuration = dict(await discover(self._oauth))
                except (httpx.HTTPError, ValueError, TypeError) as error:
                    log.error("the issuer could not be discovered", cause=why_unreachable(error))
                    seconds = _BETWEEN_FETCHES_SECONDS
                self._again_at = trio.current_time() + seconds
        url = str(self._configuration.get(name, ""))
        return url if is_safe_url(url) else None


async def discover(oauth: OAuth) -> Any:
    """Fetch the issuer's OpenID configuration."""
    return await ask_issuer(
        "GET", f"{str(oauth.issuer).rstrip('/')}/.well-known/openid-configuration"
    )


async def ask_issuer(method: str, url: str, **sent: Any) -> Any:
    if not is_safe_url(url):
        raise ValueError(f"{url} is not https")
    async with httpx.AsyncClient(timeout=_FETCH_SECONDS, verify=shared_tls_context()) as client:
        return orjson.loads((await client.request(method, url, **sent)).raise_for_status().content)
