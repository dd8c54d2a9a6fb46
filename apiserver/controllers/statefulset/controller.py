"""Creates, replaces and removes a StatefulSet's pods: one at a time and in order, or in bursts."""

from collections.abc import Awaitable, Hashable, Iterator
from functools import partial
from itertools import chain, islice

from apiserver.apis.shared.pod.spec import is_finished, is_ready
from apiserver.client.indexes import by_claim
from apiserver.client.objects import controller_of, is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.writes import set_owners
from apiserver.context import Context
from apiserver.controller import BURST
from apiserver.controllers.shared.batches import in_one_batch, with_slow_start
from apiserver.controllers.shared.groups import Groups
from apiserver.controllers.shared.history import REVISION_LABEL, History
from apiserver.controllers.shared.numbers import share
from apiserver.controllers.shared.pod_owner import PodOwner, is_namespace_terminating
from apiserver.controllers.shared.pods import PODS
from apiserver.controllers.statefulset import identity
from apiserver.controllers.statefulset.identity import ordinal_of, ordinals
from apiserver.controllers.statefulset.snapshot import Pods, Revision, Snapshot
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import CLAIMS


def _name(obj: Object) -> str:
    return key_of(obj)[1]


class StatefulSetController(PodOwner):
    resource = "statefulsets.apps"
    component = "statefulset-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._history = History(self, "controller.kubernetes.io/hash")
        self._update_revisions: dict[Key, str] = {}
        self._pods_by_claim = self.pods.informer.index(by_claim)
        self._claims = self.watch(CLAIMS, self._on_claim_change)

    def _on_claim_change(self, old: Object | None, new: Object | None) -> None:
        if old is None:
            return
        namespace, name = key_of(old)
        for pod in self._pods_by_claim.objects(f"{namespace}/{name}"):
            if (owner := controller_of(pod)).get("kind") == "StatefulSet":
                self.pods.recheck((namespace, owner["name"]), _name(pod))
        # A pod may be waiting for a claim of its predecessor to go.
        if new is None:
            for key in self.informer.keys(namespace):
                if f"-{key[1]}-" in name:
                    self.queue.add(key)

    async def forget(self, key: Key) -> None:
        await super().forget(key)
        self._history.forget(key)
        self._update_revisions.pop(key, None)

    def may_own(self, owner: Object, pod: Object) -> bool:
        return _name(pod) == identity.pod_name(owner, ordinal_of(pod))

    def classify(self, owner: Object, pod: Object) -> Iterator[Hashable]:
        ordinal = ordinal_of(pod)
        revision = labels_of(pod).get(REVISION_LABEL)
        is_staying = not is_deleting(pod)
        is_available = self.is_available(owner, pod)
        is_wanted = ordinal in ordinals(owner)
        is_outdated = revision != self._update_revisions[key_of(owner)] and ordinal >= identity.partition(owner)
        memberships = {
            Pods.READY: is_ready(pod),
            Pods.AVAILABLE: is_available,
            Pods.NEEDS_REPAIR: is_staying and self._needs_repair(owner, pod),
            Pods.CONDEMNED: not is_wanted,
            Pods.TO_DELETE: not is_wanted and is_staying,
            Pods.UNSETTLED: is_wanted and (not is_staying or not is_available or is_finished(pod)),
            Pods.FINISHED: is_wanted and is_staying and is_finished(pod),
            Pods.OUTDATED: is_wanted and is_staying and is_outdated,
            Pods.OUTDATED_AND_UNAVAILABLE: is_wanted and is_staying and is_outdated and not is_available,
        }
        yield from (group for group, is_member in memberships.items() if is_member)
        yield ordinal
        yield Revision(revision, is_staying)

    async def reconcile(self, obj: Object) -> None:
        if is_deleting(obj):
            latest = obj["status"].get("updateRevision", "")
            await self._report(obj, await self._pods_of(obj, latest), obj["status"].get("currentRevision", ""), latest)
            return
        history = await self._history.revisions(obj)
        update = history[-1]
        current = next((each for each in history if _name(each) == obj["status"].get("currentRevision")), update)
        snapshot = Snapshot(obj, await self._pods_of(obj, _name(update)), current, update)
        try:
            await self._step(snapshot)
        except ApiError:
            await self._report(obj, snapshot.pods, _name(current), _name(update))
            raise
        await self._report(obj, snapshot.pods, _name(current), _name(update))
        await self._history.trim(obj, [each for each in history if not snapshot.uses(each)])

    async def _pods_of(self, obj: Object, update: str) -> Groups[Object]:
        self._update_revisions[key_of(obj)] = update
        return await self.claim_pods(obj, obj["metadata"].get("generation"), update)

    async def _step(self, snapshot: Snapshot) -> None:
        # First, since a pod that is about to be deleted may have to take its claims with it.
        if damaged := list(islice(snapshot.pods[Pods.NEEDS_REPAIR].values(), BURST)):
            for pod in damaged:
                await self._repair(snapshot.stateful_set, pod)
            return
        spec = snapshot.stateful_set["spec"]
        if spec["podManagementPolicy"] == "OrderedReady":
            has_right_pods = await self._scale_in_order(snapshot)
        else:
            has_right_pods = await self._scale_in_parallel(snapshot)
        if not has_right_pods or spec["updateStrategy"]["type"] != "RollingUpdate":
            return
        if self.context.release.has("MaxUnavailableStatefulSet"):
            await self._replace_several(snapshot)
        else:
            await self._replace_one(snapshot)

    async def _scale_in_order(self, snapshot: Snapshot) -> bool:
        """True if there was nothing to do, and nothing to wait for."""
        pods = snapshot.pods
        missing = next(snapshot.missing(), None)
        if pods.count(Pods.UNSETTLED):
            unsettled = snapshot.lowest(Pods.UNSETTLED)
            if missing is None or ordinal_of(unsettled) < missing:
                if _name(unsettled) in pods[Pods.FINISHED]:
                    await self._delete(snapshot.stateful_set, unsettled)
                return False
        if missing is not None:
            await self._create_all(snapshot, [missing])
            return False
        if not pods.count(Pods.CONDEMNED):
            return True
        last = snapshot.highest(Pods.CONDEMNED)
        if not is_deleting(last) and not self._waits_for_a_lower_pod(pods, last):
            await self._delete(snapshot.stateful_set, last)
        return False

    @staticmethod
    def _waits_for_a_lower_pod(pods: Groups[Object], last: Object) -> bool:
        """A condemned pod that is not available may go only if all below it are."""
        unavailable = len(pods.all) - pods.count(Pods.AVAILABLE)
        return _name(last) not in pods[Pods.AVAILABLE] and unavailable > 1

    async def _scale_in_parallel(self, snapshot: Snapshot) -> bool:
        """True if there was nothing to do."""
        missing = list(islice(snapshot.missing(), BURST))
        pods = snapshot.pods
        unwanted = list(islice(chain(pods[Pods.FINISHED].values(), pods[Pods.TO_DELETE].values()), BURST))
        await in_one_batch(self, unwanted, partial(self._delete, snapshot.stateful_set))
        await self._create_all(snapshot, missing)
        return not missing and not unwanted

    async def _replace_one(self, snapshot: Snapshot) -> None:
        """The highest outdated pod, once all above it have settled."""
        if not snapshot.pods.count(Pods.OUTDATED):
            return
        outdated = snapshot.highest(Pods.OUTDATED)
        if snapshot.pods.count(Pods.UNSETTLED) and ordinal_of(snapshot.highest(Pods.UNSETTLED)) > ordinal_of(outdated):
            return
        await self._delete(snapshot.stateful_set, outdated)

    async def _replace_several(self, snapshot: Snapshot) -> None:
        """The highest outdated pods, as far as maxUnavailable allows. Here every unsettled pod counts against it."""
        obj = snapshot.stateful_set
        allowed = obj["spec"]["updateStrategy"].get("rollingUpdate", {}).get("maxUnavailable", 1)
        room = max(share(allowed, obj["spec"]["replicas"], round_up=False), 1) - snapshot.pods.count(Pods.UNSETTLED)
        # Before 1.37, an outdated pod that never becomes ready holds the rollout up.
        broken = (
            snapshot.several_highest(Pods.OUTDATED_AND_UNAVAILABLE, BURST) if self.context.release.minor >= 37 else []
        )
        for pod in broken or snapshot.several_highest(Pods.OUTDATED, min(room, BURST)):
            await self._delete(obj, pod)

    async def _create_all(self, snapshot: Snapshot, missing: list[int]) -> None:
        obj = snapshot.stateful_set
        room = self.room_for_pods(obj, len(missing), obj["spec"]["replicas"])
        await with_slow_start(self, missing[:room], partial(self._create, snapshot))

    async def _create(self, snapshot: Snapshot, ordinal: int) -> None:
        obj = snapshot.stateful_set
        strategy = obj["spec"]["updateStrategy"]
        first_updated = identity.partition(obj)
        if strategy["type"] == "RollingUpdate" and "rollingUpdate" not in strategy:
            first_updated += obj["status"].get("currentReplicas", 0)
        pod = identity.new_pod(obj, ordinal, snapshot.update if ordinal >= first_updated else snapshot.current)
        stored_claims = (self._stored(claim) for claim in identity.claims_of(obj, _name(pod)).values())
        if not self.is_current(obj) or any(claim and identity.is_doomed(claim, _name(pod)) for claim in stored_claims):
            return

        async def create_with_claims() -> None:
            await self._create_claims(obj, _name(pod))
            await self.create_pod(obj, pod)

        await self._write(obj, "create", f"Pod {_name(pod)}", create_with_claims())

    async def _delete(self, obj: Object, pod: Object) -> None:
        await self._write(obj, "delete", f"Pod {_name(pod)}", self.delete_pod(obj, pod))

    def _stored(self, claim: Object) -> Object | None:
        namespace, name = key_of(claim)
        return self._claims.get(name, namespace)

    async def _create_claims(self, obj: Object, pod: str) -> None:
        for claim in identity.claims_of(obj, pod).values():
            stored = self._stored(claim)
            if stored is None:
                creation = self.client.create(CLAIMS, claim)
                await self._write(obj, "create", f"Claim {_name(claim)} Pod {pod}", creation, outcome="success")
            elif is_deleting(stored):
                raise errors.bad_request(f"pvc {_name(claim)} is being deleted")

    def _needs_repair(self, obj: Object, pod: Object) -> bool:
        if labels_of(pod).get(identity.POD_NAME_LABEL) != _name(pod):
            return True
        return bool(self._lacks_claims(obj, pod) or self._wrongly_owned_claims(obj, pod))

    def _lacks_claims(self, obj: Object, pod: Object) -> bool:
        """A pod that has not started gets a new claim for one that was deleted."""
        if pod["status"].get("phase") != "Pending" or ordinal_of(pod) not in ordinals(obj):
            return False
        return not all(map(self._stored, identity.claims_of(obj, _name(pod)).values()))

    def _wrongly_owned_claims(self, obj: Object, pod: Object) -> list[Object]:
        stored = filter(None, map(self._stored, identity.claims_of(obj, _name(pod)).values()))
        return [
            claim
            for claim in stored
            if identity.claim_owners(obj, pod, claim) != claim["metadata"].get("ownerReferences", [])
        ]

    async def _repair(self, obj: Object, pod: Object) -> None:
        namespace, name = key_of(pod)
        if labels_of(pod).get(identity.POD_NAME_LABEL) != name:
            patch = {"metadata": {"labels": identity.identity_labels(obj, ordinal_of(pod))}}
            await self._write(obj, "update", f"Pod {name}", self.client.patch(PODS, name, namespace, patch))
        if self._lacks_claims(obj, pod):
            await self._create_claims(obj, name)
        for claim in self._wrongly_owned_claims(obj, pod):
            await set_owners(self.client, CLAIMS, claim, identity.claim_owners(obj, pod, claim))
        self.pods.recheck(key_of(obj), name)

    async def _write(
        self, obj: Object, verb: str, subject: str, write: Awaitable[object], outcome: str = "successful"
    ) -> None:
        """Makes a write, and records its success or failure in an Event."""
        told = f"{verb} {subject} in StatefulSet {_name(obj)}"
        try:
            await write
        except ApiError as error:
            if error.reason != "AlreadyExists" and not is_namespace_terminating(error):
                self.events.warning(obj, f"Failed{verb.title()}", f"{told} failed error: {error.message}")
            raise
        self.events.normal(obj, f"Successful{verb.title()}", f"{told} {outcome}")

    async def _report(self, obj: Object, pods: Groups[Object], current: str, update: str) -> None:
        updated = pods.count(Revision(update))
        ready = pods.count(Pods.READY)
        is_rolling = obj["spec"]["updateStrategy"]["type"] == "RollingUpdate"
        if is_rolling and updated == ready == len(pods.all) == obj["spec"]["replicas"]:
            current = update
        status = {
            "collisionCount": 0,
            **obj["status"],
            "observedGeneration": obj["metadata"].get("generation", 0),
            "replicas": len(pods.all),
            "readyReplicas": ready,
            "availableReplicas": pods.count(Pods.AVAILABLE),
            "currentRevision": current,
            "currentReplicas": pods.count(Revision(current)),
            "updateRevision": update,
            "updatedReplicas": updated,
        }
        await self.client.update_status(self.resource, obj, status)
