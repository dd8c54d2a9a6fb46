"""The priority levels, and how the server's seats are shared out among them."""

import math
from collections.abc import Collection

from apiserver.flowcontrol.queues import QueueSet, Queuing
from apiserver.meta import Object

# Upstream's smoothing coefficient: the weight of a level's past demand each time that seats are redistributed.
_SMOOTHING = 0.977
# No request takes more than this part of its level.
_WIDEST_SHARE = 0.15


class Level:
    """Outlasts a change of its PriorityLevelConfiguration, since requests may be waiting in it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.queues = QueueSet()
        self._smoothed_demand = 0.0

    def configure(self, obj: Object, seats_per_share: float, server_seats: int) -> None:
        settings = _settings(obj)
        self.uid: str = obj["metadata"].get("uid", "")
        self.is_exempt: bool = obj["spec"]["type"] == "Exempt"
        self.nominal = math.ceil(seats_per_share * shares_of(obj))
        self.lowest = self.nominal - _percent(self.nominal, settings.get("lendablePercent", 0))
        self.highest = self.nominal + server_seats
        if "borrowingLimitPercent" in settings:
            self.highest = self.nominal + _percent(self.nominal, settings["borrowingLimitPercent"])
        if self.is_exempt:
            self.highest = self.nominal
        self.queuing: Queuing | None = None
        self.widest = max(1, math.ceil(self.nominal * _WIDEST_SHARE))
        if queuing := settings.get("limitResponse", {}).get("queuing"):
            self.queuing = Queuing(queuing["queues"], queuing["handSize"], queuing["queueLengthLimit"])
            self.widest = max(1, min(self.widest, self.nominal // self.queuing.hand_size))

    def take_claim(self) -> tuple[int, float]:
        """The seats that it must have, and those that it would like, going by its demand since the last call."""
        demand = self.queues.take_highest_demand()
        self._smoothed_demand = max(demand, _SMOOTHING * self._smoothed_demand + (1 - _SMOOTHING) * demand)
        floor = max(self.lowest, min(self.nominal, demand))
        return floor, max(floor, self._smoothed_demand)


def shares_of(obj: Object) -> int:
    shares: int = _settings(obj).get("nominalConcurrencyShares") or 0
    return shares


def _percent(seats: int, percent: int) -> int:
    """A half is rounded up, as upstream does and `round` does not."""
    return (seats * percent + 50) // 100


def _settings(obj: Object) -> Object:
    return obj["spec"].get("limited") or obj["spec"].get("exempt") or {}


def share_out(levels: Collection[Level]) -> None:
    """Gives each level the same multiple of what it would like, within its bounds, so that every seat is given."""
    total = sum(level.nominal for level in levels)
    claims = [(*level.take_claim(), level.highest) for level in levels]

    def seats_at(multiple: float) -> list[float]:
        return [max(floor, min(ceiling, multiple * wish)) for floor, wish, ceiling in claims]

    too_low = 0.0
    too_high = float(total)
    for _ in range(24):
        middle = (too_low + too_high) / 2
        if sum(seats_at(middle)) < total:
            too_low = middle
        else:
            too_high = middle
    for level, seats in zip(levels, seats_at(too_high), strict=True):
        level.queues.configure(round(seats), level.queuing)
