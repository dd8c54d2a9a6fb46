"""Stores the objects that every cluster has from the start."""

from collections.abc import Iterable
from contextlib import suppress

from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.names import new_uid
from apiserver.meta.times import timestamp
from apiserver.registry.registry import Registry
from apiserver.storage.protocol import ConflictError


async def seed(registry: Registry, objects: Iterable[tuple[str, Object]]) -> None:
    """Takes each object with its resource's name, complete and in normal form, and stores it if it is absent.

    They skip the pipeline, so that no schema is compiled before the server is ready.
    """
    created = timestamp(registry.clock.now())
    for resource, obj in objects:
        collection = registry.find(resource)
        metadata = {**obj["metadata"], "uid": new_uid(), "creationTimestamp": created}
        key = collection.key(metadata.get("namespace", ""), metadata["name"])
        if key not in collection.cacher.contents.records:
            kind = {"apiVersion": collection.resource.api_version, "kind": collection.resource.kind}
            value, _ = json.encode_stored({**kind, **obj, "metadata": metadata})
            with suppress(ConflictError):
                collection.cacher.note_write(await registry.store.put(key, value, expected=0))
