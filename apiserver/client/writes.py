"""Writes that many controllers make. Each fails with a conflict if the object has changed since it was read."""

from apiserver.client.objects import key_of, with_metadata
from apiserver.client.protocols import Client
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions


async def save(client: Client, resource: str, obj: Object, changed: Object) -> Object:
    """Stores a changed copy of an object, unless the two are equal."""
    return obj if changed == obj else await client.update(resource, changed)


async def set_owners(client: Client, resource: str, obj: Object, owners: list[Object]) -> Object:
    return await client.update(resource, with_metadata(obj, ownerReferences=owners))


async def drop_finalizer(client: Client, resource: str, obj: Object, finalizer: str) -> Object:
    rest = [name for name in obj["metadata"].get("finalizers", ()) if name != finalizer]
    return await client.update(resource, with_metadata(obj, finalizers=rest))


async def remove(client: Client, resource: str, obj: Object, *, grace_seconds: int | None = None) -> None:
    """Deletes the object of this uid if it is still there, changed or not. Its dependents follow in the background."""
    namespace, name = key_of(obj)
    options = DeleteOptions(uid=obj["metadata"]["uid"], propagation="Background", grace_seconds=grace_seconds)
    try:
        await client.delete(resource, name, namespace, options)
    except ApiError as error:
        if error.reason not in ("NotFound", "Conflict"):
            raise
