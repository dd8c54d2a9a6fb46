"""The stored objects that access depends on. The registry's client supplies them."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from apiserver.meta import Object

Value = TypeVar("Value", covariant=True)


class Current(Protocol[Value]):
    async def current(self) -> Value: ...


class Reader(Protocol):
    def derived(self, resource: str, derive: Callable[[list[Object]], Any]) -> Current[Any]: ...
    async def recent(self, resource: str, name: str, namespace: str = "") -> Object | None: ...
