"""Stores the objects that every cluster has from the start."""

from collections.abc import Iterable
from contextlib import suppress

from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.names import new_uid
from apiserver.meta.times import timestamp
from apiserver.registry.registry import Registry
from apiserver.storage.protocol import ConflictError

# Few tests ever look at these, and storing their forty objects would add a quarter to the cost of a cluster.
_DEFERRED = (
    "apiservices.apiregistration.k8s.io",
    "flowschemas.flowcontrol.apiserver.k8s.io",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
)


async def seed(registry: Registry, objects: Iterable[tuple[str, Object]], created: str = "") -> None:
    """Takes each object with its resource's name, complete and in normal form, and stores it if it is absent.

    They skip the pipeline, so that no schema is compiled before the server is ready.
    """
    created = created or timestamp(registry.clock.now())
    for resource, obj in objects:
        collection = registry.find(resource)
        key = collection.key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
        if key not in collection.cacher.contents.records:
            kind = {"apiVersion": collection.resource.api_version, "kind": collection.resource.kind}
            value, _ = json.encode_stored({**kind, **_stamped(obj, created)})
            with suppress(ConflictError):
                collection.cacher.note_write(await registry.store.put(key, value, expected=0))


async def seed_new_memory(registry: Registry, objects: Iterable[tuple[str, Object]]) -> None:
    """As `seed`, for a store that is empty and this server's alone.

    The objects of a few resources are stored only when one of those is first read or written. Until then their
    informers are empty.
    """
    created = timestamp(registry.clock.now())
    everything = list(objects)
    deferred = [each for each in everything if each[0] in _DEFERRED]
    collections = [registry.find(resource) for resource in _DEFERRED]

    async def store_deferred() -> None:
        await seed(registry, deferred, created)
        await registry.feed.reach(registry.feed.last_written)
        for collection in collections:
            collection.before_first_use = None

    for collection in collections:
        collection.before_first_use = store_deferred
    await seed(registry, [each for each in everything if each[0] not in _DEFERRED], created)


def _stamped(obj: Object, now: str) -> Object:
    metadata = {**obj["metadata"], "uid": obj["metadata"].get("uid") or new_uid(), "creationTimestamp": now}
    stamped = {**obj, "metadata": metadata}
    if conditions := obj.get("status", {}).get("conditions"):
        stamped["status"] = {
            **obj["status"],
            "conditions": [{"lastTransitionTime": now, **each} for each in conditions],
        }
    return stamped
