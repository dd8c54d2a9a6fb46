"""The objects that an owner controls: it adopts the orphans that it selects, and releases what it no longer does."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from apiserver.client.objects import controlled_by, controller_of, is_deleting, key_of, labels_of, with_metadata
from apiserver.client.protocols import Key
from apiserver.client.selection import by_selector, selecting, selector_of
from apiserver.controller import Controller
from apiserver.controllers.shared.groups import Groups
from apiserver.meta import Object, errors
from apiserver.meta.selectors import LabelSelector, matches_labels
from apiserver.turns import give_way

# Takes an owner and one of its children, and gives the groups that the child belongs in.
Classify = Callable[[Object, Object], Iterable[Hashable]]


def by_controller(obj: Object) -> list[str]:
    """By "NAMESPACE/UID" of the owner that controls an object. An orphan is under "NAMESPACE/"."""
    return [f"{obj['metadata']['namespace']}/{controller_of(obj).get('uid', '')}"]


def controlled_value(owner: Object) -> str:
    """Where `by_controller` files an owner's children."""
    return f"{owner['metadata']['namespace']}/{owner['metadata']['uid']}"


@dataclass
class _Family:
    uid: str
    selector: LabelSelector
    basis: object
    groups: Groups[Object] = field(default_factory=Groups)
    # The names of the objects that have to be looked at again.
    changed: dict[str, None] = field(default_factory=dict)


class Children:
    """Each owner's children of one resource, in groups. Only a child that has changed is looked at again."""

    def __init__(
        self,
        controller: Controller,
        resource: str,
        classify: Classify = lambda owner, child: (),
        *,
        finalizer: str = "",
        may_own: Callable[[Object, Object], bool] = lambda owner, child: True,
        on_leave: Callable[[Object, Object], None] = lambda owner, child: None,
        on_update: Callable[[Key, Object, Object | None], None] = lambda key, old, new: None,
    ) -> None:
        """An adopted child is given the `finalizer`. `may_own` narrows the owner's selector.

        `on_leave` is told of a child as it was last classified, when it has changed or gone.
        `on_update` is told of each change or removal of a child as it happens, with its owner's key.
        """
        self._controller = controller
        self._resource = resource
        self._classify = classify
        self._finalizer = finalizer
        self._may_own = may_own
        self._on_leave = on_leave
        self._on_update = on_update
        self._families: dict[Key, _Family] = {}
        self._kind = controller.client.resource(controller.resource).kind
        self._owners_by_selector = controller.informer.index(by_selector)
        self.informer = controller.watch(resource, self._on_change)
        self._by_controller = self.informer.index(by_controller)

    async def claim(self, owner: Object, basis: object = None) -> Groups[Object]:
        """The owner's children, with this server's own writes.

        `basis` is all of the owner that `classify` depends on. When it changes, every child is sorted again.
        """
        await self._controller.informers.sync()
        family = self._family_of(owner, basis)
        for name in list(family.changed):
            await give_way()
            del family.changed[name]
            try:
                await self._sort(owner, family, name)
            except BaseException:
                family.changed[name] = None
                raise
        return family.groups

    def recheck(self, key: Key, name: str) -> None:
        """Has one child sorted again, because something else that `classify` reads has changed."""
        if family := self._families.get(key):
            family.changed[name] = None
        self._controller.queue.add(key)

    def is_child(self, owner: Object, obj: Object) -> bool:
        """False for an object that a webhook has given other labels or owners than the owner asked for."""
        is_own = controller_of(obj).get("uid") == owner["metadata"]["uid"]
        return is_own and matches_labels(selector_of(owner), labels_of(obj)) and self._may_own(owner, obj)

    def forget(self, key: Key) -> None:
        self._families.pop(key, None)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        # Every kind of owner hears of every pod, and most changes are of a pod that stays with another kind.
        owner = controller_of(new) if new else {}
        if owner and owner["kind"] != self._kind and (not old or owner in old["metadata"].get("ownerReferences", ())):
            return
        for child in (old, new):
            if child and (owner := controller_of(child)).get("kind") == self._kind:
                namespace, name = key_of(child)
                self.recheck((namespace, owner["name"]), name)
                if child is old:
                    self._on_update((namespace, owner["name"]), child, new)
        if not new or controller_of(new):
            return
        if not old or controller_of(old) or labels_of(old) != labels_of(new):
            for owner in selecting(self._owners_by_selector, new):
                self.recheck(key_of(owner), new["metadata"]["name"])

    def _family_of(self, owner: Object, basis: object) -> _Family:
        key = key_of(owner)
        namespace = owner["metadata"]["namespace"]
        uid = owner["metadata"]["uid"]
        selector = selector_of(owner)
        family = self._families.get(key)
        if family and (family.uid, family.selector, family.basis) == (uid, selector, basis):
            return family
        family = _Family(uid, selector, basis)
        self._families[key] = family
        for value in (controlled_value(owner), f"{namespace}/"):
            family.changed.update((name, None) for _, name in self._by_controller.keys(value))
        return family

    async def _sort(self, owner: Object, family: _Family, name: str) -> None:
        child = self.informer.get(name, owner["metadata"]["namespace"])
        if child:
            child = await self._adopt_or_release(owner, family.selector, child)
        if before := family.groups.all.get(name):
            self._on_leave(owner, before)
        if child:
            family.groups.put(name, child, self._classify(owner, child))
        else:
            family.groups.discard(name)

    async def _adopt_or_release(self, owner: Object, selector: LabelSelector, child: Object) -> Object | None:
        """The child, if it is now the owner's."""
        manager = controller_of(child)
        is_own = manager.get("uid") == owner["metadata"]["uid"]
        is_selected = matches_labels(selector, labels_of(child)) and self._may_own(owner, child)
        if is_own and is_selected:
            return child
        if is_deleting(owner):
            return None
        if is_own:
            await self._write_ownership(owner, child, is_own=False)
        elif is_selected and not manager and not is_deleting(child):
            await self._require_alive(owner)
            return await self._write_ownership(owner, child, is_own=True)
        return None

    async def _require_alive(self, owner: Object) -> None:
        """It is read afresh, since the orphan may be one that this owner's deletion has just let go."""
        client = self._controller.client
        namespace, name = key_of(owner)
        current = await client.get(self._controller.resource, name, namespace)
        if not current or current["metadata"]["uid"] != owner["metadata"]["uid"] or is_deleting(current):
            raise errors.modified(client.resource(self._controller.resource), name)

    async def _write_ownership(self, owner: Object, child: Object, *, is_own: bool) -> Object:
        metadata = child["metadata"]
        owners = [each for each in metadata.get("ownerReferences", ()) if each["uid"] != owner["metadata"]["uid"]]
        finalizers = [each for each in metadata.get("finalizers", ()) if each != self._finalizer]
        if is_own:
            owners.append(controlled_by(owner))
        if is_own and self._finalizer:
            finalizers.append(self._finalizer)
        changed = with_metadata(child, ownerReferences=owners, finalizers=finalizers)
        return await self._controller.client.update(self._resource, changed)
