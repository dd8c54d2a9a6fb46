"""Bearer tokens: the admin's, and the signed ones of service accounts and other users."""

import base64
import hmac
import math
import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from apiserver.auth.credentials import Credentials, SigningKey
from apiserver.auth.identities import account_groups, account_username, with_implied_group
from apiserver.client.protocols import Client
from apiserver.clock import Clock
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.times import epoch_seconds
from apiserver.meta.users import ADMIN, User

# Both the issuer of tokens, and the audience of those that are meant for the API itself.
ISSUER = "https://kubernetes.default.svc"
API_AUDIENCES = (ISSUER,)
_ALGORITHM = "ES256"
# Upstream's: a token outlives by this long the deletionTimestamp of what it is bound to.
_DELETION_LEEWAY_SECONDS = 60
# Tokens whose signatures need no second check. Each takes about 2 kB.
_REMEMBERED = 4096
_EXTRA_PREFIX = "authentication.kubernetes.io/"
_ACCOUNT_CLAIM = "kubernetes.io"
_LEGACY_ISSUER = "kubernetes/serviceaccount"
_LEGACY_PREFIX = "kubernetes.io/serviceaccount/"


class TokenError(Exception):
    """Says why a token is refused, and never quotes it."""


class _Anchor(NamedTuple):
    """An object without which a token is void."""

    resource: str
    name: str
    namespace: str
    uid: str
    # In place of the uid: the token that a Secret must hold, in base64.
    token: str = ""


class _Claims(NamedTuple):
    user: User
    audiences: Sequence[str] = API_AUDIENCES
    expires: float = math.inf
    anchors: Sequence[_Anchor] = ()


class Tokens:
    def __init__(self, clock: Clock, credentials: Credentials | None, client: Client) -> None:
        self._clock, self._client = clock, client
        self._admin_token = credentials.admin_token.encode() if credentials else None
        self._key = credentials.signing_key if credentials else SigningKey()
        self._verified: dict[str, _Claims] = {}

    def for_user(self, name: str, groups: Iterable[str]) -> str:
        """It never expires."""
        return self._sign({"sub": name, "aud": API_AUDIENCES, "groups": list(groups)})

    def for_account(
        self,
        account: Object,
        audiences: Sequence[str] = API_AUDIENCES,
        expires: int | None = None,
        bound: Object | None = None,
    ) -> str:
        """`bound` has the name and the uid of a `pod` with its `node`, of a `secret` or of a `node`."""
        namespace, name, uid = (account["metadata"][field] for field in ("namespace", "name", "uid"))
        own = {"namespace": namespace, "serviceaccount": {"name": name, "uid": uid}, **(bound or {})}
        claims = {"sub": account_username(namespace, name), "aud": audiences, _ACCOUNT_CLAIM: own}
        return self._sign(claims if expires is None else {**claims, "exp": expires})

    def for_secret(self, account: Object, secret: str) -> str:
        """The token of a Secret of type service-account-token. It lasts as long as that Secret holds it."""
        import jwt

        namespace, name, uid = (account["metadata"][field] for field in ("namespace", "name", "uid"))
        facts = {
            "namespace": namespace,
            "secret.name": secret,
            "service-account.name": name,
            "service-account.uid": uid,
        }
        claims = {_LEGACY_PREFIX + key: value for key, value in facts.items()}
        subject = account_username(namespace, name)
        return jwt.encode({"iss": _LEGACY_ISSUER, "sub": subject, **claims}, self._key.private, _ALGORITHM)

    async def verify(self, token: str, audiences: Sequence[str] = API_AUDIENCES) -> tuple[User, list[str]]:
        """Whose the token is, and which of the audiences it is good for. Raises TokenError."""
        claims = self._verified.get(token) or self._read(token)
        if self._clock.now() >= claims.expires:
            raise TokenError("it has expired")
        accepted = [audience for audience in claims.audiences if audience in audiences]
        if not accepted:
            raise TokenError(f"it is for the audiences {quote(claims.audiences)}")
        for anchor in claims.anchors:
            if not await self._stands(anchor):
                raise TokenError(f"it is bound to {anchor.resource} {quote(anchor.name)}, which has been deleted")
        return claims.user, accepted

    async def _stands(self, anchor: _Anchor) -> bool:
        found = await self._client.recent(anchor.resource, anchor.name, anchor.namespace)
        if found is None:
            return False
        if anchor.token:
            return "deletionTimestamp" not in found["metadata"] and found.get("data", {}).get("token") == anchor.token
        if found["metadata"].get("uid") != anchor.uid:
            return False
        deleted = found["metadata"].get("deletionTimestamp")
        return not deleted or self._clock.now() < epoch_seconds(deleted) + _DELETION_LEEWAY_SECONDS

    def _sign(self, claims: Object) -> str:
        import jwt

        now = int(self._clock.now())
        common = {"iss": ISSUER, "iat": now, "nbf": now, "jti": str(uuid.uuid4())}
        return jwt.encode({**common, **claims}, self._key.private, _ALGORITHM)

    def _read(self, token: str) -> _Claims:
        if self._admin_token and hmac.compare_digest(token.encode(), self._admin_token):
            return _Claims(ADMIN)
        if token.count(".") != 2:
            raise TokenError
        import jwt

        try:
            # Times are left to `verify`, which goes by the server's clock and not the system's.
            payload = jwt.decode(
                token,
                self._key.private.public_key(),
                [_ALGORITHM],
                {"verify_exp": False, "verify_nbf": False, "verify_iat": False, "verify_aud": False},
                issuer=[ISSUER, _LEGACY_ISSUER],
            )
            if payload["iss"] == _LEGACY_ISSUER:
                claims = _legacy_claims(payload, token)
            elif _ACCOUNT_CLAIM in payload:
                claims = _account_claims(payload)
            else:
                claims = _user_claims(payload)
        except (jwt.InvalidTokenError, LookupError, RecursionError):
            raise TokenError from None
        if len(self._verified) >= _REMEMBERED:
            del self._verified[next(iter(self._verified))]
        self._verified[token] = claims
        return claims


def _user_claims(payload: Object) -> _Claims:
    user = User(payload["sub"], with_implied_group(payload["sub"], payload["groups"]))
    return _Claims(user, payload["aud"], payload.get("exp", math.inf))


def _legacy_claims(payload: Object, token: str) -> _Claims:
    keys = ("namespace", "secret.name", "service-account.name", "service-account.uid")
    namespace, secret, account, uid = (payload[_LEGACY_PREFIX + key] for key in keys)
    name = account_username(namespace, account)
    anchors = [
        _Anchor("serviceaccounts", account, namespace, uid),
        _Anchor("secrets", secret, namespace, "", base64.b64encode(token.encode()).decode()),
    ]
    return _Claims(User(name, with_implied_group(name, account_groups(namespace)), uid), anchors=anchors)


def _account_claims(payload: Object) -> _Claims:
    own = payload[_ACCOUNT_CLAIM]
    namespace, account = own["namespace"], own["serviceaccount"]
    anchors = [
        _Anchor(f"{kind}s", own[kind]["name"], namespace, own[kind]["uid"])
        for kind in ("serviceaccount", "pod", "secret")
        if kind in own
    ]
    # A pod's node is named for information only.
    if "node" in own and "pod" not in own:
        anchors.append(_Anchor("nodes", own["node"]["name"], "", own["node"]["uid"]))
    extra = {f"{kind}-{field}": value for kind in ("node", "pod") for field, value in own.get(kind, {}).items()}
    extra["credential-id"] = f"JTI={payload['jti']}"
    name = account_username(namespace, account["name"])
    groups = with_implied_group(name, account_groups(namespace))
    user = User(name, groups, account["uid"], {_EXTRA_PREFIX + key: [extra[key]] for key in sorted(extra)})
    return _Claims(user, payload["aud"], payload.get("exp", math.inf), anchors)
