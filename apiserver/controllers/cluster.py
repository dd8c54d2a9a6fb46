"""How a controller reads and writes. Every read has this server's own writes, so none need be waited for."""

import hashlib
from contextlib import suppress

import msgspec

from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.records import NAME, NAMESPACE, Record
from apiserver.catalog.normalise import normalise
from apiserver.codec import json
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.options import DeleteOptions
from apiserver.meta.selectors import LabelSelector, parse_fields
from apiserver.meta.times import timestamp
from apiserver.registry import bodies, writes
from apiserver.registry.client import LocalClient
from apiserver.registry.subresources import Action

# A namespace and a name.
Key = tuple[str, str]
_LONGEST_MESSAGE = 1024


class Owner(msgspec.Struct, rename="camel", frozen=True, gc=False):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class Identity(msgspec.Struct, rename="camel", gc=False):
    """The part of an object's metadata that says how long it lives."""

    uid: str = ""
    owner_references: tuple[Owner, ...] = ()
    finalizers: tuple[str, ...] = ()
    deletion_timestamp: str | None = None


class _Envelope(msgspec.Struct, gc=False):
    metadata: Identity


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


def identity(record: Record) -> Identity:
    """A fraction of the cost of decoding the object."""
    return _decode_envelope(record.value).metadata


def may_be_deleting(record: Record) -> bool:
    return b'"deletionTimestamp":"' in record.value


def record_key(record: Record) -> Key:
    return record.fields[NAMESPACE], record.fields[NAME]


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def annotation(obj: Object, key: str, absent: str = "") -> str:
    return str(obj["metadata"].get("annotations", {}).get(key, absent))


def annotated(obj: Object, more: dict[str, str]) -> Object:
    return {**obj, "metadata": {**obj["metadata"], "annotations": {**obj["metadata"].get("annotations", {}), **more}}}


def reference_to(obj: Object) -> Object:
    named = {name: obj["metadata"][name] for name in ("namespace", "name", "uid") if name in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **named}


def with_condition(conditions: list[Object], wanted: Object, now: float) -> list[Object]:
    """A copy that has this condition. Its time of transition moves only if its status does."""
    known = next((found for found in conditions if found["type"] == wanted["type"]), None)
    since = known.get("lastTransitionTime") if known and known["status"] == wanted["status"] else None
    stamped = {"lastTransitionTime": since or timestamp(now), **wanted}
    return [stamped if found is known else found for found in conditions] if known else [*conditions, stamped]


class Cluster(LocalClient):
    """A write of an object that was read earlier fails with a conflict if the object has changed since."""

    async def records(
        self, resource: str, namespace: str = "", *, labels: LabelSelector = (), fields: str = ""
    ) -> list[Record]:
        collection = self.registry.find(resource)
        cacher, selection = collection.cacher, collection.selection(namespace, labels, parse_fields(fields))
        if await cacher.reach(cacher.last_written, patient=False):
            return cacher.contents.select(selection, "", 0, {})[0]
        return (await list_from_storage(cacher.store, cacher.decode, selection)).records

    async def objects(
        self, resource: str, namespace: str = "", *, labels: LabelSelector = (), fields: str = ""
    ) -> list[Object]:
        return [record.decode() for record in await self.records(resource, namespace, labels=labels, fields=fields)]

    def cached(self, resource: str, namespace: str = "", *, fields: str = "") -> list[Record]:
        """What the cacher holds at this moment, for deciding what to look at."""
        collection = self.registry.find(resource)
        selection = collection.selection(namespace, (), parse_fields(fields))
        return collection.cacher.contents.select(selection, "", 0, {})[0]

    async def act(self, resource: str, body: Object, subresource: str) -> None:
        """Posts to a subresource that stores nothing of its own, such as /binding."""
        namespace, name = key_of(body)
        call = self.call(resource, name, namespace, subresource)
        action = call.collection.handler(subresource)
        assert isinstance(action, Action)
        await writes.act(call, action, bodies.accept(call, body, []))

    async def set_status(self, resource: str, obj: Object, status: Object) -> Object:
        status = normalise(self.registry.find(resource).resource.schema.fields["status"].schema, status)
        return obj if status == obj["status"] else await self.update(resource, {**obj, "status": status}, "status")

    async def save(self, resource: str, obj: Object, changed: Object) -> Object:
        """Stores a changed copy of an object, unless the two are equal."""
        return obj if changed == obj else await self.update(resource, changed)

    async def remove(self, resource: str, obj: Object, *, grace_seconds: int | None = None) -> None:
        """Deletes this very object, if it is still there. Its dependents follow in the background."""
        namespace, name = key_of(obj)
        options = DeleteOptions(uid=obj["metadata"]["uid"], propagation="Background", grace_seconds=grace_seconds)
        try:
            await self.delete(resource, name, namespace, options)
        except ApiError as error:
            if error.reason not in ("NotFound", "Conflict"):
                raise

    async def set_owners(self, resource: str, obj: Object, owners: list[Object]) -> Object:
        return await self.update(resource, {**obj, "metadata": {**obj["metadata"], "ownerReferences": owners}})

    async def drop_finalizer(self, resource: str, obj: Object, finalizer: str) -> None:
        rest = [name for name in obj["metadata"].get("finalizers", ()) if name != finalizer]
        await self.update(resource, {**obj, "metadata": {**obj["metadata"], "finalizers": rest}})

    async def warn(self, obj: Object, reason: str, message: str) -> None:
        """Records an Event, once for each object and message."""
        digest = hashlib.sha256(json.encode([obj["metadata"]["uid"], reason, message])).hexdigest()[:16]
        (namespace, name), now = key_of(obj), timestamp(self.registry.clock.now())
        event = {
            "metadata": {"namespace": namespace or "default", "name": f"{name[:200]}.{digest}"},
            "involvedObject": reference_to(obj),
            "type": "Warning",
            "reason": reason,
            "message": message[:_LONGEST_MESSAGE],
            "source": {"component": self._field_manager},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(ApiError):
            await self.create("events", event)
