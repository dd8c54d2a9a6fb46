"""Verifies a JWT by its issuer's published keys, and maps its claims to a user.

Follows k8s.io/apiserver's plugin/pkg/authenticator/token/oidc.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jwt

from apiserver.auth.identities import CREDENTIAL_ID, signed_in
from apiserver.auth.oidc.configuration import (
    ALGORITHMS,
    AuthenticationConfiguration,
    JwtAuthenticator,
    Mapping,
    program,
)
from apiserver.auth.tokens import TokenError, audiences_of, check_texts, seconds_of, unverified
from apiserver.cel import EvaluationError, OverBudgetError
from apiserver.client.outbound import CallError, Outbound
from apiserver.clock import Clock
from apiserver.codec import DecodeError, json
from apiserver.meta import Object
from apiserver.meta.problems import quote
from apiserver.meta.users import User

log = logging.getLogger(__name__)
_FETCH_SECONDS = 10
# Upstream's allowance for an issuer whose clock is ahead.
_EARLY_SECONDS = 60


class JwtAuthenticators:
    def __init__(
        self,
        configuration: AuthenticationConfiguration,
        algorithms: Sequence[str] | None,
        clock: Clock,
        outbound: Outbound,
    ) -> None:
        """Without `algorithms`, all that are supported are taken."""
        self._clock = clock
        self._by_issuer = {
            each.issuer.url: (each, _KeySet(each, algorithms or ALGORITHMS, outbound)) for each in configuration.jwt
        }

    async def user_of(self, token: str) -> User | None:
        """None for a token of no known issuer. Raises TokenError."""
        header, claims = unverified(token)
        issuer = claims.get("iss")
        if not isinstance(issuer, str) or issuer not in self._by_issuer:
            return None
        authenticator, keys = self._by_issuer[issuer]
        await keys.verify(token, header)
        _check_claims(authenticator, claims, self._clock.now())
        user = _user(authenticator, claims)
        shown = {"username": user.name, "uid": user.uid, "groups": list(user.groups), "extra": user.extra}
        for rule in authenticator.user_validation_rules:
            _require(rule.expression, "user", shown, rule.message)
        return signed_in(user)


class _KeySet:
    """An issuer's keys. They are fetched for the first token, and again for a token that none of them verifies."""

    def __init__(self, authenticator: JwtAuthenticator, algorithms: Sequence[str], outbound: Outbound) -> None:
        self._algorithms = algorithms
        self._issuer = authenticator.issuer
        self._outbound = outbound
        self._keys: list[jwt.PyJWK] = []
        self._fetching = asyncio.Lock()
        self._fetches = 0

    async def verify(self, token: str, header: Object) -> None:
        if header.get("alg") not in self._algorithms:
            raise TokenError("its algorithm is not supported")
        if self._verifies(token, header):
            return
        fetches = self._fetches
        async with self._fetching:
            # Those who waited for a fetch share it.
            if fetches == self._fetches:
                await self._fetch()
                self._fetches += 1
        if not self._verifies(token, header):
            raise TokenError("no key of its issuer verifies it")

    def _verifies(self, token: str, header: Object) -> bool:
        for key in self._keys:
            if header.get("kid") in (None, "", key.key_id):
                with suppress(jwt.PyJWTError, TypeError):
                    jwt.api_jws.decode(token, key.key, self._algorithms)
                    return True
        return False

    async def _fetch(self) -> None:
        issuer = self._issuer
        url = issuer.discovery_url or issuer.url.removesuffix("/") + "/.well-known/openid-configuration"
        try:
            discovered = await self._outbound.get(url, issuer.certificate_authority, _FETCH_SECONDS)
            keys_url = discovered.get("jwks_uri")
            if discovered.get("issuer") != issuer.url or not str(keys_url).startswith("https://"):
                raise CallError(f"{url} names another issuer, or no jwks_uri with https")
            published = await self._outbound.get(str(keys_url), issuer.certificate_authority, _FETCH_SECONDS)
            self._keys = jwt.PyJWKSet.from_dict(published).keys
        except (CallError, jwt.PyJWTError, ValueError, TypeError, AttributeError) as error:
            log.warning("cannot get the keys of the issuer %s: %s", issuer.url, error)


def _check_claims(authenticator: JwtAuthenticator, claims: Object, now: float) -> None:
    check_texts(claims, "sub", "nonce")
    _seconds(claims, "iat")
    if now > _seconds(claims, "exp"):
        raise TokenError("it has expired")
    if now + _EARLY_SECONDS < _seconds(claims, "nbf"):
        raise TokenError("it is not valid yet")
    if set(audiences_of(claims)).isdisjoint(authenticator.issuer.audiences):
        raise TokenError("it is for another audience")
    for rule in authenticator.claim_validation_rules:
        if rule.expression:
            _require(rule.expression, "claims", claims, rule.message)
        elif claims.get(rule.claim) != rule.required_value:
            raise TokenError(f"its claim {quote(rule.claim)} does not have the required value")
    mappings = authenticator.claim_mappings
    if mappings.username.claim == "email" and claims.get("email_verified", True) is not True:
        raise TokenError("its email is not verified")
    elsewhere = claims.get("_claim_names")
    if isinstance(elsewhere, dict) and mappings.groups.claim in elsewhere:
        raise TokenError("its groups are a distributed claim, which is not supported")


def _seconds(claims: Object, name: str) -> float:
    """A time claim, or 0. Some issuers put the number in quotes, and go-oidc takes that."""
    value = claims.get(name)
    if isinstance(value, str):
        with suppress(DecodeError):
            value = json.decode(value.encode())
    return seconds_of({name: value}, name, 0)


def _user(authenticator: JwtAuthenticator, claims: Object) -> User:
    mappings = authenticator.claim_mappings
    name = _mapped(mappings.username, claims)
    if not isinstance(name, str) or not name:
        raise TokenError("it gives no username")
    uid = _mapped(mappings.uid, claims) if mappings.uid != Mapping() else ""
    if not isinstance(uid, str):
        raise TokenError("it gives no uid")
    # An expression's empty results are dropped, and a claim's are kept.
    groups = _texts(_mapped(mappings.groups, claims), keeps_empty=bool(mappings.groups.claim))
    groups = [(mappings.groups.prefix or "") + group for group in groups]
    extra = {}
    if isinstance(claims.get("jti"), str) and claims["jti"]:
        extra[CREDENTIAL_ID] = [f"JTI={claims['jti']}"]
    for mapping in mappings.extra:
        if values := _texts(_evaluate(mapping.value_expression, "claims", claims)):
            extra[mapping.key] = values
    return User((mappings.username.prefix or "") + name, tuple(groups), uid, extra)


def _mapped(mapping: Mapping, claims: Object) -> Any:
    if mapping.expression:
        return _evaluate(mapping.expression, "claims", claims)
    return claims.get(mapping.claim) if mapping.claim else None


def _texts(value: Any, keeps_empty: bool = False) -> list[str]:
    values = value if isinstance(value, list) else [] if value is None else [value]
    if not all(each is None or isinstance(each, str) for each in values):
        raise TokenError("a mapping gives neither a string nor a list of strings")
    return [each or "" for each in values if each or keeps_empty]


def _evaluate(source: str, variable: str, value: Object) -> Any:
    try:
        return program(source, variable).evaluate({variable: value})
    except (EvaluationError, OverBudgetError) as error:
        raise TokenError(f"the expression {quote(source)} fails: {error}") from None


def _require(source: str, variable: str, value: Object, message: str) -> None:
    if _evaluate(source, variable, value) is not True:
        raise TokenError(message or f"it fails the rule {quote(source)}")
