"""What follows from a pod's ordinal: its name, its labels, its claims and their owners."""

from apiserver.client.objects import controlled_by, key_of, labels_of
from apiserver.controllers.shared.history import REVISION_LABEL, template_in
from apiserver.controllers.shared.numbers import whole_number
from apiserver.controllers.shared.pods import pod_from
from apiserver.meta import Object
from apiserver.meta.checks import at

POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"


def ordinals(stateful_set: Object) -> range:
    start = at(stateful_set, "spec", "ordinals", "start") or 0
    return range(start, start + stateful_set["spec"]["replicas"])


def partition(stateful_set: Object) -> int:
    """The lowest ordinal that a rolling update replaces."""
    skipped: int = at(stateful_set, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
    return ordinals(stateful_set).start + skipped


def pod_name(stateful_set: Object, ordinal: int) -> str:
    return f"{stateful_set['metadata']['name']}-{ordinal}"


def ordinal_of(pod: Object) -> int:
    """-1 if its name ends in no number."""
    number = whole_number(pod["metadata"]["name"].rpartition("-")[2])
    return -1 if number is None else number


def identity_labels(stateful_set: Object, ordinal: int) -> dict[str, str]:
    return {POD_NAME_LABEL: pod_name(stateful_set, ordinal), "apps.kubernetes.io/pod-index": str(ordinal)}


def new_pod(stateful_set: Object, ordinal: int, revision: Object) -> Object:
    name = pod_name(stateful_set, ordinal)
    labels = {REVISION_LABEL: revision["metadata"]["name"], **identity_labels(stateful_set, ordinal)}
    pod = pod_from(template_in(revision), stateful_set, labels)
    pod["metadata"]["name"] = name
    spec = pod["spec"]
    spec["hostname"] = name
    spec["subdomain"] = stateful_set["spec"]["serviceName"]
    claimed = {
        volume: {"name": volume, "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
        for volume, claim in claims_of(stateful_set, name).items()
    }
    others = [volume for volume in spec.get("volumes", ()) if volume["name"] not in claimed]
    spec["volumes"] = [*claimed.values(), *others]
    return pod


def claims_of(stateful_set: Object, pod: str) -> dict[str, Object]:
    """The claims that the pod of this name should have, by the names of their volumes."""
    namespace, _ = key_of(stateful_set)
    claims = {}
    for template in stateful_set["spec"].get("volumeClaimTemplates", ()):
        volume = template["metadata"].get("name", "")
        labels = {**labels_of(template), **stateful_set["spec"]["selector"].get("matchLabels", {})}
        metadata = {**template["metadata"], "namespace": namespace, "name": f"{volume}-{pod}", "labels": labels}
        claims[volume] = {"metadata": metadata, "spec": template["spec"]}
    return claims


def claim_owners(stateful_set: Object, pod: Object, claim: Object) -> list[Object]:
    """The owner references that carry out persistentVolumeClaimRetentionPolicy."""
    own = {stateful_set["metadata"]["uid"], pod["metadata"]["uid"]}
    others = [each for each in claim["metadata"].get("ownerReferences", ()) if each["uid"] not in own]
    if any(each.get("controller") for each in others):
        return others
    policy = stateful_set["spec"].get("persistentVolumeClaimRetentionPolicy", {})
    if policy.get("whenScaled") == "Delete" and ordinal_of(pod) not in ordinals(stateful_set):
        return [*others, controlled_by(pod)]
    if policy.get("whenDeleted") == "Delete":
        return [*others, controlled_by(stateful_set)]
    return others


def is_doomed(claim: Object, pod: str) -> bool:
    """Whether a claim still belongs to an earlier pod of this name, and so is about to be collected."""
    return any((each["kind"], each["name"]) == ("Pod", pod) for each in claim["metadata"].get("ownerReferences", ()))
