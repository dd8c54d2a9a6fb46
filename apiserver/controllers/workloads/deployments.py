"""Gives a Deployment a ReplicaSet for each revision of its template, and moves its pods to the newest."""

from apiserver.apis.shared.pod.spec import is_finished
from apiserver.cacher.records import Record
from apiserver.codec import json
from apiserver.context import Context
from apiserver.controllers.cluster import annotated, annotation, is_deleting, key_of, may_be_deleting, record_key
from apiserver.controllers.workloads import rollout
from apiserver.controllers.workloads.owning import PODS, Owning, controlled_by, controller_of, digest
from apiserver.meta import Object
from apiserver.registry.last_applied import LAST_APPLIED

_SETS = "replicasets.apps"
_HASH = "pod-template-hash"
_PREFIX = "deployment.kubernetes.io/"
_REVISION, _HISTORY = f"{_PREFIX}revision", f"{_PREFIX}revision-history"


def _revision(obj: Object) -> int:
    text = annotation(obj, _REVISION)
    return int(text) if text.isascii() and text.isdigit() else 0


def _without_hash(template: Object) -> bytes:
    labels = {key: value for key, value in template["metadata"].get("labels", {}).items() if key != _HASH}
    return json.encode_sorted({**template, "metadata": {**template["metadata"], "labels": labels}})


def _sized(replica_set: Object, deployment: Object, size: int) -> Object:
    wanted = deployment["spec"]["replicas"]
    bounds = {"desired-replicas": wanted, "max-replicas": wanted + rollout.margins(deployment)[0]}
    noted = annotated(replica_set, {_PREFIX + name: str(count) for name, count in bounds.items()})
    return {**noted, "spec": {**replica_set["spec"], "replicas": size}}


def _as_newest(replica_set: Object, deployment: Object, old: list[Object]) -> Object:
    """A set that a rollback has brought back gets the next revision, and remembers the ones that it had."""
    given = deployment["metadata"].get("annotations", {}).items()
    notes = {key: value for key, value in given if key != LAST_APPLIED and not key.startswith(_PREFIX)}
    following = max(map(_revision, old), default=0) + 1
    if (own := _revision(replica_set)) < following:
        notes[_REVISION] = str(following)
        if own:
            notes[_HISTORY] = f"{annotation(replica_set, _HISTORY)},{own}".lstrip(",")
    spec = {name: value for name, value in replica_set["spec"].items() if name != "minReadySeconds"}
    spec |= {name: value for name, value in deployment["spec"].items() if name == "minReadySeconds"}
    return {**annotated(replica_set, notes), "spec": spec}


def _new_set(deployment: Object, taken: set[str]) -> Object:
    (namespace, name), template = key_of(deployment), json.deep_copy(deployment["spec"]["template"])
    hashes = (digest([template, collisions]) for collisions in range(len(taken) + 1))
    hash_ = next(each for each in hashes if f"{name[:242]}-{each}" not in taken)
    labels = template["metadata"]["labels"] = {**template["metadata"].get("labels", {}), _HASH: hash_}
    selector = deployment["spec"]["selector"]
    selector = {**selector, "matchLabels": {**selector.get("matchLabels", {}), _HASH: hash_}}
    metadata = {"namespace": namespace, "name": f"{name[:242]}-{hash_}", "labels": labels}
    return {
        "metadata": {**metadata, "ownerReferences": [controlled_by(deployment)]},
        "spec": {"selector": selector, "template": template},
    }


class Deployments(Owning):
    resource, kind, children = "deployments.apps", "Deployment", _SETS

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.follows[PODS] = self._notice_pod

    def _notice_pod(self, record: Record) -> None:
        """Recreate waits for the old pods to be gone, which their ReplicaSet's status does not show."""
        if _HASH in record.labels and may_be_deleting(record):
            for deployment in self.cluster.cached(self.resource, record_key(record)[0]):
                if b'"Recreate"' in deployment.value:
                    self.notice(deployment)

    async def reconcile(self, obj: Object) -> None:
        old = sorted(await self.claim(obj, _SETS), key=_revision)
        template = _without_hash(obj["spec"]["template"])
        new = next((each for each in old if _without_hash(each["spec"]["template"]) == template), None)
        old = [each for each in old if each is not new]
        if not is_deleting(obj):
            new, old = await self._step(obj, new, old)
            await self._trim_history(obj, old)
            if new:
                obj = await self.cluster.save(self.resource, obj, annotated(obj, {_REVISION: str(_revision(new))}))
        obj = await self.cluster.set_status(self.resource, obj, rollout.status_of(obj, new, old, self.clock.now()))
        if deadline := rollout.deadline(obj):
            self.has_come(key_of(obj), deadline)

    async def _step(self, obj: Object, new: Object | None, old: list[Object]) -> tuple[Object | None, list[Object]]:
        new_size: int | None
        if obj["spec"].get("paused"):
            sizes = rollout.paused_sizes(obj, [*old, new] if new else old)
            new_size = sizes.pop() if new else None
        elif obj["spec"]["strategy"]["type"] == "Recreate":
            sizes, new_size = [0] * len(old), None if await self._have_pods(old) else obj["spec"]["replicas"]
        else:
            new_size, sizes = rollout.rolling_step(obj, new, old)
        if new and new_size is not None:
            new = await self.cluster.save(_SETS, new, _sized(_as_newest(new, obj, old), obj, new_size))
        elif new_size is not None:
            taken = {record_key(record)[1] for record in await self.cluster.records(_SETS, key_of(obj)[0])}
            new = await self.create_for(obj, _SETS, _sized(_as_newest(_new_set(obj, taken), obj, old), obj, new_size))
        return new, [
            await self.cluster.save(_SETS, each, _sized(each, obj, size)) if size or rollout.size(each) else each
            for each, size in zip(old, sizes, strict=True)
        ]

    async def _have_pods(self, sets: list[Object]) -> bool:
        for each in sets:
            pods = await self.cluster.objects(PODS, key_of(each)[0], labels=self.selector(each))
            mine = (pod for pod in pods if controller_of(pod).get("uid") == each["metadata"]["uid"])
            if rollout.size(each) or not all(map(is_finished, mine)):
                return True
        return False

    async def _trim_history(self, obj: Object, old: list[Object]) -> None:
        for each in old[: max(0, len(old) - obj["spec"]["revisionHistoryLimit"])]:
            if not rollout.size(each) and not each["status"]["replicas"]:
                await self.cluster.remove(_SETS, each)


CONTROLLERS = (Deployments,)
