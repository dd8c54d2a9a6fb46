"""Authenticates a bearer token. The kinds of token are tried in upstream's order."""

import hmac
from collections.abc import Sequence
from typing import TYPE_CHECKING

from apiserver.auth.bootstrap_tokens import bootstrap_user
from apiserver.auth.credentials import Credentials
from apiserver.auth.tokens import TokenError, Tokens
from apiserver.client.outbound import Outbound
from apiserver.client.protocols import Client
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta.problems import quote
from apiserver.meta.users import ADMIN, User

if TYPE_CHECKING:
    from apiserver.auth.oidc.authenticator import JwtAuthenticators


class BearerTokens:
    def __init__(
        self,
        config: Config,
        clock: Clock,
        credentials: Credentials | None,
        signed: Tokens,
        client: Client,
        outbound: Outbound,
    ) -> None:
        self._clock = clock
        self._client = client
        self._signed = signed
        self._admin_token = credentials.admin_token.encode() if credentials else None
        self._static = credentials.static_tokens if credentials else {}
        self._takes_bootstrap_tokens = config.bootstrap_token_auth
        self._external: JwtAuthenticators | None = None
        if credentials and credentials.authentication:
            from apiserver.auth.oidc import authenticator

            algorithms = config.oidc.signing_algorithms if config.oidc else None
            self._external = authenticator.JwtAuthenticators(credentials.authentication, algorithms, clock, outbound)

    async def verify(self, token: str, audiences: Sequence[str] = ()) -> tuple[User, list[str]]:
        """Its user, and which of the audiences it is good for. They default to the API's own. Raises TokenError."""
        found = await self._identify(token)
        if found is None:
            raise TokenError
        user, own_audiences = found
        accepted = [audience for audience in own_audiences if audience in (audiences or self._signed.audiences)]
        if not accepted:
            raise TokenError(f"it is for the audiences {quote(own_audiences)}")
        return user, accepted

    async def _identify(self, token: str) -> tuple[User, Sequence[str]] | None:
        """Only a token that we signed names its audiences. Any other is for the API alone."""
        user = self._static.get(token)
        if self._admin_token and hmac.compare_digest(token.encode(errors="replace"), self._admin_token):
            user = ADMIN
        if not user and (signed := await self._signed.verify(token)):
            return signed
        if not user and self._takes_bootstrap_tokens:
            user = await bootstrap_user(token, self._client, self._clock.now())
        if not user and self._external:
            user = await self._external.user_of(token)
        return (user, self._signed.audiences) if user else None
