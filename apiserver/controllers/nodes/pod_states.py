"""The status that a simulated pod has at a given moment. No container runs: its annotations say what happens."""

from typing import NamedTuple

from apiserver.apis.shared.pod.spec import condition, is_sidecar
from apiserver.controllers.cluster import annotation, is_deleting, with_condition
from apiserver.controllers.workloads.owning import controller_of
from apiserver.meta import Object
from apiserver.meta.times import epoch_seconds, timestamp

BEHAVIOR, EXIT_CODE, RUN_SECONDS = (f"apiserver.test/{name}" for name in ("behavior", "exit-code", "run-seconds"))
BEHAVIORS = ("run", "succeed", "crash", "unready", "image-pull-error")
# The kubelet's wait before it starts a container again, which doubles each time.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10, 300
# A process that SIGTERM has ended.
_STOPPED = 143


class Script(NamedTuple):
    behavior: str
    exit_code: int
    # For how long it runs before it succeeds or crashes.
    seconds: int


def script_of(pod: Object) -> Script:
    """Raises ValueError."""
    behavior = annotation(pod, BEHAVIOR, "succeed" if controller_of(pod).get("kind") == "Job" else "run")
    if behavior not in BEHAVIORS:
        raise ValueError(f"{BEHAVIOR} must be one of {', '.join(BEHAVIORS)}, not {behavior[:80]!r}")
    code = _number(pod, EXIT_CODE, 1) if behavior == "crash" else 0
    return Script(behavior, code, _number(pod, RUN_SECONDS, 0))


def _number(pod: Object, key: str, absent: int) -> int:
    text = annotation(pod, key, str(absent))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError(f"{key} must be a whole number, not {text[:80]!r}")
    return int(text)


def _restarts(seconds: float) -> tuple[int, float]:
    """How often a container has been started again this long after its first end, and how long until the next time."""
    count, wait = 1, _FIRST_BACKOFF_SECONDS
    while wait < _LONGEST_BACKOFF_SECONDS and seconds >= wait:
        count, seconds, wait = count + 1, seconds - wait, min(2 * wait, _LONGEST_BACKOFF_SECONDS)
    return count + int(seconds // wait), wait - seconds % wait


class Moment:
    """A pod at one time. `changes_in` is the number of seconds until it would look different, if it ever would."""

    def __init__(self, pod: Object, script: Script, now: float) -> None:
        self._pod, self._script, self._now = pod, script, now
        self._started = pod["status"].get("startTime") or timestamp(now)
        self._end = epoch_seconds(self._started) + script.seconds
        self.changes_in: float | None = None
        self._code: int | None = None
        self._restart_count, self._phase = 0, "Running"
        policy = pod["spec"]["restartPolicy"]
        if is_deleting(pod):
            # A Job's pod was stopped with its work undone. A server shuts down in good order.
            self._code, self._end = _STOPPED if policy != "Always" else 0, now
            self._phase = "Failed" if self._code else "Succeeded"
        elif script.behavior == "image-pull-error":
            self._phase = "Pending"
        elif script.behavior in ("succeed", "crash") and now < self._end:
            self.changes_in = self._end - now
        elif script.behavior in ("succeed", "crash"):
            self._code = script.exit_code
            if policy == "Always" or (policy == "OnFailure" and self._code):
                self._restart_count, self.changes_in = _restarts(now - self._end)
            else:
                self._phase = "Failed" if self._code else "Succeeded"

    def status(self) -> Object:
        spec, is_over = self._pod["spec"], self._phase in ("Succeeded", "Failed")
        main = [self._container(each) for each in spec["containers"]]
        is_stuck = self._phase == "Pending"
        initial = [
            self._container(each) if is_stuck or is_sidecar(each) else self._done(each)
            for each in spec.get("initContainers", ())
        ]
        not_ready = "" if all(each["ready"] for each in main) else "PodCompleted" if is_over else "ContainersNotReady"
        gates = (condition(self._pod, gate["conditionType"]) for gate in spec.get("readinessGates", ()))
        gated = "" if all(gate.get("status") == "True" for gate in gates) else "ReadinessGatesNotReady"
        hindrances = {
            "PodReadyToStartContainers": "PodCompleted" if is_over else "",
            "Initialized": "ContainersNotInitialized" if is_stuck and initial else "",
            "Ready": not_ready or gated,
            "ContainersReady": not_ready,
            "PodScheduled": "",
        }
        conditions = self._pod["status"].get("conditions", [])
        for type_, reason in hindrances.items():
            conditions = with_condition(
                conditions, {"type": type_, "status": str(not reason), "reason": reason}, self._now
            )
        return {
            **self._pod["status"],
            "observedGeneration": self._pod["metadata"].get("generation", 0),
            "phase": self._phase,
            "startTime": self._started,
            "conditions": conditions,
            "initContainerStatuses": initial,
            "containerStatuses": main,
        }

    def _container(self, container: Object) -> Object:
        if self._phase == "Pending":
            why = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{container["image"]}"'}
            return self._described(container, {"waiting": why})
        if self._code is None:
            state = {"running": {"startedAt": self._started}}
            return {**self._described(container, state), "started": True, "ready": self._script.behavior != "unready"}
        ended = self._ended(self._code, self._end)
        if not self._restart_count:
            return self._described(container, ended)
        waiting = {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}}
        return {**self._described(container, waiting), "lastState": ended, "restartCount": self._restart_count}

    def _done(self, container: Object) -> Object:
        return {**self._described(container, self._ended(0, epoch_seconds(self._started))), "ready": True}

    def _ended(self, code: int, when: float) -> Object:
        times = {"startedAt": self._started, "finishedAt": timestamp(when)}
        return {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed", **times}}

    def _described(self, container: Object, state: Object) -> Object:
        known = {each["name"]: each["restartCount"] for each in self._pod["status"].get("containerStatuses", ())}
        named = {"name": container["name"], "image": container["image"], "state": state}
        return {**named, "ready": False, "started": False, "restartCount": known.get(container["name"], 0)}
