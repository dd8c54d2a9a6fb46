"""A device's capacities and counters, and what one request takes of them."""

from apiserver.meta import Object
from apiserver.meta.quantity import Quantity, amount

# A quantity has no finer precision, and integers are much faster than fractions.
_PARTS_OF_ONE = 10**9


def in_parts(text: str) -> int:
    return int(amount(text) * _PARTS_OF_ONE)


def share_of(device: Object, asked: Object) -> dict[str, str] | None:
    """What a request consumes of each capacity. None if the device lacks one, or its policy has no such amount."""
    capacities = device.get("capacity", {})
    wanted = asked.get("capacity", {}).get("requests", {})
    if not wanted.keys() <= capacities.keys():
        return None
    share = {}
    for name, capacity in capacities.items():
        policy = capacity.get("requestPolicy", {})
        granted = _rounded_up(wanted[name], policy) if name in wanted else policy.get("default") or capacity["value"]
        if granted is None:
            return None
        share[name] = granted
    return share


def _rounded_up(wanted: str, policy: Object) -> str | None:
    value = amount(wanted)
    if "validValues" in policy:
        return next((valid for valid in policy["validValues"] if amount(valid) >= value), None)
    bounds: dict[str, str] = policy.get("validRange", {})
    if "min" not in bounds:
        return wanted
    lowest = amount(bounds["min"])
    granted = wanted
    if value < lowest:
        granted = bounds["min"]
    elif step := amount(bounds.get("step", "0")):
        # Upstream writes this amount with a binary suffix where one fits.
        granted = str(Quantity(value + (lowest - value) % step, "binary"))
    return None if "max" in bounds and amount(granted) > amount(bounds["max"]) else granted
