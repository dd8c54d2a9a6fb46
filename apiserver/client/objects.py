"""Small facts about any object, and changed copies of one. Nothing here changes what it is given."""

from collections.abc import Iterable

from apiserver.client.protocols import Key
from apiserver.meta import Object


def key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def is_deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def needs_final_delete(pod: Object) -> bool:
    """Whether a pod that is being deleted goes only by another delete, one without a grace period.

    A delete marks a pod and then removes it. If storage fails in between, no finalizer is left to release it.
    """
    metadata = pod["metadata"]
    return is_deleting(pod) and bool(metadata.get("deletionGracePeriodSeconds") or not metadata.get("finalizers"))


def labels_of(obj: Object) -> dict[str, str]:
    labels: dict[str, str] = obj["metadata"].get("labels", {})
    return labels


def annotation(obj: Object, key: str, absent: str = "") -> str:
    return str(obj["metadata"].get("annotations", {}).get(key, absent))


def with_metadata(obj: Object, **fields: object) -> Object:
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def annotated(obj: Object, more: dict[str, str]) -> Object:
    return with_metadata(obj, annotations={**obj["metadata"].get("annotations", {}), **more})


def reference_to(obj: Object) -> Object:
    named = {name: obj["metadata"][name] for name in ("namespace", "name", "uid") if name in obj["metadata"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **named}


def controller_of(obj: Object) -> Object:
    """The reference to the owner that manages an object, or {}."""
    owners: Iterable[Object] = obj["metadata"].get("ownerReferences", ())
    for owner in owners:
        if owner.get("controller"):
            return owner
    return {}


def controlled_by(owner: Object) -> Object:
    """The reference that makes `owner` an object's controller."""
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
