"""A Deployment's ReplicaSets as revisions: which one has the present template, its number, and its annotations."""

from apiserver.client.objects import annotated, annotation, controlled_by, key_of, labels_of, with_metadata
from apiserver.controllers.deployment.sizes import DESIRED_REPLICAS, MAX_REPLICAS, max_surge
from apiserver.controllers.shared.numbers import short_hash, whole_number
from apiserver.meta import Object
from apiserver.meta.well_known import LAST_APPLIED_ANNOTATION

REVISION = "deployment.kubernetes.io/revision"
_HISTORY = "deployment.kubernetes.io/revision-history"
_LONGEST_HISTORY = 2000
_NOT_COPIED = {REVISION, _HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, LAST_APPLIED_ANNOTATION}
_HASH = "pod-template-hash"
# With a dash and the hash, a name stays within 253 characters.
_LONGEST_PREFIX = 242


def revision_of(obj: Object) -> int:
    return whole_number(annotation(obj, REVISION)) or 0


def has_template(replica_set: Object, deployment: Object) -> bool:
    """Templates are compared, and hashes never: a set that another controller named is recognised too."""
    return _without_hash(replica_set["spec"]["template"]) == _without_hash(deployment["spec"]["template"])


def _without_hash(template: Object) -> Object:
    return with_metadata(template, labels={key: value for key, value in labels_of(template).items() if key != _HASH})


def new_replica_set(deployment: Object, collisions: int) -> Object:
    namespace, name = key_of(deployment)
    template = deployment["spec"]["template"]
    selector = deployment["spec"]["selector"]
    hash_ = short_hash([template, collisions])
    labels = {**labels_of(template), _HASH: hash_}
    return {
        "metadata": {
            "namespace": namespace,
            "name": f"{name[:_LONGEST_PREFIX]}-{hash_}",
            "labels": labels,
            "ownerReferences": [controlled_by(deployment)],
        },
        "spec": {
            "selector": {**selector, "matchLabels": {**selector.get("matchLabels", {}), _HASH: hash_}},
            "template": with_metadata(template, labels=labels),
        },
    }


def as_newest(replica_set: Object, deployment: Object, old: list[Object]) -> Object:
    """A set that a rollback has brought back gets the next revision, and remembers the ones that it had."""
    given = deployment["metadata"].get("annotations", {})
    annotations = {key: value for key, value in given.items() if key not in _NOT_COPIED}
    own = revision_of(replica_set)
    following = max(map(revision_of, old), default=0) + 1
    if own < following:
        annotations[REVISION] = str(following)
        if own:
            annotations[_HISTORY] = _extended(annotation(replica_set, _HISTORY), own)
    spec = dict(replica_set["spec"])
    spec.pop("minReadySeconds", None)
    if "minReadySeconds" in deployment["spec"]:
        spec["minReadySeconds"] = deployment["spec"]["minReadySeconds"]
    return {**annotated(replica_set, annotations), "spec": spec}


def _extended(history: str, revision: int) -> str:
    history = f"{history},{revision}".lstrip(",")
    if len(history) > _LONGEST_HISTORY:
        return history[-_LONGEST_HISTORY:].partition(",")[2]
    return history


def resized(replica_set: Object, deployment: Object, size: int) -> Object:
    wanted = deployment["spec"]["replicas"]
    bounds = {DESIRED_REPLICAS: str(wanted), MAX_REPLICAS: str(wanted + max_surge(deployment))}
    return {**annotated(replica_set, bounds), "spec": {**replica_set["spec"], "replicas": size}}
