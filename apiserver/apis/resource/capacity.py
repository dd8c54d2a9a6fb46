"""What a device may say of its capacities and counters."""

import math
from itertools import pairwise

from apiserver.apis.resource import devices
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, entries, fields, required
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, forbidden, invalid, missing, too_many, under
from apiserver.meta.quantity import amount

_MOST_COUNTERS = 32
# Before 1.35, for all the devices of a slice together.
_MOST_CONSUMED_COUNTERS = 1024


def _whole(text: str) -> int:
    """Upstream compares steps and finds repeats in whole numbers."""
    return math.ceil(amount(text))


def _valid_values(values: list[str], default: str, capacity: str) -> Problems:
    for index, (lower, higher) in enumerate(pairwise(values), 1):
        if amount(lower) > amount(higher):
            yield invalid(f"[{index}]", higher, "values must be sorted in ascending order")

    def fits(value: str) -> Problems:
        return [invalid("", value, "is larger than the capacity")] if amount(value) > amount(capacity) else ()

    yield from devices.listing(10, fits, _whole)(values)
    if amount(default) not in map(amount, values):
        yield invalid("", default, "must include the default")


def _valid_range(bounds: Object, default: str, capacity: str) -> Problems:
    if "min" not in bounds:
        yield missing("min")
        return
    lowest = bounds["min"]
    highest = bounds.get("max")
    is_old = minor_version() < 35
    if amount(lowest) > amount(capacity):
        yield invalid("min", lowest, "is larger than the capacity")
    if amount(default) < amount(lowest):
        yield invalid("min" if is_old else "default", default, "the default is less than min")
    if highest and amount(lowest) > amount(highest):
        yield invalid("max", lowest, "min is larger than max")
    if highest and amount(highest) > amount(capacity):
        yield invalid("max", highest, "is larger than the capacity")
    if highest and amount(default) > amount(highest):
        yield invalid("max" if is_old else "default", default, "the default is more than max")
    step = bounds.get("step")
    if step and amount(step) <= 0:
        yield invalid("step", step, "must be greater than zero")
    elif step:
        if amount(lowest) + amount(step) > amount(capacity):
            yield invalid("step", step, "one step from min is larger than the capacity")
        for value in filter(None, (default, highest)):
            if (_whole(value) - _whole(lowest)) % _whole(step):
                yield invalid("step", value, "is not a whole number of steps from min")


def _request_policy(capacity: Object) -> Problems:
    policy = capacity["requestPolicy"]
    if "validValues" in policy and "validRange" in policy:
        return [forbidden("", "may not have both validValues and validRange")]
    for name, check in (("validValues", _valid_values), ("validRange", _valid_range)):
        if name in policy and not policy["default"]:
            return [missing("default", f"is required with {name}")]
        if name in policy:
            return under(name, check(policy[name], policy["default"], capacity["value"]))
    return ()


def request_policies(device: Object) -> Problems:
    for name, capacity in device.get("capacity", {}).items():
        path = f"capacity[{name}].requestPolicy"
        if "requestPolicy" in capacity and device.get("allowMultipleAllocations"):
            yield from under(path, _request_policy(capacity))
        elif "requestPolicy" in capacity:
            yield forbidden(path, "allowMultipleAllocations must be true")


_counter_names = entries(key=names.dns_label)
_counter_names_without_keys = entries(key=names.dns_label, keyed=False)


def _counters(counters: Object) -> Problems:
    if len(counters) > _MOST_COUNTERS and minor_version() >= 35:
        return [too_many("", len(counters), _MOST_COUNTERS)]
    return _counter_names(counters) if minor_version() < 35 else _counter_names_without_keys(counters)


def _counter_sets(name: str, most: int) -> Check:
    """Before 1.35 only the counters in all the sets together have a limit."""
    check = fields(counters=required(_counters), **{name: required(names.dns_label)})
    return lambda sets: devices.named_listing(most if minor_version() >= 35 else len(sets), check, name)(sets)


shared_counters = _counter_sets("name", 8)
consumed_counters = _counter_sets("counterSet", 2)


def _count(sets: list[Object]) -> int:
    return sum(len(each.get("counters", ())) for each in sets)


def counters_in_slice(spec: Object) -> Problems:
    """Since 1.35 a pool's counters are in slices of their own. Before, a device's are in its own slice."""
    listed = spec.get("devices") or ()
    if minor_version() >= 35:
        if listed and "sharedCounters" in spec:
            yield invalid("", "", "only one of `sharedCounters` or `devices` is allowed")
        return
    if (count := _count(spec.get("sharedCounters", []))) > _MOST_COUNTERS:
        yield invalid("sharedCounters", count, f"may have at most {_MOST_COUNTERS} counters in all")
    if (count := sum(_count(device.get("consumesCounters", [])) for device in listed)) > _MOST_CONSUMED_COUNTERS:
        yield invalid("devices", count, f"may consume at most {_MOST_CONSUMED_COUNTERS} counters in all")
    known = {each["name"]: each.get("counters", {}) for each in spec.get("sharedCounters", ())}
    for index, device in enumerate(listed):
        yield from under(f"devices[{index}]", _consumes_what_exists(device.get("consumesCounters", []), known))


def _consumes_what_exists(consumed: list[Object], known: dict[str, Object]) -> Problems:
    if (count := _count(consumed)) > _MOST_COUNTERS:
        yield invalid("", count, f"may consume at most {_MOST_COUNTERS} counters")
    for index, each in enumerate(consumed):
        path = f"consumesCounters[{index}]"
        if each["counterSet"] not in known:
            yield invalid(f"{path}.counterSet", each["counterSet"], "must be one of the slice's sharedCounters")
            continue
        for name in each.get("counters", {}).keys() - known[each["counterSet"]].keys():
            yield invalid(f"{path}.counters", name, "must be a counter of that set in the slice's sharedCounters")
