"""Finds the namespace of a write."""

from apiserver.context import Context
from apiserver.meta import Object


async def find_namespace(context: Context, name: str) -> Object | None:
    """It may be shared, and must not be changed."""
    namespaces = context.informers.informer("namespaces")
    await namespaces.sync()
    # Another server may have created it a moment ago.
    return namespaces.get(name) or await context.client.get("namespaces", name)
