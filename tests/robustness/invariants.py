"""What a control plane must never do, judged after each write in the store's own history.

An invariant's `see` takes one write: the key, the object before and the object after. It yields each violation.
"""

from collections import Counter, defaultdict
from datetime import datetime

import msgspec

# Nobody but the garbage collector deletes these in a run, so the store need not say who did.
_ONLY_COLLECTED = ("ConfigMap", "ReplicaSet", "ControllerRevision")
# Marks a ConfigMap that was made with an owner, and so is never deleted by a client.
DEPENDENT = "dependent-"


def owners_of(obj):
    return obj["metadata"].get("ownerReferences", [])


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def _has_finished(pod):
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _owner_of_kind(obj, kind):
    return next((owner for owner in owners_of(obj) if owner["kind"] == kind), None)


class OnePodForEachOrdinal:
    """A pod holds its ordinal while it is stored, and beyond that if it was removed while its containers ran."""

    def __init__(self, counts):
        self._counts = counts
        self._holders = {}

    def see(self, key, old, new):
        pod = new or old
        if pod["kind"] != "Pod" or not (owner := _owner_of_kind(pod, "StatefulSet")):
            return
        metadata = pod["metadata"]
        ordinal = metadata["namespace"], owner["name"], metadata["labels"]["apps.kubernetes.io/pod-index"]
        if old is None:
            self._counts["judged: pods of StatefulSets"] += 1
            if ordinal in self._holders:
                yield f"two pods of one ordinal: {key} came while {self._holders[ordinal]} had not stopped"
            self._holders[ordinal] = metadata["uid"]
        elif new is None and not any("running" in each["state"] for each in pod["status"].get("containerStatuses", ())):
            self._holders.pop(ordinal, None)


class CompletionsCountOnce:
    def __init__(self, counts):
        self._counts = counts
        # By the Job's uid: the uids of the pods that have succeeded or, in an Indexed Job, their indexes.
        self._completions = defaultdict(set)

    def see(self, key, old, new):
        if new and new["kind"] == "Pod" and new["status"].get("phase") == "Succeeded":
            self._note(new)
        elif new and new["kind"] == "Job":
            status = new["status"]
            counted = status.get("succeeded", 0) + len(status.get("uncountedTerminatedPods", {}).get("succeeded", ()))
            real = len(self._completions[new["metadata"]["uid"]])
            if counted > real:
                yield f"completion counted twice: {key} counts {counted}, and {real} have happened"

    def _note(self, pod):
        if job := _owner_of_kind(pod, "Job"):
            metadata = pod["metadata"]
            completion = metadata["labels"].get("batch.kubernetes.io/job-completion-index", metadata["uid"])
            self._counts["judged: completions of Jobs"] += completion not in self._completions[job["uid"]]
            self._completions[job["uid"]].add(completion)


class AddressesHaveOneHolder:
    def __init__(self, counts):
        self._counts = counts
        self._holders = defaultdict(set)

    def see(self, key, old, new):
        before = self._held_by(old)
        after = self._held_by(new)
        for held in before - after:
            self._holders[held].discard(key)
        for held in after - before:
            kind, value = held
            self._counts[f"judged: {kind} given out"] += 1
            if self._holders[held]:
                yield f"{kind} given out twice: {value} to {key} and {min(self._holders[held])}"
            self._holders[held].add(key)

    @staticmethod
    def _held_by(obj):
        if obj and obj["kind"] == "Pod" and not _has_finished(obj):
            return {("pod address", each["ip"]) for each in obj["status"].get("podIPs", ())}
        if not obj or obj["kind"] != "Service":
            return set()
        spec = obj["spec"]
        balancers = obj["status"]["loadBalancer"].get("ingress", ())
        return {
            *(("cluster IP", address) for address in spec.get("clusterIPs", ()) if address != "None"),
            *(("node port", port["nodePort"]) for port in spec["ports"] if "nodePort" in port),
            *(("load balancer address", each["ip"]) for each in balancers),
        }


class QuotasHold:
    """It knows limits on the numbers of pods and Secrets, from the moment at which a quota's status states them."""

    def __init__(self, counts):
        self._counts = counts
        # Both by namespace and resource: the limit, and the stored objects by key.
        self._hard = {}
        self._stored = defaultdict(dict)

    def see(self, key, old, new):
        resource = key.partition("/")[0]
        namespace = (new or old)["metadata"].get("namespace")
        if resource == "resourcequotas" and new:
            self._hard |= {(namespace, name): int(limit) for name, limit in new["status"].get("hard", {}).items()}
        if resource not in ("pods", "secrets"):
            return
        limited = namespace, resource
        if new is None:
            del self._stored[limited][key]
            return
        self._stored[limited][key] = new
        if old is None and limited in self._hard:
            self._counts["judged: creates under a quota"] += 1
            now = datetime.fromisoformat(new["metadata"]["creationTimestamp"])
            used = sum(self._uses_quota(obj, now) for obj in self._stored[limited].values())
            if used > self._hard[limited]:
                yield f"quota exceeded: {key} makes {used}, of {self._hard[limited]}"

    @staticmethod
    def _uses_quota(obj, now):
        """As upstream, a pod gives its share back when it has finished, or is a grace period past its deadline."""
        if obj["kind"] != "Pod":
            return True
        if is_deleting(obj):
            metadata = obj["metadata"]
            overdue = now - datetime.fromisoformat(metadata["deletionTimestamp"])
            grace = metadata["deletionGracePeriodSeconds"]
            if not grace or overdue.total_seconds() >= grace:
                return False
        return not _has_finished(obj)


class OwnersProtect:
    def __init__(self, counts):
        self._counts = counts
        self._living = set()

    def see(self, key, old, new):
        uid = (new or old)["metadata"].get("uid")
        if new and not is_deleting(new):
            self._living.add(uid)
        else:
            self._living.discard(uid)
        if not old or is_deleting(old) or not self._is_left_to_the_collector(old):
            return
        is_collected = uid not in self._living
        kept = [] if is_collected else [owner["uid"] for owner in owners_of(new)]
        self._counts["judged: objects collected"] += is_collected
        if is_collected and not owners_of(old):
            yield f"orphan collected: {key}"
        for owner in owners_of(old):
            if owner["uid"] in self._living and owner["uid"] not in kept:
                yield f"collected while its owner lives: {key}, of {owner['kind']} {owner['name']}"

    @staticmethod
    def _is_left_to_the_collector(obj):
        if obj["kind"] == "Pod":
            return bool(_owner_of_kind(obj, "Job")) and _has_finished(obj)
        return obj["kind"] in _ONLY_COLLECTED and bool(owners_of(obj) or obj["metadata"]["name"].startswith(DEPENDENT))


INVARIANTS = OnePodForEachOrdinal, CompletionsCountOnce, AddressesHaveOneHolder, QuotasHold, OwnersProtect


class Judge:
    """Replays a history from its first write."""

    def __init__(self):
        self.objects = {}
        self.violations = []
        self.counts = Counter()
        self._invariants = [invariant(self.counts) for invariant in INVARIANTS]
        self._seen = 0

    def follow(self, writes):
        """Takes the whole history so far, and judges what is new in it."""
        for revision, key, value in writes[self._seen :]:
            self.counts["judged: writes"] += 1
            # These hold no object, or none that matters.
            if key.startswith(("events/", "ranges/")):
                continue
            old = self.objects.pop(key, None)
            new = value and msgspec.json.decode(value)
            if new:
                self.objects[key] = new
            for invariant in self._invariants:
                self.violations += [f"{line}, at revision {revision}" for line in invariant.see(key, old, new)]
        self._seen = len(writes)

    def unfinished_work(self):
        """What the controllers still owe. Once the faults and the clients have stopped, it must come to nothing."""
        uids = {obj["metadata"].get("uid") for obj in self.objects.values()}
        return [f"{key} {why}" for key, obj in self.objects.items() if (why := _owed(obj, uids))]


def _owed(obj, uids):
    kind, spec, status = obj["kind"], obj.get("spec", {}), obj.get("status", {})
    if is_deleting(obj):
        return "is still being deleted"
    if any(owner["uid"] not in uids for owner in owners_of(obj)):
        return "has outlived an owner"
    if kind == "Job" and "completionTime" not in status:
        return "has not completed"
    if kind in ("StatefulSet", "Deployment"):
        counts = {status.get(name, 0) for name in ("replicas", "readyReplicas", "updatedReplicas")}
        if counts != {spec["replicas"]} or status.get("observedGeneration") != obj["metadata"]["generation"]:
            return "has not rolled out"
    if kind == "Service" and spec["type"] == "LoadBalancer" and not status["loadBalancer"]:
        return "has no address"
    return ""
