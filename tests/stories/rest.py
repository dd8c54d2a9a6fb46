"""Whether a story's objects show that more is about to happen. A real node can be silent for seconds while it works."""

from tests.stories.story import EXIT, GATE

_READY_COUNTS = {"Deployment": "readyReplicas", "StatefulSet": "readyReplicas", "Job": "ready"}


def is_true(obj, type_):
    conditions = obj.get("status", {}).get("conditions", ())
    return any(each["type"] == type_ and each["status"] == "True" for each in conditions)


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_finished(pod):
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_active(obj):
    return obj["kind"] == "Pod" and not is_finished(obj) and not is_deleting(obj)


def are_at_rest(objects):
    ready_pods = sum(is_active(obj) and is_true(obj, "Ready") for obj in objects)
    counted = [obj["status"].get(_READY_COUNTS[obj["kind"]], 0) for obj in objects if obj["kind"] in _READY_COUNTS]
    return all(map(_is_at_rest, objects)) and all(count == ready_pods for count in counted)


def _is_at_rest(obj):
    if is_deleting(obj):
        return False
    if obj["kind"] == "Pod":
        return is_finished(obj) or _is_steady(obj)
    if obj["kind"] == "Job":
        return bool(obj["status"]) and not obj["status"].get("uncountedTerminatedPods")
    return obj["status"].get("observedGeneration") == obj["metadata"]["generation"]


def _is_steady(pod):
    spec = pod["spec"]
    if pod["status"]["phase"] != "Running" or "activeDeadlineSeconds" in spec:
        return False
    if EXIT in pod["metadata"].get("annotations", {}) or (is_true(pod, GATE) and not is_true(pod, "Ready")):
        return False
    statuses = pod["status"]["containerStatuses"]
    sidecars = [each for each in pod["status"].get("initContainerStatuses", ()) if each["name"] == "sidecar"]
    if not all(each.get("started") for each in sidecars):
        return False
    is_running = any(each.get("started") for each in statuses)
    return is_running and all(each.get("started") or _has_ended(each, spec["restartPolicy"]) for each in statuses)


def _has_ended(status, restart_policy):
    ended = status["state"].get("terminated")
    return bool(ended) and (restart_policy == "Never" or (restart_policy == "OnFailure" and not ended["exitCode"]))
