"""Finds the namespace of a write."""

from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError


class Namespaces:
    def __init__(self, context: Context) -> None:
        self._client = context.client
        self._informer = context.informers.informer("namespaces")

    async def find(self, name: str) -> Object | None:
        """It may be shared, and must not be changed."""
        try:
            await self._informer.sync()
            known = self._informer.get(name)
        except ApiError:
            known = None  # One namespace that cannot be decoded must not stop the writes in all the others.
        # Another server may have created it a moment ago.
        return known or await self._client.get("namespaces", name)
