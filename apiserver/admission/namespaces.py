"""Finds the namespace of a write."""

from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError


async def find_namespace(context: Context, name: str) -> Object | None:
    """It may be shared, and must not be changed."""
    namespaces = context.informers.informer("namespaces")
    try:
        await namespaces.sync()
        known = namespaces.get(name)
    except ApiError:
        known = None  # One namespace that cannot be decoded must not stop the writes in all the others.
    # Another server may have created it a moment ago.
    return known or await context.client.get("namespaces", name)
