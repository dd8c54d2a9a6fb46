"""Stores the objects that every cluster has from the start."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from apiserver.auth.reconciliation import AUTO_UPDATE, reconciled
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.names import new_uid
from apiserver.meta.times import timestamp
from apiserver.registry.collection import Collection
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
    at_once: list[tuple[str, Object]] = []
    deferred: dict[str, list[tuple[str, Object]]] = {}
    for resources in _DEFERRED:
        together: list[tuple[str, Object]] = []
        deferred |= dict.fromkeys(resources, together)
        _defer(registry, resources, together, created)
    for each in objects:
        deferred.get(each[0], at_once).append(each)
    await seed(registry, at_once, created)


def _defer(registry: Registry, resources: tuple[str, ...], objects: Seeds, created: str) -> None:
    async def store_deferred() -> None:
        collections = [registry.find_for_server(resource) for resource in resources]
        await seed(registry, objects, created)
        await registry.feed.reach(registry.feed.last_written)
        for collection in collections:
            collection.before_first_use = None

    def hold(collection: Collection) -> None:
        if collection.resource.name in resources:
            collection.before_first_use = store_deferred

    for collection in registry.awake:
        hold(collection)
    registry.on_wake.append(hold)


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
    value, offset = json.encode_stored(wanted)
    if record is None:
        collection.expect(key, value, offset, wanted)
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
