"""How pods and ResourceClaims refer to each other."""

from apiserver.meta import Object

RESOURCE_CLAIMS = "resourceclaims.resource.k8s.io"
# An allocated claim has this finalizer.
DELETE_PROTECTION = "resource.kubernetes.io/delete-protection"
MOST_RESERVATIONS = 256
MOST_DEVICES_OF_A_CLAIM = 32


def resource_claim_names(pod: Object) -> dict[str, str | None]:
    """For each entry of `spec.resourceClaims`, its claim: None until it is made, and "" if none is needed."""
    made = {each["name"]: each.get("resourceClaimName", "") for each in pod["status"].get("resourceClaimStatuses", ())}
    return {
        entry["name"]: entry.get("resourceClaimName", made.get(entry["name"]))
        for entry in pod["spec"].get("resourceClaims", ())
    }


def by_resource_claim(pod: Object) -> list[str]:
    """An index of pods by "NAMESPACE/NAME" of each claim."""
    if "resourceClaims" not in pod["spec"]:
        return []
    return [f"{pod['metadata']['namespace']}/{name}" for name in resource_claim_names(pod).values() if name]


def by_consumer(claim: Object) -> list[str]:
    """An index of claims by the uid of each pod that they are reserved for."""
    return [each["uid"] for each in claim["status"].get("reservedFor", ())]


def is_reserved_for(claim: Object, pod: Object) -> bool:
    return any(each["uid"] == pod["metadata"]["uid"] for each in claim["status"].get("reservedFor", ()))


def reserved_for(status: Object, pod: Object) -> Object:
    """A copy of a claim's status with a reservation for this pod too."""
    reservation = {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
    return {**status, "reservedFor": [*status.get("reservedFor", ()), reservation]}
