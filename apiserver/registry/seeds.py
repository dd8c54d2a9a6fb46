"""Stores the objects that every cluster has from the start."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from apiserver.auth.reconciliation import AUTO_UPDATE, reconciled
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.names import new_uid
from apiserver.meta.times import timestamp
from apiserver.registry.registry import Registry
from apiserver.storage.protocol import ConflictError

# Few tests ever look at these, and storing their 170 objects would double the cost of a cluster.
# The resources of one set are stored together.
_DEFERRED = (
    (
        "apiservices.apiregistration.k8s.io",
        "flowschemas.flowcontrol.apiserver.k8s.io",
        "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
    ),
    (
        "clusterroles.rbac.authorization.k8s.io",
        "clusterrolebindings.rbac.authorization.k8s.io",
        "roles.rbac.authorization.k8s.io",
        "rolebindings.rbac.authorization.k8s.io",
    ),
)
Seeds = Iterable[tuple[str, Object]]


async def seed(registry: Registry, objects: Seeds, created: str = "") -> None:
    """Takes each object with its resource's name, complete and in normal form, and stores it if it is absent.

    A default role or binding that exists gains what it lacks.
    They skip the pipeline, so that no schema is compiled before the server is ready.
    """
    created = created or timestamp(registry.clock.now())
    for resource, obj in objects:
        await _store(registry, resource, obj, created)


async def seed_together(registry: Registry, objects: Seeds) -> None:
    """As `seed`, for a store that waits for a disk. Writes that are under way at once share that wait."""
    created = timestamp(registry.clock.now())
    writes = [_store(registry, resource, obj, created) for resource, obj in objects]
    for outcome in await asyncio.gather(*writes, return_exceptions=True):
        if outcome:
            raise outcome


async def seed_new_memory(registry: Registry, objects: Seeds) -> None:
    """As `seed`, for a store that is empty and this server's alone.

    The objects of a few resources are stored only when one of those is first read or written. Until then their
    informers are empty.
    """
    created = timestamp(registry.clock.now())
    remaining = list(objects)
    for resources in _DEFERRED:
        _defer(registry, resources, [each for each in remaining if each[0] in resources], created)
        remaining = [each for each in remaining if each[0] not in resources]
    await seed(registry, remaining, created)


def _defer(registry: Registry, resources: tuple[str, ...], objects: Seeds, created: str) -> None:
    collections = [registry.find_for_server(resource) for resource in resources]

    async def store_deferred() -> None:
        await seed(registry, objects, created)
        await registry.feed.reach(registry.feed.last_written)
        for collection in collections:
            collection.before_first_use = None

    for collection in collections:
        collection.before_first_use = store_deferred


async def _store(registry: Registry, resource: str, obj: Object, created: str) -> None:
    collection = registry.find_for_server(resource)
    key = collection.key(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])
    record = collection.cacher.contents.records.get(key)
    if record is None:
        wanted = {"apiVersion": collection.resource.api_version, "kind": collection.resource.kind}
        wanted |= _stamped(obj, created)
    elif AUTO_UPDATE in obj["metadata"].get("annotations", ()):
        stored = json.decode(record.value)
        if (wanted := reconciled(stored, obj)) == stored:
            return
    else:
        return
    value, _ = json.encode_stored(wanted)
    with suppress(ConflictError):
        collection.cacher.note_write(await registry.store.put(key, value, expected=record.revision if record else 0))


def _stamped(obj: Object, now: str) -> Object:
    metadata = {**obj["metadata"], "uid": obj["metadata"].get("uid") or new_uid(), "creationTimestamp": now}
    stamped = {**obj, "metadata": metadata}
    if conditions := obj.get("status", {}).get("conditions"):
        stamped["status"] = {
            **obj["status"],
            "conditions": [{"lastTransitionTime": now, **each} for each in conditions],
        }
    return stamped
