"""The tokens that this server signs: those of service accounts, and those of a test's users."""

import base64
import math
import uuid
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from apiserver.auth.identities import (
    CREDENTIAL_ID,
    CredentialsError,
    account_groups,
    account_username,
    with_implied_group,
)
from apiserver.auth.keys import AccountKeys, PublicKey
from apiserver.client.protocols import Client
from apiserver.clock import Clock
from apiserver.codec import DecodeError, json
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.times import epoch_seconds
from apiserver.meta.users import User

if TYPE_CHECKING:
    from apiserver.auth.signatures import Signatures

# Upstream's allowance for clocks that differ. It applies to `exp`, `nbf` and `iat`, and to the deletionTimestamp of
# the object that a token is bound to.
_LEEWAY_SECONDS = 60
# Tokens whose signatures need no second check. Each takes about 2 kB.
_REMEMBERED = 4096
_LONGEST_JWT = 64 * 1024
_EXTRA_PREFIX = "authentication.kubernetes.io/"
_ACCOUNT_CLAIM = "kubernetes.io"
_LEGACY_ISSUER = "kubernetes/serviceaccount"
_LEGACY_PREFIX = "kubernetes.io/serviceaccount/"


class TokenError(CredentialsError):
    """Says why a token is refused, and never quotes it."""


class _Anchor(NamedTuple):
    """An object that a token is bound to. The token is invalid once that object is gone."""

    resource: str
    name: str
    namespace: str
    uid: str
    # In place of the uid: the token that a Secret must hold, in base64.
    token: str = ""


class _Claims(NamedTuple):
    user: User
    audiences: Sequence[str]
    anchors: Sequence[_Anchor]
    starts: float
    expires: float


class Tokens:
    def __init__(self, config: Config, clock: Clock, keys: AccountKeys, client: Client) -> None:
        self.keys = keys
        self.issuer = config.service_account_issuers[0]
        # The audiences that the API server itself accepts.
        self.audiences = config.api_audiences or config.service_account_issuers
        self._issuers = (*config.service_account_issuers, _LEGACY_ISSUER)
        self._clock = clock
        self._client = client
        self._verified: dict[str, _Claims] = {}

    def for_user(self, name: str, groups: Iterable[str]) -> str:
        """It never expires."""
        return self._issue({"sub": name, "aud": self.audiences, "groups": list(groups)})

    def for_account(
        self, account: Object, audiences: Sequence[str] = (), expires: int | None = None, bound: Object | None = None
    ) -> str:
        """`bound` has the name and the uid of a `pod` with its `node`, of a `secret` or of a `node`."""
        namespace, name, uid = (account["metadata"][field] for field in ("namespace", "name", "uid"))
        own = {"namespace": namespace, "serviceaccount": {"name": name, "uid": uid}, **(bound or {})}
        claims = {"sub": account_username(namespace, name), "aud": audiences or self.audiences, _ACCOUNT_CLAIM: own}
        return self._issue(claims if expires is None else {**claims, "exp": expires})

    def for_secret(self, account: Object, secret: str) -> str:
        """The token of a Secret of type service-account-token. It lasts as long as that Secret holds it."""
        namespace, name, uid = (account["metadata"][field] for field in ("namespace", "name", "uid"))
        facts = {
            "namespace": namespace,
            "secret.name": secret,
            "service-account.name": name,
            "service-account.uid": uid,
        }
        claims = {_LEGACY_PREFIX + key: value for key, value in facts.items()}
        return self._signatures.sign({"iss": _LEGACY_ISSUER, "sub": account_username(namespace, name), **claims})

    def published_keys(self) -> list[Object]:
        """The keys that verify tokens, as JSON Web Keys."""
        return self._signatures.web_keys()

    async def verify(self, token: str) -> tuple[User, Sequence[str]] | None:
        """Its user and its audiences, or None if it does not claim to be ours. Raises TokenError."""
        claims = self._verified.get(token) or self._read(token)
        if claims is None:
            return None
        now = self._clock.now()
        if now - _LEEWAY_SECONDS > claims.expires:
            raise TokenError("it has expired")
        if now + _LEEWAY_SECONDS < claims.starts:
            raise TokenError("it is not valid yet")
        for anchor in claims.anchors:
            if not await self._stands(anchor):
                raise TokenError(f"it is bound to {anchor.resource} {quote(anchor.name)}, which has been deleted")
        return claims.user, claims.audiences

    async def _stands(self, anchor: _Anchor) -> bool:
        found = await self._client.recent(anchor.resource, anchor.name, anchor.namespace)
        if found is None:
            return False
        if anchor.token:
            return "deletionTimestamp" not in found["metadata"] and found.get("data", {}).get("token") == anchor.token
        if found["metadata"].get("uid") != anchor.uid:
            return False
        deleted = found["metadata"].get("deletionTimestamp")
        return not deleted or self._clock.now() < epoch_seconds(deleted) + _LEEWAY_SECONDS

    def _issue(self, claims: Object) -> str:
        now = int(self._clock.now())
        return self._signatures.sign({"iss": self.issuer, "iat": now, "nbf": now, "jti": str(uuid.uuid4()), **claims})

    @cached_property
    def _signatures(self) -> "Signatures":
        # A server whose only client is the admin never needs PyJWT.
        from apiserver.auth.signatures import Signatures

        return Signatures(self.keys)

    def _read(self, token: str) -> _Claims | None:
        _, payload = unverified(token)
        if payload.get("iss") not in self._issuers:
            return None
        key = self._signatures.key_that_signed(token)
        if key is None:
            raise TokenError("none of this server's keys signed it")
        try:
            user, anchors = self._subject(payload, token, key)
            check_texts(payload, "sub", "jti")
            # A token that names no audience is for the API itself.
            audiences = self.audiences if payload["iss"] == _LEGACY_ISSUER else audiences_of(payload) or self.audiences
            starts = max(seconds_of(payload, "nbf", 0), seconds_of(payload, "iat", 0))
            claims = _Claims(user, audiences, anchors, starts, seconds_of(payload, "exp", math.inf))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise TokenError("its claims are malformed") from None
        if len(self._verified) >= _REMEMBERED:
            del self._verified[next(iter(self._verified))]
        self._verified[token] = claims
        return claims

    def _subject(self, payload: Object, token: str, key: PublicKey) -> tuple[User, list[_Anchor]]:
        if payload["iss"] == _LEGACY_ISSUER:
            return _legacy_account(payload, token)
        if _ACCOUNT_CLAIM in payload:
            return _account(payload)
        # A key that was given to verify service accounts must not be able to name any user and group.
        if key.id != self.keys.own.id:
            raise TokenError("it names no service account")
        return User(payload["sub"], with_implied_group(payload["sub"], payload["groups"])), []


def unverified(token: str) -> tuple[Object, Object]:
    """A JWT's header and claims, of which nothing is proven yet. Both are empty for any other token."""
    if len(token) > _LONGEST_JWT or token.count(".") != 2:
        return {}, {}
    try:
        header, claims = (json.decode(base64.urlsafe_b64decode(part + "==")) for part in token.split(".")[:2])
    except (ValueError, DecodeError):
        return {}, {}
    return (header, claims) if isinstance(header, dict) and isinstance(claims, dict) else ({}, {})


def audiences_of(claims: Object) -> list[str]:
    """Raises TokenError."""
    given = claims.get("aud")
    listed = given if isinstance(given, list) else [] if given is None else [given]
    if not all(isinstance(audience, str) for audience in listed):
        raise TokenError("its claim aud is neither a string nor a list of strings")
    return listed


def seconds_of(claims: Object, name: str, default: float) -> float:
    """A time claim. Raises TokenError."""
    value = claims.get(name)
    if value is None:
        return default
    if type(value) not in (int, float) or not abs(value) < 2**63:
        raise TokenError(f"its claim {name} is not a time")
    return int(value)


def check_texts(claims: Object, *names: str) -> None:
    """Raises TokenError."""
    for name in names:
        if not isinstance(claims.get(name), str | None):
            raise TokenError(f"its claim {name} is not a string")


def _account_user(namespace: str, account: str, uid: str, extra: dict[str, list[str]]) -> User:
    name = account_username(namespace, account)
    return User(name, with_implied_group(name, account_groups(namespace)), uid, dict(sorted(extra.items())))


def _legacy_account(payload: Object, token: str) -> tuple[User, list[_Anchor]]:
    keys = ("namespace", "secret.name", "service-account.name", "service-account.uid")
    namespace, secret, account, uid = (str(payload[_LEGACY_PREFIX + key]) for key in keys)
    anchors = [
        _Anchor("serviceaccounts", account, namespace, uid),
        _Anchor("secrets", secret, namespace, "", base64.b64encode(token.encode()).decode()),
    ]
    return _account_user(namespace, account, uid, {}), anchors


def _account(payload: Object) -> tuple[User, list[_Anchor]]:
    own = payload[_ACCOUNT_CLAIM]
    namespace = str(own["namespace"])
    account = own["serviceaccount"]
    anchors = [
        _Anchor(f"{kind}s", str(own[kind]["name"]), namespace, own[kind]["uid"])
        for kind in ("serviceaccount", "pod", "secret")
        if kind in own
    ]
    # A pod's node is named for information only.
    if "node" in own and "pod" not in own:
        anchors.append(_Anchor("nodes", str(own["node"]["name"]), "", own["node"]["uid"]))
    extra = {
        f"{_EXTRA_PREFIX}{kind}-{field}": [str(value)]
        for kind in ("node", "pod")
        for field, value in own.get(kind, {}).items()
    }
    if "jti" in payload:
        extra[CREDENTIAL_ID] = [f"JTI={payload['jti']}"]
    return _account_user(namespace, account["name"], account["uid"], extra), anchors
