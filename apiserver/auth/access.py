"""Decides who a request comes from, and whether it may go ahead."""

import hmac
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from apiserver.auth.credentials import Credentials
from apiserver.catalog.resources import Resource
from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.meta import Object, errors
from apiserver.meta.requests import Intent
from apiserver.meta.users import ADMIN, User

Value = TypeVar("Value", covariant=True)
ANONYMOUS = User("system:anonymous", ("system:unauthenticated",))
_PUBLIC_PATHS = ("healthz", "livez", "readyz", "version")


class Current(Protocol[Value]):
    async def current(self) -> Value: ...


class Reader(Protocol):
    """The objects that access depends on."""

    def derived(self, resource: str, derive: Callable[[list[Object]], Any]) -> Current[Any]: ...
    async def recent(self, resource: str, name: str, namespace: str = "") -> Object | None: ...


class Caller(Protocol):
    """What a request says of where it comes from."""

    @property
    def headers(self) -> Mapping[str, str]: ...
    @property
    def header_list(self) -> Sequence[tuple[str, str]]: ...
    def peer_certificate(self) -> Object | None: ...


class Access:
    def __init__(self, config: Config, clock: Clock, credentials: Credentials | None, reader: Reader) -> None:
        """Without credentials nobody signs in, and every caller is the admin."""
        self.credentials = credentials

    async def admit(self, caller: Caller, intent: Intent) -> User:
        """The user on whose behalf a request runs. Raises 401 or 403."""
        if not self.credentials:
            return ADMIN
        scheme, _, token = caller.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.encode(), self.credentials.admin_token.encode()):
            return ADMIN
        if not scheme and intent.verb in ("get", "head") and intent.path.split("/")[1] in _PUBLIC_PATHS:
            return ANONYMOUS
        raise errors.unauthorized()

    async def authorize_create(self, user: User, resource: Resource, namespace: str, name: str) -> None:
        """For an update or a patch that turns out to create."""
        if user is ANONYMOUS:
            raise errors.unauthorized()
