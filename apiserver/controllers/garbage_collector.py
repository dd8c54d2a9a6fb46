"""Garbage collection: an object goes when all its owners have gone, in any resource, built-in or custom.

An owner that is deleted in the foreground waits for the dependents that block it. One that orphans its
dependents waits until none refers to it.
"""

from collections.abc import Hashable
from enum import Enum, auto

from apiserver.catalog.resources import Resource
from apiserver.client.objects import controller_of, is_deleting, key_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import BURST, Controller
from apiserver.controllers.every_resource import EveryResource
from apiserver.meta import Object
from apiserver.meta.metadata import FOREGROUND, ORPHAN
from apiserver.meta.options import DeleteOptions


class Fate(Enum):
    """What has become of an owner."""

    LIVING = auto()
    # It is deleted in the foreground, and waits for its dependents.
    WAITING = auto()
    GONE = auto()
    # Its kind is not served, or the reference cannot name it. The dependent is left alone.
    UNKNOWN = auto()


def _owners(obj: Object | None) -> list[Object]:
    return obj["metadata"].get("ownerReferences", []) if obj else []


def _kind(reference: Object) -> tuple[str, str]:
    return reference["apiVersion"], reference["kind"]


def _waits_with(obj: Object, finalizer: str) -> bool:
    return is_deleting(obj) and finalizer in obj["metadata"].get("finalizers", ())


def _key(resource: str, obj: Object) -> Key:
    """This controller's keys name the resource too."""
    namespace, name = key_of(obj)
    return namespace, f"{resource}/{name}"


def _split(key: Key) -> tuple[str, str, str]:
    """The resource, the name and the namespace, in the order that the client takes them."""
    resource, _, name = key[1].partition("/")
    return resource, name, key[0]


def _by_uid(obj: Object) -> list[str]:
    return [obj["metadata"].get("uid", "")]


class GarbageCollector(Controller):
    component = "garbage-collector-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # These three are by the owner's uid.
        self._dependents: dict[str, set[Key]] = {}
        self._waiting: dict[str, Key] = {}
        # Owners that were seen to go. Their kind may have gone with them, so that they cannot be looked up.
        self._gone: set[str] = set()
        # Dependents by their owner's apiVersion and kind. They are judged again when its definition changes.
        self._by_owner_kind: dict[tuple[str, str], set[Key]] = {}
        # Dependents by their own resource, with their references. They are forgotten when it is withdrawn.
        self._links: dict[str, dict[Key, list[Object]]] = {}

    def family_of(self, key: Key) -> Hashable:
        obj = self._cached(key)
        return controller_of(obj).get("uid", key) if obj else key

    async def prepare(self) -> None:
        """Every controller has asked for its informers by now, so those can be shared."""
        # As upstream, it leaves Events to expire, whoever owns them.
        self._everything = EveryResource(self.informers, self._on_any_change, self._on_withdrawn, but_for=("events",))
        self.subscriptions += [self._everything.stop, self.informers.subscribe_to_resources(self._on_resources_change)]

    def _on_any_change(self, resource: str, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        uid = obj["metadata"].get("uid", "")
        if _owners(old) != _owners(new):
            self._relink(resource, _key(resource, obj), _owners(new))
        if new is None:
            self._waiting.pop(uid, None)
            for dependent in self._dependents.get(uid, ()):
                self._gone.add(uid)
                self.queue.add(dependent)
        elif _waits_with(new, ORPHAN) or _waits_with(new, FOREGROUND):
            self._waiting[uid] = _key(resource, new)
            self.queue.add(self._waiting[uid])

    def _on_withdrawn(self, resource: str) -> None:
        for key in list(self._links.get(resource, ())):
            self._relink(resource, key, [])
        self._links.pop(resource, None)

    def _on_resources_change(self, resource: Resource) -> None:
        for key in self._by_owner_kind.get((resource.api_version, resource.kind), ()):
            self.queue.add(key)

    def _relink(self, resource: str, key: Key, after: list[Object]) -> None:
        links = self._links.setdefault(resource, {})
        before = links.pop(key, [])
        if after:
            links[key] = after
        for kind in set(map(_kind, before)):
            self._by_owner_kind[kind].remove(key)
            if not self._by_owner_kind[kind]:
                del self._by_owner_kind[kind]
        for uid in {owner["uid"] for owner in before} - {owner["uid"] for owner in after}:
            self._unlink(key, uid)
        for owner in after:
            self._dependents.setdefault(owner["uid"], set()).add(key)
            self._by_owner_kind.setdefault(_kind(owner), set()).add(key)
            if self._cached_fate(owner, key[0]) is not Fate.LIVING:
                self.queue.add(key)
            if owner["uid"] in self._waiting:
                self.queue.add(self._waiting[owner["uid"]])

    def _unlink(self, key: Key, uid: str) -> None:
        dependents = self._dependents.get(uid, set())
        dependents.discard(key)
        if not dependents:
            self._dependents.pop(uid, None)
            self._gone.discard(uid)
        if uid in self._waiting:
            self.queue.add(self._waiting[uid])

    def _cached(self, key: Key) -> Object | None:
        resource, name, namespace = _split(key)
        informer = self._everything.informers.get(resource)
        return informer.get(name, namespace) if informer else None

    def _resource_of(self, reference: Object) -> Resource | None:
        found = self.client.catalog.for_kind(*_kind(reference))
        return found if found and found.is_stored else None

    async def handle(self, key: Key) -> None:
        obj = self._cached(key)
        if obj is None:
            return
        if _waits_with(obj, ORPHAN):
            await self._orphan_dependents(key, obj)
        elif _waits_with(obj, FOREGROUND):
            await self._delete_dependents(key, obj)
        elif not is_deleting(obj):
            await self._collect(key, obj)

    async def _collect(self, key: Key, obj: Object) -> None:
        """Deletes an object whose owners are all gone. Otherwise it only removes the references to those that are."""
        references = _owners(obj)
        fates = [await self._fate(reference, key, obj) for reference in references]
        living = [reference for reference, fate in zip(references, fates, strict=True) if fate is Fate.LIVING]
        if Fate.UNKNOWN in fates or living == references:
            return
        if living:
            await self._set_metadata(key, obj, ownerReferences=living)
            return
        finalizers = obj["metadata"].get("finalizers", ())
        dependents = self._dependents_of(obj)
        if Fate.WAITING in fates and dependents:
            policy = "Foreground"
            # A dependent that itself waits may be waiting for this object: a cycle, which blocking would never end.
            if any(_waits_with(dependent, FOREGROUND) for dependent in dependents.values()):
                unblocking = [{**reference, "blockOwnerDeletion": False} for reference in references]
                obj = await self._set_metadata(key, obj, ownerReferences=unblocking)
        elif ORPHAN in finalizers:
            policy = "Orphan"
        elif FOREGROUND in finalizers:
            policy = "Foreground"
        else:
            policy = "Background"
        metadata = obj["metadata"]
        options = DeleteOptions(propagation=policy, uid=metadata["uid"], resource_version=metadata["resourceVersion"])
        await self.client.delete(*_split(key), options)

    def _cached_fate(self, reference: Object, namespace: str) -> Fate:
        resource = self._resource_of(reference)
        if resource and resource.namespaced and not namespace:
            return Fate.UNKNOWN
        if reference["uid"] in self._gone:
            return Fate.GONE
        if resource is None:
            return Fate.UNKNOWN
        return _fate_of(
            reference, self._cached((namespace if resource.namespaced else "", f"{resource.name}/{reference['name']}"))
        )

    async def _fate(self, reference: Object, key: Key, dependent: Object) -> Fate:
        namespace = key[0]
        fate = self._cached_fate(reference, namespace)
        resource = self._resource_of(reference)
        if resource is None or fate in (Fate.LIVING, Fate.WAITING):
            return fate
        if fate is Fate.UNKNOWN:
            self._warn_of_namespace(key, dependent, reference)
        elif reference["uid"] not in self._gone:
            # The informer is trusted when it has the owner.
            # That the owner is gone must be confirmed by a read from storage.
            fate = _fate_of(reference, await self.client.get(resource.name, reference["name"], namespace))
            if fate is Fate.GONE and await self._lives_elsewhere(resource, reference, namespace):
                self._warn_of_namespace(key, dependent, reference)
        return fate

    async def _lives_elsewhere(self, resource: Resource, reference: Object, namespace: str) -> bool:
        informer = self.informers.metadata_informer(resource.name)
        index = informer.index(_by_uid)
        await self.informers.sync()
        return resource.namespaced and any(home != namespace for home, _ in index.keys(reference["uid"]))

    def _warn_of_namespace(self, key: Key, dependent: Object, reference: Object) -> None:
        resource = self.client.resource(_split(key)[0])
        owner = f"{reference['apiVersion']}/{reference['kind']}, namespace: {key[0]}, name: {reference['name']}"
        self.events.warning(
            {"apiVersion": resource.api_version, "kind": resource.kind, **dependent},
            "OwnerRefInvalidNamespace",
            f'ownerRef [{owner}, uid: {reference["uid"]}] does not exist in namespace "{key[0]}"',
        )

    async def _orphan_dependents(self, key: Key, owner: Object) -> None:
        uid = owner["metadata"]["uid"]
        dependents = list(self._dependents.get(uid, ()))
        for dependent_key in dependents[:BURST]:
            if dependent := self._cached(dependent_key):
                others = [reference for reference in _owners(dependent) if reference["uid"] != uid]
                await self._set_metadata(dependent_key, dependent, ownerReferences=others)
        if len(dependents) <= BURST:
            await self._drop_finalizer(key, owner, ORPHAN)

    async def _delete_dependents(self, key: Key, owner: Object) -> None:
        uid = owner["metadata"]["uid"]
        is_blocked = False
        for dependent_key, dependent in self._dependents_of(owner).items():
            is_blocked |= any(
                each["uid"] == uid and bool(each.get("blockOwnerDeletion")) for each in _owners(dependent)
            )
            if not is_deleting(dependent):
                self.queue.add(dependent_key)
        if not is_blocked:
            await self._drop_finalizer(key, owner, FOREGROUND)

    def _dependents_of(self, owner: Object) -> dict[Key, Object]:
        keys = self._dependents.get(owner["metadata"]["uid"], ())
        return {key: dependent for key in keys if (dependent := self._cached(key))}

    async def _drop_finalizer(self, key: Key, obj: Object, finalizer: str) -> None:
        rest = [name for name in obj["metadata"]["finalizers"] if name != finalizer]
        await self._set_metadata(key, obj, finalizers=rest)

    async def _set_metadata(self, key: Key, obj: Object, **fields: object) -> Object:
        """Fails with a conflict if the object has changed since it was read."""
        metadata = {**fields, "resourceVersion": obj["metadata"]["resourceVersion"]}
        return await self.client.patch(*_split(key), {"metadata": metadata})


def _fate_of(reference: Object, found: Object | None) -> Fate:
    if found is None or found["metadata"].get("uid") != reference["uid"]:
        return Fate.GONE
    return Fate.WAITING if _waits_with(found, FOREGROUND) else Fate.LIVING


CONTROLLERS = (GarbageCollector,)
