"""Turns a recording into marks: what a watcher saw, without the names, times and addresses that differ between runs."""

import re
from collections import Counter
from typing import NamedTuple

from tests.stories.rest import is_deleting, is_true

_INDEX_LABELS = ("apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index")
# Each of these tells of one action. How often any other is repeated is a matter of time, or of conflicts.
_COUNTED_EVENTS = {
    "Pulled",
    "Created",
    "Started",
    "Killing",
    "SuccessfulCreate",
    "SuccessfulDelete",
    "ScalingReplicaSet",
}
_GENERATED_NAME = re.compile(r"\bit-[a-z0-9-]+")


class Mark(NamedTuple):
    step: int
    # "state", "event", "lag" for a status that is behind its pods, or "rest" for what holds once the step is over.
    sort: str
    text: str
    # It was the nth mark of this text in its step.
    nth: int = 1

    def __str__(self):
        return f"{'at rest: ' * (self.sort == 'rest')}{self.text}{f' (#{self.nth})' * (self.nth > 1)}"


class Sighting(NamedTuple):
    revision: float
    # Of the object, or for an Event of the object that it is about.
    kind: str = ""
    uid: str = ""
    # An Event's reason, or a state without its object.
    what: str = ""
    owner_uid: str = ""


def marks_of(story, recording):
    """Each Mark, with its Sighting."""
    reader = _Reader(story)
    for entry in recording:
        reader.read(entry)
    return reader.marks


class _Reader:
    def __init__(self, story):
        self.marks = {}
        self._is_of_a_pod = story.kind == "Pod"
        self._step = 0
        self._revision = 0
        self._counts = Counter()
        self._objects = {}
        self._states = {}
        self._event_counts = Counter()
        self._aliases = {}

    def read(self, entry):
        self._revision = entry["revision"]
        if "step" in entry:
            self._step += 1
        elif "rest" in entry:
            self._read_rest(entry["rest"])
        elif entry["object"]["kind"] == "Event":
            self._read_event(entry["object"])
        else:
            self._read_object(entry["object"], is_gone=entry["type"] == "DELETED")

    def _mark(self, sort, text, *details):
        self._counts[self._step, sort, text] += 1
        self.marks[Mark(self._step, sort, text, self._counts[self._step, sort, text])] = Sighting(
            self._revision, *details
        )

    def _mark_once(self, sort, text, *details):
        if not self._counts[self._step, sort, text]:
            self._mark(sort, text, *details)

    def _read_object(self, obj, is_gone):
        uid = obj["metadata"]["uid"]
        alias = self._aliases[obj["metadata"]["name"]] = _alias(obj)
        states = {"gone"} if is_gone else self._states_of(obj)
        (owner,) = obj["metadata"].get("ownerReferences") or [{"uid": ""}]
        for state in sorted(states - self._states.get(uid, set())):
            self._mark("state", f"{alias} {state}", obj["kind"], uid, state, owner["uid"])
        if self._step == 1 and _lags(obj):
            self._mark_once("lag", f"{alias} has observed its spec, and lacks pods")
        self._states[uid] = states
        self._objects[uid] = obj
        if is_gone:
            del self._objects[uid]

    def _read_rest(self, is_at_rest):
        if not is_at_rest:
            self._mark("rest", "it never came")
        for uid, obj in self._objects.items():
            states = self._states[uid] if obj["kind"] == "Pod" else self._states[uid] | _counts(obj)
            for state in states:
                self._mark("rest", f"{_alias(obj)} {state}")

    def _read_event(self, event):
        subject = event["involvedObject"]
        if subject["kind"] == "Pod" and not self._is_of_a_pod:
            return
        if self._is_of_a_pod:
            # A kubelet's messages quote its runtime.
            text = f"{subject.get('fieldPath', 'Pod').rstrip('}').rpartition('{')[2]} {event['type']} {event['reason']}"
        else:
            text = f"{subject['kind']} {event['type']} {event['reason']}: {event['message']}"
            text = _GENERATED_NAME.sub(lambda name: self._aliases.get(name[0], "?"), text)
            text = text.replace(event["metadata"]["namespace"], "")
        uid = event["metadata"]["uid"]
        count = event.get("count") or 1
        mark = self._mark if event["reason"] in _COUNTED_EVENTS else self._mark_once
        for _ in range(count - self._event_counts[uid]):
            mark("event", f"Event of {text}", subject["kind"], subject["uid"], event["reason"])
        self._event_counts[uid] = count

    def _states_of(self, obj):
        states = {"exists", *["is being deleted"] * is_deleting(obj)}
        if obj["kind"] != "Pod":
            return states | _conditions(obj) | _size(obj)
        return states | (_pod_in_full(obj) if self._is_of_a_pod else _pod_of_a_workload(obj))


def _alias(obj):
    """Pods of one version and index cannot be told apart, so their marks are counted together."""
    labels = obj["metadata"].get("labels", {})
    if obj["metadata"]["name"] == "it":
        return obj["kind"]
    return "-".join([obj["kind"], labels["version"], *(labels[key] for key in _INDEX_LABELS if key in labels)])


def _conditions(obj):
    conditions = obj.get("status", {}).get("conditions", ())
    return {f"{each['type']}={each['status']} {each.get('reason', '')}".strip() for each in conditions}


def _size(obj):
    return {f"spec.replicas={obj['spec']['replicas']}"} if obj["kind"] == "ReplicaSet" else set()


def _lags(obj):
    status = obj["status"]
    if obj["kind"] in ("Pod", "Job") or "observedGeneration" not in status:
        return False
    if obj["kind"] == "DaemonSet":
        return status["currentNumberScheduled"] < status["desiredNumberScheduled"]
    return not status.get("replicas")


def _counts(obj):
    """Which of their values a controller shows on the way is a matter of time, so they are compared at rest."""
    status = obj["status"]
    counts = {f"{name}={value}" for name, value in status.items() if type(value) is int or name.endswith("Indexes")}
    counts |= {f"has {name}" for name in status if name.endswith("Time")}
    if "currentRevision" in status:
        counts.add(f"is at its latest revision: {status['currentRevision'] == status['updateRevision']}")
    notes = obj["metadata"].get("annotations", {})
    return counts | {f"{key}={value}" for key, value in notes.items()}


def _pod_of_a_workload(pod):
    """What its controller does to it, or acts on."""
    states = {
        "is ready": is_true(pod, "Ready"),
        "has no finalizer": "batch.kubernetes.io/job-name" in pod["metadata"]["labels"]
        and not pod["metadata"].get("finalizers"),
        "has no owner": not pod["metadata"].get("ownerReferences"),
        "has succeeded": pod["status"]["phase"] == "Succeeded",
        "has failed": pod["status"]["phase"] == "Failed",
    }
    return {state for state, holds in states.items() if holds}


def _pod_in_full(pod):
    status = pod["status"]
    states = {f"{status['phase']} {status.get('reason', '')}".strip(), *_conditions(pod)}
    if "podIP" in status:
        states.add("has an address")
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        run = f"{each['name']}, run {each['restartCount']},"
        states.add(f"{run} {_container_state(each['state'])}")
        states |= {f"{run} is {flag}" for flag in ("started", "ready") if each.get(flag)}
        if each["lastState"]:
            states.add(f"{run} was last {_container_state(each['lastState'])}")
    return states


def _container_state(state):
    words = [word for name, details in state.items() for word in (name, details.get("reason"), details.get("exitCode"))]
    return " ".join(str(word) for word in words if word)
