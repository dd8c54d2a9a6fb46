"""What is made from all the objects of a resource, such as the list of webhooks that every write is matched with."""

from collections.abc import Callable
from typing import Generic, TypeVar

from apiserver.client.protocols import Informer
from apiserver.meta import Object

Value = TypeVar("Value")


class Compiled(Generic[Value]):
    def __init__(self, informer: Informer, make: Callable[[list[Object]], Value]) -> None:
        self._informer = informer
        self._make = make
        self._version = -1
        self._value: Value | None = None

    async def current(self) -> Value | None:
        """None while there are no objects. It has at least this server's own writes."""
        await self._informer.sync()
        if self._version != self._informer.version:
            objects = self._informer.objects()
            self._value = self._make(objects) if objects else None
            self._version = self._informer.version
        return self._value
