"""The `client.protocols.Client` of the server's own parts, which calls the registry without HTTP."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from apiserver.cacher import reads
from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.records import Record
from apiserver.catalog.normalise import normalise
from apiserver.catalog.resources import Catalog, Resource
from apiserver.codec import json
from apiserver.meta import Object, errors
from apiserver.meta.options import DeleteOptions
from apiserver.meta.selectors import parse_fields, parse_labels
from apiserver.meta.users import SYSTEM, Author, User
from apiserver.registry import bodies, deletes, patches, queries, seeds, writes
from apiserver.registry.calls import Call
from apiserver.registry.partial_decoding import without_managed_fields
from apiserver.registry.registry import Registry
from apiserver.registry.subresources import Action, Projection
from apiserver.turns import give_way


def as_object(answer: Record | Object) -> Object:
    return answer.decode() if isinstance(answer, Record) else answer


class LocalClient:
    def __init__(
        self,
        registry: Registry,
        user: User = SYSTEM,
        field_manager: str = "kube-apiserver",
        *,
        is_internal: bool = False,
        component: str = "",
    ) -> None:
        """A client that `is_internal` also reaches the built-in resources that the release does not serve.

        `component` is whom the journal names for its writes. By default that is the field manager.
        """
        self._registry = registry
        self._user = user
        self._field_manager = field_manager
        self._component = component or field_manager
        self._guard: Callable[[], None] | None = None
        self._shows_managers = True
        self._find = registry.find_for_server if is_internal else registry.find
        self._find_resource = registry.resource_for_server if is_internal else registry.resource

    @property
    def catalog(self) -> Catalog:
        return self._registry.catalog

    def resource(self, name: str) -> Resource:
        return self._find_resource(name)

    def acting_as(self, field_manager: str, component: str) -> "LocalClient":
        client = copy(self)
        client._field_manager = field_manager
        client._component = component
        client._shows_managers = False
        return client

    def guarded_by(self, guard: Callable[[], None]) -> "LocalClient":
        client = copy(self)
        client._guard = guard
        return client

    async def _write_call(self, verb: str, resource: str, name: str, namespace: str, subresource: str = "") -> Call:
        # The embedded store never makes a call wait, so a loop of calls would give nothing else a turn.
        await give_way()
        if self._guard:
            self._guard()
        call = self.call(resource, name, namespace, subresource)
        call.author = Author(self._component, verb)
        return call

    def _answer(self, call: Call, answer: Record | Object) -> Object:
        if self._shows_managers or not isinstance(answer, Record):
            return as_object(answer)
        return without_managed_fields(call.resource, answer)

    def call(self, resource: str, name: str = "", namespace: str = "", subresource: str = "") -> Call:
        collection = self._find(resource)
        namespace = namespace if collection.resource.namespaced else ""
        return Call(self._user, collection, namespace, name, subresource, field_manager=self._field_manager)

    async def get(self, resource: str, name: str, namespace: str = "", subresource: str = "") -> Object | None:
        await give_way()
        call = self.call(resource, name, namespace, subresource)
        if subresource and subresource not in call.resource.subresources:
            raise errors.no_such_path()
        record, _ = await queries.get(call)
        if record is None:
            return None
        handler = call.collection.handler(subresource) if subresource else None
        return handler.read(record.decode()) if isinstance(handler, Projection) else record.decode()

    async def recent(self, resource: str, name: str, namespace: str = "") -> Object | None:
        """As `get`, but without asking storage where the cache has the object. Another server's write may be missed."""
        await give_way()
        collection = self._find(resource)
        cacher = collection.cacher
        key = collection.key(namespace, name)
        is_current = cacher.is_current or await cacher.reach(cacher.last_written, patient=False)
        if is_current and (record := cacher.contents.records.get(key)):
            return (await collection.show_one(record)).decode()
        return await self.get(resource, name, namespace)

    async def select(self, resource: str, namespace: str = "", *, labels: str = "", fields: str = "") -> list[Object]:
        await give_way()
        call = self.call(resource, namespace=namespace)
        collection = call.collection
        namespace = call.namespace
        cacher = collection.cacher
        selection = collection.selection(namespace, parse_labels(labels), parse_fields(fields))
        if await cacher.reach(cacher.last_written, patient=False):
            listing, _ = await reads.select(cacher, selection, reads.Read(revision=None))
        else:
            # The server's own decisions are never refused, whatever `--unready` says.
            listing = await list_from_storage(cacher.store, cacher.decode, selection)
        shown = await collection.show(listing.records)
        objects = []
        for record in shown:
            await give_way()
            objects.append(record.decode())
        return objects

    async def create(self, resource: str, obj: Object, subresource: str = "") -> Object:
        name = obj["metadata"]["name"] if subresource else ""
        call = await self._write_call("create", resource, name, obj["metadata"].get("namespace", ""), subresource)
        body = await bodies.read(call, obj, [])
        if not subresource:
            return self._answer(call, await writes.create(call, body))
        action = call.collection.handler(subresource)
        assert isinstance(action, Action)
        return await writes.act(call, action, body)

    async def create_event(self, event: Object) -> None:
        await writes.create(await self._write_call("create", "events", "", event["metadata"]["namespace"]), event)

    async def update_status(self, resource: str, obj: Object, status: Object) -> Object:
        kind = self.resource(resource)
        # Only pruning knows a custom resource's normal form, and the update does that.
        if not kind.is_custom:
            status = normalise(kind.schema.fields["status"].schema, status)
        if status == obj.get("status"):
            return obj
        normal = () if kind.is_custom else ("status",)
        return await self._update(resource, {**obj, "status": status}, "status", normal=normal)

    async def seed(self, objects: Iterable[tuple[str, Object]]) -> None:
        await seeds.seed(self._registry, objects)

    async def update(self, resource: str, obj: Object, subresource: str = "") -> Object:
        return await self._update(resource, obj, subresource, normal=())

    async def _update(self, resource: str, obj: Object, subresource: str, *, normal: tuple[str, ...]) -> Object:
        call = await self._write_call(
            "update", resource, obj["metadata"]["name"], obj["metadata"].get("namespace", ""), subresource
        )
        # The rest of a status update is the stored object, which the write weighs as it reads it.
        call.weigh(len(json.encode(obj["status"] if normal else obj)))

        async def transform(old: Object | None) -> Object:
            writes.check_uid(call, obj, old)
            wanted = await call.compute(bodies.accept_changes, call, obj, old or {}, normal)
            bodies.place(call, wanted)
            return wanted

        answer, _ = await writes.update(call, transform, may_create=call.collection.strategy.creates_on_update)
        return self._answer(call, answer)

    async def change(
        self,
        resource: str,
        name: str,
        namespace: str,
        edit: Callable[[Object], object],
        subresource: str = "",
    ) -> Object:
        """Has `edit` change the current object in place, again if another write comes between."""
        call = await self._write_call("update", resource, name, namespace, subresource)

        async def transform(old: Object | None) -> Object:
            assert old is not None
            edited = bodies.without_managers(old)
            edit(edited)
            return await call.compute(bodies.accept_changes, call, edited, old)

        answer, _ = await writes.update(call, transform)
        return self._answer(call, answer)

    async def patch(
        self,
        resource: str,
        name: str,
        namespace: str,
        patch: Any,
        patch_type: str = patches.MERGE_PATCH,
        subresource: str = "",
    ) -> Object:
        call = await self._write_call("patch", resource, name, namespace, subresource)
        answer, _ = await patches.patch(call, patch_type, json.encode(patch), force=True)
        return self._answer(call, answer)

    async def delete(
        self, resource: str, name: str, namespace: str = "", options: DeleteOptions | None = None
    ) -> Object:
        call = await self._write_call("delete", resource, name, namespace)
        deletion = await deletes.delete(call, options or DeleteOptions())
        return as_object(deletion.answer)
