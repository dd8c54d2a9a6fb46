"""The part of a strategy that reserves something for an object before it is stored, such as an address."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from apiserver.attributes import Attributes

# Called when an attempt ends: with True if it was stored, False if not, and None if storage could not say.
Finish = Callable[[bool | None], Awaitable[None]]


class Allocation(ABC):
    @abstractmethod
    async def reserve(self, attributes: Attributes) -> Finish | None:
        """Runs before the object is prepared and validated. It may fill in `attributes.new`."""
