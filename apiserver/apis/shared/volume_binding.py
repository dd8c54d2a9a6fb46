"""Which volume suits which claim, and how the two are tied. The scheduler and the volume binder must agree on it."""

from fractions import Fraction

from apiserver.apis.shared.classes import requested_size, storage_class_of
from apiserver.client.objects import annotated, is_deleting, key_of, labels_of, reference_to
from apiserver.meta import Object
from apiserver.meta.quantity import amount
from apiserver.meta.selectors import from_object, matches_labels

STORAGE_CLASSES = "storageclasses.storage.k8s.io"
NO_PROVISIONER = "kubernetes.io/no-provisioner"

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def claim_id(claim: Object) -> str:
    return "/".join(key_of(claim))


def by_claim_ref(volume: Object) -> list[str]:
    """An index of volumes by the `claim_id` that they are reserved for."""
    reference = volume["spec"].get("claimRef")
    return [f"{reference.get('namespace', '')}/{reference.get('name', '')}"] if reference else []


def free_by_class(volume: Object) -> list[str]:
    """An index of the volumes that any claim may take."""
    is_free = "claimRef" not in volume["spec"] and not is_deleting(volume)
    return [storage_class_of(volume) or ""] if is_free else []


def capacity_of(volume: Object) -> Fraction:
    return amount(volume["spec"]["capacity"]["storage"])


def waits_for_consumer(storage_class: Object | None) -> bool:
    return storage_class is not None and storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"


def is_reserved_for(volume: Object, claim: Object) -> bool:
    reference = volume["spec"].get("claimRef", {})
    is_named = (reference.get("namespace"), reference.get("name")) == key_of(claim)
    return is_named and reference.get("uid") in (None, claim["metadata"]["uid"])


def mismatch(volume: Object, claim: Object) -> str:
    """Why a claim cannot have a volume even by naming it, or ""."""
    offered = volume["spec"]
    asked = claim["spec"]
    if is_deleting(volume):
        return "the volume is marked for deletion"
    if capacity_of(volume) < requested_size(claim):
        return "requested PV is too small"
    if (storage_class_of(volume) or "") != (storage_class_of(claim) or ""):
        return "storageClassName does not match"
    if offered.get("volumeAttributesClassName", "") != asked.get("volumeAttributesClassName", ""):
        return "volumeAttributesClassName does not match"
    if offered["volumeMode"] != asked["volumeMode"]:
        return "incompatible volumeMode"
    if not set(asked["accessModes"]) <= set(offered["accessModes"]):
        return "incompatible accessMode"
    return ""


def suits(volume: Object, claim: Object) -> bool:
    """For a volume that is free."""
    selector = from_object(claim["spec"].get("selector", {}))
    return not mismatch(volume, claim) and matches_labels(selector, labels_of(volume))


def reserved_volume(candidates: list[Object], claim: Object) -> Object | None:
    """A volume that is reserved for a claim is taken whatever its class and labels are."""
    for volume in candidates:
        offered = volume["spec"]
        is_usable = (
            not is_deleting(volume)
            and capacity_of(volume) >= requested_size(claim)
            and offered["volumeMode"] == claim["spec"]["volumeMode"]
            and set(claim["spec"]["accessModes"]) <= set(offered["accessModes"])
        )
        if is_usable and is_reserved_for(volume, claim):
            return volume
    return None


def waste(volume: Object) -> tuple[int, Fraction]:
    """Of the volumes that suit a claim, it gets the one with the fewest access modes, and then the smallest."""
    return len(volume["spec"]["accessModes"]), capacity_of(volume)


def reference_to_claim(claim: Object) -> Object:
    return {**reference_to(claim), "resourceVersion": claim["metadata"]["resourceVersion"]}


def tied_to(volume: Object, claim: Object) -> Object:
    """A copy of the volume that points at the claim. An annotation tells a choice of ours from a user's."""
    if not is_reserved_for(volume, claim):
        volume = annotated(volume, {BOUND_BY_CONTROLLER: "yes"})
    elif "uid" in volume["spec"]["claimRef"]:
        return volume
    return {**volume, "spec": {**volume["spec"], "claimRef": reference_to_claim(claim)}}


def allowed_nodes(storage_class: Object) -> Object | None:
    """A class's `allowedTopologies`, as a NodeSelector."""
    terms = [
        {"matchExpressions": [{**each, "operator": "In"} for each in topology.get("matchLabelExpressions", ())]}
        for topology in storage_class.get("allowedTopologies", ())
    ]
    return {"nodeSelectorTerms": terms} if terms else None


def not_the_owner(claim: Object, pod: Object) -> str:
    """The complaint about a claim that has the name which a pod's ephemeral volume needs."""
    return f"PVC {claim_id(claim)} was not created for pod {'/'.join(key_of(pod))} (pod is not owner)"
