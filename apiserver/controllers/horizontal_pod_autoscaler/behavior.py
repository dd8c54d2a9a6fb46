"""Damps what the metrics ask for: by the stabilization windows, and then by the limits on the rate of change."""

import math
from typing import NamedTuple

from apiserver.meta import Object

# Upstream's default window for scaling down.
_DOWN_WINDOW_SECONDS = 300
# Validation allows no longer window or period.
_LONGEST_MEMORY_SECONDS = 3600
# Without `behavior`, one step may double the replicas, or bring them to this many.
_LEAST_STEP_TARGET = 4


class Decision(NamedTuple):
    replicas: int
    # The reasons of the conditions AbleToScale and ScalingLimited.
    stabilization: str
    limit: str


class _Entry(NamedTuple):
    moment: float
    replicas: int


class ScalingHistory:
    """One autoscaler's recent recommendations and changes."""

    def __init__(self, replicas: int, now: float) -> None:
        # The size that it found counts as a recommendation, so a new autoscaler does not scale down at once.
        self._recommendations = [_Entry(now, replicas)]
        self._changes: list[_Entry] = []

    def note_change(self, difference: int, now: float) -> None:
        self._changes = [*_within(self._changes, _LONGEST_MEMORY_SECONDS, now), _Entry(now, difference)]

    def decide(self, spec: Object, current: int, proposed: int, now: float) -> Decision:
        stable = self._stabilized(spec.get("behavior"), current, proposed, now)
        self._recommendations = [*_within(self._recommendations, _LONGEST_MEMORY_SECONDS, now), _Entry(now, proposed)]
        if stable == proposed:
            stabilization = "ReadyForNewScale"
        elif stable < proposed:
            stabilization = "ScaleUpStabilized"
        else:
            stabilization = "ScaleDownStabilized"
        highest = self._highest(spec.get("behavior"), current, now)
        lowest = self._lowest(spec.get("behavior"), current, now)
        if stable > highest and highest < spec["maxReplicas"]:
            return Decision(highest, stabilization, "ScaleUpLimit")
        if stable > spec["maxReplicas"]:
            return Decision(spec["maxReplicas"], stabilization, "TooManyReplicas")
        if stable < lowest and lowest > spec["minReplicas"]:
            return Decision(lowest, stabilization, "ScaleDownLimit")
        if stable < spec["minReplicas"]:
            return Decision(spec["minReplicas"], stabilization, "TooFewReplicas")
        return Decision(stable, stabilization, "DesiredWithinRange")

    def _stabilized(self, behavior: Object | None, current: int, proposed: int, now: float) -> int:
        def recommended(seconds: int) -> list[int]:
            return [proposed, *(entry.replicas for entry in _within(self._recommendations, seconds, now))]

        if behavior is None:
            return max(recommended(_DOWN_WINDOW_SECONDS))
        floor = min(recommended(behavior["scaleUp"].get("stabilizationWindowSeconds", 0)))
        ceiling = max(recommended(behavior["scaleDown"].get("stabilizationWindowSeconds", _DOWN_WINDOW_SECONDS)))
        return min(max(current, floor), ceiling)

    def _highest(self, behavior: Object | None, current: int, now: float) -> int:
        if behavior is None:
            return max(2 * current, _LEAST_STEP_TARGET)
        return current + self._largest_step(behavior["scaleUp"], 1, current, now)

    def _lowest(self, behavior: Object | None, current: int, now: float) -> int:
        if behavior is None:
            return 0
        return current - self._largest_step(behavior["scaleDown"], -1, current, now)

    def _largest_step(self, rules: Object, direction: int, current: int, now: float) -> int:
        """Each policy allows a change from the size at the start of its period. Some of that may be used up."""
        if rules["selectPolicy"] == "Disabled":
            return 0
        steps = []
        for policy in rules["policies"]:
            changed = sum(entry.replicas for entry in _within(self._changes, policy["periodSeconds"], now))
            allowed = policy["value"]
            if policy["type"] == "Percent":
                allowed = math.ceil((current - changed) * policy["value"] / 100)
            steps.append(allowed - direction * changed)
        return max(0, min(steps) if rules["selectPolicy"] == "Min" else max(steps))


def _within(entries: list[_Entry], seconds: float, now: float) -> list[_Entry]:
    return [entry for entry in entries if entry.moment > now - seconds]
