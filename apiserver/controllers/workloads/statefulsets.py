"""Gives a StatefulSet its numbered pods and their claims, and replaces them from the highest number down."""

from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.controllers.cluster import is_deleting, key_of
from apiserver.controllers.workloads.owning import PODS, controlled_by, label, pod_from
from apiserver.controllers.workloads.revisions import HASH, Revising, template_in
from apiserver.meta import Object
from apiserver.meta.checks import at

CLAIMS = "persistentvolumeclaims"


def _name(obj: Object) -> str:
    return key_of(obj)[1]


def _ordinal(obj: Object, prefix: str) -> int | None:
    number = _name(obj).removeprefix(prefix)
    return int(number) if _name(obj).startswith(prefix) and number.isascii() and number.isdigit() else None


def _ordinals(obj: Object) -> range:
    start = at(obj, "spec", "ordinals", "start") or 0
    return range(start, start + obj["spec"]["replicas"])


def _first_to_update(obj: Object) -> int:
    return _ordinals(obj).start + int(at(obj, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)


class StatefulSets(Revising):
    resource, kind, hash_label = "statefulsets.apps", "StatefulSet", "controller.kubernetes.io/hash"

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            return
        history = await self.history(obj)
        update = history[-1]
        current = next((each for each in history if _name(each) == obj["status"].get("currentRevision")), update)
        claimed = await self.claim(obj, PODS)
        pods = {number: pod for pod in claimed if (number := _ordinal(pod, f"{_name(obj)}-")) is not None}
        await self._report(obj, list(pods.values()), _name(current), _name(update))
        await self._step(obj, pods, current, update)
        await self._tend_claims(obj, pods)
        used = {_name(current), _name(update), *(label(pod, HASH) for pod in claimed)}
        await self.trim(obj, [each for each in history if _name(each) not in used])

    async def _step(self, obj: Object, pods: dict[int, Object], current: Object, update: Object) -> None:
        in_order, wanted = obj["spec"]["podManagementPolicy"] == "OrderedReady", _ordinals(obj)

        def is_settled(number: int) -> bool:
            return number in pods and not is_deleting(pods[number]) and self.is_available(obj, pods[number])

        for number in wanted:
            if number not in pods:
                await self._create(obj, number, update if number >= _first_to_update(obj) else current)
            elif is_finished(pods[number]):
                await self.cluster.remove(PODS, pods[number])
            if in_order and not is_settled(number):
                return
        for number in sorted(pods.keys() - wanted, reverse=True):
            await self.cluster.remove(PODS, pods[number])
            if in_order:
                return
        if obj["spec"]["updateStrategy"]["type"] == "RollingUpdate":
            for number in reversed(range(_first_to_update(obj), wanted.stop)):
                if number in pods and label(pods[number], HASH) != _name(update):
                    await self.cluster.remove(PODS, pods[number])
                    return
                if not is_settled(number):
                    return

    async def _create(self, obj: Object, number: int, revision: Object) -> None:
        namespace, name = key_of(obj)[0], f"{_name(obj)}-{number}"
        identity = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(number)}
        pod = pod_from(template_in(revision), obj, {HASH: _name(revision), **identity})
        pod["metadata"]["name"] = name
        volumes = {}
        for template in obj["spec"].get("volumeClaimTemplates", ()):
            claim = f"{_name(template)}-{name}"
            volumes[_name(template)] = {"name": _name(template), "persistentVolumeClaim": {"claimName": claim}}
            if not await self.cluster.recent(CLAIMS, claim, namespace):
                labels = {**template["metadata"].get("labels", {}), **obj["spec"]["selector"].get("matchLabels", {})}
                metadata = {**template["metadata"], "namespace": namespace, "name": claim, "labels": labels}
                await self.create_for(obj, CLAIMS, {"metadata": metadata, "spec": template["spec"]})
        others = [volume for volume in pod["spec"].get("volumes", ()) if volume["name"] not in volumes]
        pod["spec"] |= {"hostname": name, "subdomain": obj["spec"]["serviceName"]}
        pod["spec"]["volumes"] = [*volumes.values(), *others]
        await self.create_for(obj, PODS, pod)

    async def _tend_claims(self, obj: Object, pods: dict[int, Object]) -> None:
        """Carries out persistentVolumeClaimRetentionPolicy."""
        policy = obj["spec"].get("persistentVolumeClaimRetentionPolicy", {})
        for template in obj["spec"].get("volumeClaimTemplates", ()):
            for claim in await self.cluster.objects(CLAIMS, key_of(obj)[0]):
                number = _ordinal(claim, f"{_name(template)}-{_name(obj)}-")
                if number is None or is_deleting(claim):
                    continue
                before = claim["metadata"].get("ownerReferences", [])
                owners = [each for each in before if each["uid"] != obj["metadata"]["uid"]]
                owners += [controlled_by(obj)] if policy.get("whenDeleted") == "Delete" else []
                if policy.get("whenScaled") == "Delete" and number in pods and number not in _ordinals(obj):
                    owners = [controlled_by(pods[number])]
                elif any(each["kind"] == "Pod" for each in before):
                    continue
                if owners != before:
                    await self.cluster.set_owners(CLAIMS, claim, owners)

    async def _report(self, obj: Object, pods: list[Object], current: str, update: str) -> None:
        staying = [label(pod, HASH) for pod in pods if not is_deleting(pod)]
        ready = sum(map(is_ready, pods))
        if staying.count(update) == ready == len(pods) == obj["spec"]["replicas"]:
            current = update
        status = {
            **obj["status"],
            "observedGeneration": obj["metadata"].get("generation", 0),
            "replicas": len(pods),
            "readyReplicas": ready,
            "availableReplicas": sum(self.is_available(obj, pod) for pod in pods),
            "currentRevision": current,
            "currentReplicas": staying.count(current),
            "updateRevision": update,
            "updatedReplicas": staying.count(update),
        }
        await self.cluster.set_status(self.resource, obj, {"collisionCount": 0, **status})


CONTROLLERS = (StatefulSets,)
