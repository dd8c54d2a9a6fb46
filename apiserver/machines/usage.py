"""What pods use of CPU and memory, as measured or as a test has said. It feeds metrics.k8s.io and the autoscalers."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple, Protocol

import msgspec

from apiserver.client.objects import labels_of
from apiserver.client.protocols import Unsubscribe
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.quantity import amount
from apiserver.meta.selectors import matches_labels, parse_labels

RESOURCES = ("cpu", "memory")
# A third key that a measured usage has: the total CPU time since the container started.
CPU_SECONDS = "cpu seconds"
# By container, and then by resource.
PodUsage = dict[str, dict[str, Fraction]]
_LARGEST = 2**63 - 1
_MOST_RULES = 1000
_EPOCH = "1970-01-01T00:00:00Z"


class UsageRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    # Which pods it is for. `labels` is a selector, and the others are globs.
    labels: str | None = None
    name: str | None = None
    namespace: str | None = None
    # Without one, it is for each pod's first container.
    container: str | None = None

    cpu: str | int | float | None = None
    memory: str | int | float | None = None

    def __post_init__(self) -> None:
        try:
            parse_labels(self.labels or "")
        except ApiError as error:
            raise ValueError(f"labels: {error.message}") from None
        if not self.amounts():
            raise ValueError("give cpu, memory or both")
        for resource, value in self.amounts().items():
            if not 0 <= value <= _LARGEST:
                raise ValueError(f"{resource} must be from 0 to {_LARGEST}")

    def amounts(self) -> dict[str, Fraction]:
        given = {"cpu": self.cpu, "memory": self.memory}
        return {resource: amount(str(value)) for resource, value in given.items() if value is not None}

    def matches(self, pod: Object) -> bool:
        for glob, text in ((self.name, pod["metadata"]["name"]), (self.namespace, pod["metadata"]["namespace"])):
            if glob is not None and not fnmatchcase(text, glob):
                return False
        return matches_labels(parse_labels(self.labels or ""), labels_of(pod))


def parse_usage(description: object) -> UsageRule:
    """Raises ValueError."""
    return msgspec.convert(description, UsageRule)


class Reading(NamedTuple):
    cores: Fraction
    cpu_seconds: Fraction
    memory: int
    # Whether `cores` includes some of what it took the container to start and become ready.
    includes_start: bool


class Meter(Protocol):
    def read(self) -> Reading | None:
        """Returns None on a system where usage cannot be measured."""


class Usage:
    """A process uses what its meter reads, and a simulated container nothing. The latest rule that matches wins."""

    def __init__(self) -> None:
        self.rules: list[UsageRule] = []
        # By the pod's uid and the container's name.
        self.meters: dict[tuple[str, str], Meter] = {}
        self._handlers: list[Callable[[], None]] = []

    def set(self, rule: UsageRule) -> None:
        """Raises ValueError."""
        kept = [each for each in self.rules if not _overrides(rule, each)]
        if len(kept) >= _MOST_RULES:
            raise ValueError(f"usage can be set for at most {_MOST_RULES} different selections of pods")
        self._replace([*kept, rule])

    def clear(self) -> None:
        self._replace([])

    def subscribe(self, handler: Callable[[], None]) -> Unsubscribe:
        self._handlers.append(handler)
        return lambda: self._handlers.remove(handler)

    def of_pod(self, pod: Object, *, for_scaling: bool = False) -> PodUsage:
        """Empty unless a container of the pod runs. For scaling, the CPU of a container's start is left out."""
        running = running_since(pod)
        if pod["status"].get("phase") != "Running" or not running:
            return {}
        usage = {name: self._measured(pod, name, for_scaling=for_scaling) for name in running}
        for rule in self.rules:
            if rule.matches(pod):
                glob = rule.container or pod["spec"]["containers"][0]["name"]
                for name in running:
                    if fnmatchcase(name, glob):
                        usage[name].update(rule.amounts())
                        if rule.cpu is not None:
                            usage[name].pop(CPU_SECONDS, None)
        if not for_scaling and not all(used.keys() >= {*RESOURCES} for used in usage.values()):
            return {}
        return usage

    def _measured(self, pod: Object, container: str, *, for_scaling: bool) -> dict[str, Fraction]:
        meter = self.meters.get((pod["metadata"]["uid"], container))
        if meter is None:
            return dict.fromkeys(RESOURCES, Fraction())
        reading = meter.read()
        if reading is None:
            return {}
        if for_scaling and reading.includes_start:
            return {"memory": Fraction(reading.memory)}
        return {"cpu": reading.cores, "memory": Fraction(reading.memory), CPU_SECONDS: reading.cpu_seconds}

    def _replace(self, rules: list[UsageRule]) -> None:
        self.rules = rules
        for handler in self._handlers:
            handler()


def running_since(pod: Object) -> dict[str, tuple[str, str]]:
    """By the name of each running container, the id of its run and when that started."""
    return {
        status["name"]: (status.get("containerID", status["name"]), status["state"]["running"].get("startedAt", _EPOCH))
        for group in ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
        for status in pod["status"].get(group, ())
        if "running" in status["state"]
    }


def _overrides(later: UsageRule, earlier: UsageRule) -> bool:
    is_same_selection = all(
        getattr(later, field) == getattr(earlier, field) for field in ("labels", "name", "namespace", "container")
    )
    return is_same_selection and later.amounts().keys() >= earlier.amounts().keys()
