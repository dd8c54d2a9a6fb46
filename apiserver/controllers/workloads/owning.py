"""What the controllers that make pods have in common: owning objects by selector, and pods from a template."""

import hashlib
from collections.abc import Iterable

from apiserver.apis.apps.workload import percentage
from apiserver.apis.shared.pod.spec import condition, is_finished, is_ready
from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.context import Context
from apiserver.controllers.cluster import identity, is_deleting, key_of, record_key
from apiserver.controllers.controller import Controller
from apiserver.meta import Object, names
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import LabelSelector, from_object, matches_labels
from apiserver.meta.times import epoch_seconds

PODS = "pods"


def controller_of(obj: Object) -> Object:
    """The reference to the owner that manages an object, or {}."""
    return next((owner for owner in obj["metadata"].get("ownerReferences", ()) if owner.get("controller")), {})


def controlled_by(owner: Object) -> Object:
    identified = {name: owner["metadata"][name] for name in ("name", "uid")}
    kind = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    return {**kind, **identified, "controller": True, "blockOwnerDeletion": True}


def label(obj: Object, key: str) -> str:
    return str(obj["metadata"].get("labels", {}).get(key, ""))


def digest(value: object, length: int = 10) -> str:
    """A short name for a value, in the letters of generated names."""
    hashed = hashlib.sha256(json.encode_sorted(value)).digest()[:length]
    return "".join(names.SUFFIX_LETTERS[byte % len(names.SUFFIX_LETTERS)] for byte in hashed)


def share(value: int | str, total: int, *, round_up: bool) -> int:
    """A count, or a percentage of a total."""
    if isinstance(value, int):
        return value
    return ((percentage(value) or 0) * total + (99 if round_up else 0)) // 100


def is_active(pod: Object) -> bool:
    return not is_finished(pod) and not is_deleting(pod)


def most_expendable_first(pods: Iterable[Object]) -> list[Object]:
    def worth(pod: Object) -> tuple[object, ...]:
        cost = int(pod["metadata"].get("annotations", {}).get("controller.kubernetes.io/pod-deletion-cost", 0))
        age = -epoch_seconds(pod["metadata"]["creationTimestamp"])
        return "nodeName" in pod["spec"], pod["status"].get("phase") == "Running", is_ready(pod), cost, age

    return sorted(pods, key=worth)


def pod_from(template: Object, owner: Object, labels: dict[str, str] | None = None) -> Object:
    given = json.deep_copy(template)
    metadata = {name: given["metadata"][name] for name in ("annotations", "finalizers") if name in given["metadata"]}
    namespace, name = key_of(owner)
    metadata |= {"namespace": namespace, "generateName": f"{name}-", "ownerReferences": [controlled_by(owner)]}
    metadata["labels"] = {**given["metadata"].get("labels", {}), **(labels or {})}
    return {"metadata": metadata, "spec": given["spec"]}


class Owning(Controller):
    kind: str
    children = PODS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows[self.children] = self._notice_child

    def selector(self, owner: Object) -> LabelSelector:
        return from_object(owner["spec"]["selector"])

    def _notice_child(self, record: Record) -> None:
        namespace = record_key(record)[0]
        manager = next((owner for owner in identity(record).owner_references if owner.controller), None)
        if not manager:
            self.queue_namespace(namespace)
        elif manager.kind == self.kind:
            self.queue((namespace, manager.name))

    async def claim(self, owner: Object, resource: str) -> list[Object]:
        """The owner's objects, once it has adopted the orphans that it selects and released what it no longer does."""
        uid, selector, mine = owner["metadata"]["uid"], self.selector(owner), []
        for record in await self.cluster.records(resource, key_of(owner)[0]):
            is_selected = matches_labels(selector, record.labels)
            if not is_selected and uid.encode() not in record.value:
                continue
            child = record.decode()
            manager, owners = controller_of(child), child["metadata"].get("ownerReferences", [])
            if manager.get("uid") == uid and is_selected:
                mine.append(child)
            elif manager.get("uid") == uid and not is_deleting(owner):
                await self.cluster.set_owners(resource, child, [each for each in owners if each is not manager])
            elif is_selected and not manager and not is_deleting(child) and await self._may_adopt(owner):
                mine.append(await self.cluster.set_owners(resource, child, [*owners, controlled_by(owner)]))
        return mine

    async def _may_adopt(self, owner: Object) -> bool:
        """Read afresh: the orphan may be one that this owner's deletion has just let go."""
        namespace, name = key_of(owner)
        current = await self.cluster.get(self.resource, name, namespace)
        return bool(current and current["metadata"]["uid"] == owner["metadata"]["uid"] and not is_deleting(current))

    async def create_for(self, owner: Object, resource: str, obj: Object) -> Object:
        """A refusal is also told in an Event, where users look for it."""
        try:
            return await self.cluster.create(resource, obj)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                await self.cluster.warn(owner, "FailedCreate", f"Error creating: {error.message}")
            raise

    def is_available(self, owner: Object, pod: Object) -> bool:
        """Ready for the owner's minReadySeconds. If only time is lacking, the owner is looked at again then."""
        if not is_ready(pod):
            return False
        least, since = owner["spec"].get("minReadySeconds", 0), condition(pod, "Ready").get("lastTransitionTime")
        return not least or bool(since and self.has_come(key_of(owner), epoch_seconds(since) + least))
