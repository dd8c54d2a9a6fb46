"""Paces the tainting of unready nodes for the node lifecycle controller, zone by zone.

When much of a cluster seems to fail at once, the fault is more likely the network's. Evicting would then do harm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from apiserver.apis.shared.placement import REGION, ZONE
from apiserver.apis.shared.pod.spec import is_ready
from apiserver.client.objects import labels_of
from apiserver.meta import Object

# The controller manager's figures.
_USUAL_PAUSE_SECONDS = 10
_SLOW_PAUSE_SECONDS = 100
_UNHEALTHY_SHARE = 0.55
_LARGE_ZONE = 50


@dataclass
class _Zone:
    ready: set[str] = field(default_factory=set)
    unready: set[str] = field(default_factory=set)
    # When each unready node is to be tainted, or was.
    turns: dict[str, float] = field(default_factory=dict)
    next_turn: float = -math.inf

    @property
    def pause(self) -> int | None:
        """Between one node and the next. None if no node is to be tainted."""
        size = len(self.ready) + len(self.unready)
        is_partly_down = self.ready and len(self.unready) > 2 and len(self.unready) >= _UNHEALTHY_SHARE * size
        if not is_partly_down:
            return _USUAL_PAUSE_SECONDS
        return _SLOW_PAUSE_SECONDS if size > _LARGE_ZONE else None


class Zones:
    def __init__(self, look_again: Callable[[str], None]) -> None:
        """`look_again` is called with each unready node whose turn has changed."""
        self._look_again = look_again
        self._zones: dict[tuple[str, str], _Zone] = {}
        self._zone_of: dict[str, _Zone] = {}
        self._ready: set[str] = set()

    @property
    def is_all_down(self) -> bool:
        return not self._ready

    def update(self, name: str, node: Object | None, now: float) -> None:
        was_all_down = self.is_all_down
        before = self._zone_of.pop(name, None)
        after = self._zone_for(node) if node else None
        pauses = [(zone, zone.pause) for zone in (before, after) if zone]
        self._ready.discard(name)
        if before:
            before.ready.discard(name)
            before.unready.discard(name)
        if node and after:
            self._zone_of[name] = after
            if is_ready(node):
                after.ready.add(name)
                self._ready.add(name)
            else:
                after.unready.add(name)
        if before and name not in before.unready:
            before.turns.pop(name, None)
        if was_all_down != self.is_all_down:
            changed = list(self._zones.values())
        else:
            changed = [zone for zone, pause in pauses if zone.pause != pause]
        for zone in changed:
            self._start_afresh(zone, now)

    def turn_of(self, name: str, unready_since: float) -> float | None:
        """When an unready node is to be tainted, if at all."""
        zone = self._zone_of[name]
        pause = zone.pause
        if pause is None:
            return None
        if name not in zone.turns:
            zone.turns[name] = max(unready_since, zone.next_turn)
            zone.next_turn = zone.turns[name] + pause
        return zone.turns[name]

    def _zone_for(self, node: Object) -> _Zone:
        labels = labels_of(node)
        return self._zones.setdefault((labels.get(REGION, ""), labels.get(ZONE, "")), _Zone())

    def _start_afresh(self, zone: _Zone, now: float) -> None:
        zone.turns.clear()
        zone.next_turn = now
        for name in zone.unready:
            self._look_again(name)
