"""What a simulated container is to do: its script first, then its pod's annotations, then the defaults."""

from collections.abc import Reversible
from functools import lru_cache
from typing import NamedTuple, get_args

from apiserver.client.objects import annotation, controller_of
from apiserver.machines.scripts import Behavior, Function, Script
from apiserver.meta import Object
from apiserver.node.states import Container, Role

_PREFIX = "apiserver.test/"
BEHAVIOR = f"{_PREFIX}behavior"
EXIT_CODE = f"{_PREFIX}exit-code"
RUN_SECONDS = f"{_PREFIX}run-seconds"
LOGS = f"{_PREFIX}logs"
ANNOTATIONS = (BEHAVIOR, EXIT_CODE, RUN_SECONDS, LOGS)
_BEHAVIORS = get_args(Behavior)
_HELM_TESTS = {"test", "test-success"}
# The fields of a script that decide how a container starts and exits.
_LIFECYCLE_FIELDS = (
    "behavior",
    "run_seconds",
    "exit_code",
    "reason",
    "message",
    "start_seconds",
    "ready_seconds",
    "stop_seconds",
)


class Plan(NamedTuple):
    behavior: str
    # From its first start until it succeeds, crashes or is evicted. After a restart it ends at once.
    run_seconds: float = 0
    # Used only if it crashes.
    exit_code: int = 1
    reason: str = ""
    message: str = ""
    start_seconds: float = 0
    ready_seconds: float = 0
    stop_seconds: float = 0
    logs: str = ""
    ports: dict[int, int] = {}
    on_exec: Function | None = None
    main: Function | None = None
    # Whether a test has said what it does. If so, it is simulated under every runtime.
    is_scripted: bool = False

    @property
    def fails_to_pull(self) -> bool:
        return self.behavior == "image-pull-error"

    @property
    def fate(self) -> tuple[str, float, int]:
        """If this changes, a container that waits is tried again at once."""
        return self.behavior, self.run_seconds, self.exit_code


def plan_for(pod: Object, container: Container, scripts: Reversible[Script]) -> Plan:
    """Raises ValueError for an annotation that makes no sense."""
    plan = _annotated_plan(pod, container.role)
    for script in reversed(scripts):
        if script.data.matches(pod, container.spec):
            return _scripted_plan(plan, script, container.role)
    return plan


def annotation_problem(pod: Object) -> str:
    """What is wrong with the values of the pod's annotations, if anything."""
    if any(key in ANNOTATIONS for key in pod["metadata"].get("annotations", ())):
        try:
            _annotated_plan(pod, Role.REGULAR)
        except ValueError as error:
            return str(error)
    return ""


@lru_cache(maxsize=8)
def _has_helm_test_hook(hooks: str) -> bool:
    """Cached, since it is called for each container of a pod."""
    return any(hook.strip() in _HELM_TESTS for hook in hooks.split(","))


def unknown_annotations(pod: Object) -> list[str]:
    return [key for key in pod["metadata"].get("annotations", ()) if key.startswith(_PREFIX) and key not in ANNOTATIONS]


def _annotated_plan(pod: Object, role: Role) -> Plan:
    annotations = pod["metadata"].get("annotations", {})
    behavior = annotations.get(BEHAVIOR, _usual_behavior(pod))
    if behavior not in _BEHAVIORS:
        raise ValueError(f"{BEHAVIOR} must be one of {', '.join(_BEHAVIORS)}, not {behavior[:80]!r}")
    logs = annotations.get(LOGS, "")
    is_scripted = BEHAVIOR in annotations
    if role is Role.REGULAR or behavior == "image-pull-error":
        exit_code = _number(annotations, EXIT_CODE, 1) if behavior == "crash" else 1
        return Plan(behavior, _number(annotations, RUN_SECONDS, 0), exit_code, logs=logs, is_scripted=is_scripted)
    return Plan("succeed" if role is Role.INIT else "run", logs=logs, is_scripted=is_scripted)


def _usual_behavior(pod: Object) -> str:
    is_helm_test = _has_helm_test_hook(annotation(pod, "helm.sh/hook"))
    return "succeed" if is_helm_test or controller_of(pod).get("kind") == "Job" else "run"


def _number(annotations: dict[str, str], key: str, absent: int) -> int:
    text = annotations.get(key)
    if text is None:
        return absent
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError(f"{key} must be a whole number, not {text[:80]!r}")
    return int(text)


def _scripted_plan(plan: Plan, script: Script, role: Role) -> Plan:
    data = script.data
    plan = plan._replace(ports=data.ports, on_exec=script.on_exec, is_scripted=True)
    if data.logs is not None:
        plan = plan._replace(logs=data.logs)
    if not _decides_lifecycle(script, role):
        return plan
    said = {name: value for name in _LIFECYCLE_FIELDS if (value := getattr(data, name)) is not None}
    if data.behavior is None and data.exit_code is not None:
        said["behavior"] = "crash" if data.exit_code else "succeed"
    return plan._replace(main=script.main, **said)


def _decides_lifecycle(script: Script, role: Role) -> bool:
    """A script for a whole pod is about its main containers. Another container must be picked by name or image."""
    data = script.data
    if role is Role.REGULAR or data.container is not None:
        return True
    if data.image is None:
        return False
    # An init container often has the image of the main one, and must not run for ever because that one does.
    return not (role is Role.INIT and data.behavior in ("run", "unready"))
