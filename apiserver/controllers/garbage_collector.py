"""Garbage collection: an object goes when all its owners have gone, in any resource, built-in or custom.

An owner that is deleted in the foreground waits for the dependents that block it. One that orphans its
dependents waits until none refers to it.
"""

from collections.abc import Iterator

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Event
from apiserver.cacher.records import Record
from apiserver.cacher.states import State
from apiserver.controllers.cluster import Identity, Key, Owner, identity, key_of, may_be_deleting, record_key
from apiserver.controllers.controller import Controller
from apiserver.meta import Object
from apiserver.meta.metadata import FOREGROUND, ORPHAN
from apiserver.meta.options import DeleteOptions
from apiserver.registry.strategy import Context

# How often an owner looks for dependents that a paused or lagging cacher cannot tell of.
_RECHECK_SECONDS = 1.0


def _owners(record: Record | None) -> tuple[Owner, ...]:
    return identity(record).owner_references if record and b'"ownerReferences":[' in record.value else ()


def _waits_with(found: Identity, finalizer: str) -> bool:
    return bool(found.deletion_timestamp) and finalizer in found.finalizers


def _key(resource: str, key: Key) -> Key:
    """This controller's keys name the resource too."""
    return key[0], f"{resource}/{key[1]}"


class GarbageCollector(Controller):
    resource = "dependents"
    hears_all = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # All by the owner's uid.
        self._dependents: dict[str, set[Key]] = {}
        self._waiting: dict[str, Key] = {}
        # Owners that were seen to go. Their kind may have gone with them, so that they cannot be looked up.
        self._gone: set[str] = set()

    def observe(self, cacher: Cacher, event: Event) -> None:
        old, new = event.old, event.new
        before, after = _owners(old), _owners(new)
        if (record := new or old) and before != after:
            self._relink(_key(cacher.name, record_key(record)), before, after)
        if new:
            self._notice_waiting(cacher, new)
        elif old and (self._dependents or self._waiting):
            uid = identity(old).uid
            self._waiting.pop(uid, None)
            for dependent in self._dependents.get(uid, ()):
                self._gone.add(uid)
                self.queue(dependent)

    def catch_up(self) -> None:
        self._dependents, self._waiting = {}, {}
        for cacher in self.cluster.registry.cachers.values():
            for record in cacher.contents.records.values():
                if owners := _owners(record):
                    self._relink(_key(cacher.name, record_key(record)), (), owners)
                self._notice_waiting(cacher, record)
        self._gone &= self._dependents.keys()

    def _notice_waiting(self, cacher: Cacher, record: Record) -> None:
        if may_be_deleting(record):
            found = identity(record)
            if _waits_with(found, ORPHAN) or _waits_with(found, FOREGROUND):
                key = self._waiting[found.uid] = _key(cacher.name, record_key(record))
                self.queue(key)

    def _relink(self, key: Key, before: tuple[Owner, ...], after: tuple[Owner, ...]) -> None:
        for uid in {owner.uid for owner in before} - {owner.uid for owner in after}:
            self._dependents.get(uid, set()).discard(key)
            if not self._dependents.get(uid):
                self._dependents.pop(uid, None)
                self._gone.discard(uid)
        for owner in after:
            self._dependents.setdefault(owner.uid, set()).add(key)
            self.queue(key)
        for owner in (*before, *after):
            if owner.uid in self._waiting:
                self.queue(self._waiting[owner.uid])

    async def handle(self, key: Key) -> None:
        resource, _, name = key[1].partition("/")
        is_served = any(cacher.name == resource for cacher in self.cluster.registry.cachers.values())
        if is_served and (obj := await self.cluster.recent(resource, name, key[0])):
            if "deletionTimestamp" in obj["metadata"]:
                await self._release(resource, obj)
            else:
                await self._collect(resource, obj)

    async def _collect(self, resource: str, obj: Object) -> None:
        """Deletes an object that has no living owner. Otherwise it only forgets the dead ones."""
        (namespace, name), metadata = key_of(obj), obj["metadata"]
        references = metadata.get("ownerReferences", [])
        fates = [await self._fate(reference, namespace) for reference in references]
        living = [reference for reference, fate in zip(references, fates, strict=True) if fate == "living"]
        if living == references:
            return
        if living:
            await self.cluster.set_owners(resource, obj, living)
            return
        policy = "Orphan" if ORPHAN in metadata.get("finalizers", ()) else "Background"
        if "waiting" in fates and (dependents := await self._dependents_of(obj)):
            policy = "Foreground"
            # A dependent that itself waits may be waiting for this object: a cycle, which blocking would never end.
            if any(_waits_with(identity(record), FOREGROUND) for _, record in dependents):
                obj = await self.cluster.set_owners(
                    resource, obj, [{**each, "blockOwnerDeletion": False} for each in references]
                )
        elif FOREGROUND in metadata.get("finalizers", ()):
            policy = "Foreground"
        version = obj["metadata"]["resourceVersion"]
        options = DeleteOptions(propagation=policy, uid=metadata["uid"], resource_version=version)
        await self.cluster.delete(resource, name, namespace, options)

    async def _fate(self, reference: Object, namespace: str) -> str:
        """One of "living", "waiting" for its dependents, or "gone". What cannot be looked up is living."""
        if reference["uid"] in self._gone:
            return "gone"
        found = self.cluster.registry.catalog.for_kind(reference["apiVersion"], reference["kind"])
        if not found or not found.is_stored or (found.namespaced and not namespace):
            return "living"
        home = namespace if found.namespaced else ""
        # The cache may say that an owner lives, but only storage that it has gone.
        for read in (self.cluster.recent, self.cluster.get):
            owner = await read(found.name, reference["name"], home)
            if owner and (metadata := owner["metadata"])["uid"] == reference["uid"]:
                waits = "deletionTimestamp" in metadata and FOREGROUND in metadata.get("finalizers", ())
                return "waiting" if waits else "living"
        return "gone"

    async def _release(self, resource: str, owner: Object) -> None:
        uid, finalizers = owner["metadata"]["uid"], owner["metadata"].get("finalizers", ())
        if ORPHAN in finalizers:
            for name, record in await self._dependents_of(owner):
                dependent = await self.cluster.get(name, record_key(record)[1], record_key(record)[0])
                if dependent:
                    others = [each for each in dependent["metadata"].get("ownerReferences", ()) if each["uid"] != uid]
                    await self.cluster.set_owners(name, dependent, others)
            await self.cluster.drop_finalizer(resource, owner, ORPHAN)
        elif FOREGROUND in finalizers:
            is_blocked = False
            for name, record in await self._dependents_of(owner):
                found = identity(record)
                is_blocked |= any(each.uid == uid and each.block_owner_deletion for each in found.owner_references)
                if not found.deletion_timestamp:
                    self.queue(_key(name, record_key(record)))
            if is_blocked:
                self.queue_after(_key(resource, key_of(owner)), _RECHECK_SECONDS)
            else:
                await self.cluster.drop_finalizer(resource, owner, FOREGROUND)

    async def _dependents_of(self, owner: Object) -> list[tuple[str, Record]]:
        """With their resources. The index does not know what a cacher has missed, so that is read from storage."""
        registry, uid, namespace = self.cluster.registry, owner["metadata"]["uid"], key_of(owner)[0]
        newest = max(int(owner["metadata"]["resourceVersion"]), registry.last_written)
        await registry.find("namespaces").cacher.reach(newest, patient=False)
        indexed = {name.partition("/")[0] for _, name in self._dependents.get(uid, ())}
        found = []
        for resource in list(self._resources_to_read(indexed, newest)):
            if registry.find(resource).resource.namespaced or not namespace:
                records = await self.cluster.records(resource, namespace)
                mentioning = (record for record in records if uid.encode() in record.value)
                found += [(resource, r) for r in mentioning if any(each.uid == uid for each in _owners(r))]
        return found

    def _resources_to_read(self, indexed: set[str], newest: int) -> Iterator[str]:
        for cacher in self.cluster.registry.cachers.values():
            if cacher.name in indexed or cacher.state is not State.READY or cacher.revision < newest:
                yield cacher.name


CONTROLLERS = (GarbageCollector,)
