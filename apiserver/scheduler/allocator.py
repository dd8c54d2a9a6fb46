"""Chooses devices for claims from what drivers publish in ResourceSlices. It does no I/O."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from apiserver.cel import CompileError, EvaluationError, OverBudgetError
from apiserver.client.objects import key_of
from apiserver.meta import Object

_MOST_DEVICES_OF_A_CLAIM = 32
# Constraints can make the search exponential. Upstream gives it ten seconds, but here it holds the event loop.
_MOST_CPU_SECONDS = 0.25
_MOST_VERDICTS = 64


class SelectorError(Exception):
    """A selector has no answer for a device."""


class SearchTooLongError(Exception):
    """The time for one pod is used up."""


class Device(NamedTuple):
    # Its driver, pool and name, as `device_id` spells them.
    id: str
    # The spec of its slice.
    slice: Object
    described: Object
    # What selectors have said of it, by their source. Many pods ask with the same few.
    verdicts: dict[str, bool]

    def attribute(self, qualified_name: str) -> Object | None:
        """Within its driver's own domain, an attribute may go by its short name."""
        attributes: dict[str, Object] = self.described.get("attributes", {})
        short_name = qualified_name.removeprefix(f"{self.slice['driver']}/")
        return attributes.get(qualified_name) or attributes.get(short_name)


class _Option(NamedTuple):
    """One way to meet a request."""

    claim: Object
    # "REQUEST", or "REQUEST/SUBREQUEST".
    name: str
    asked: Object
    device_class: Object


class _Pick(NamedTuple):
    option: _Option
    device: Device


def device_id(driver: str, pool: str, name: str) -> str:
    return f"{driver} {pool} {name}"


def ways_to_meet(request: Object) -> dict[str, Object]:
    """By name, in order of preference."""
    if "exactly" in request:
        return {request["name"]: request["exactly"]}
    return {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable", ())}


class Allocator:
    """For the claims of one pod. It raises SelectorError and SearchTooLongError."""

    def __init__(self, claims: list[Object], classes: dict[str, Object], is_taken: Callable[[str], bool]) -> None:
        self._claims = claims
        self._is_taken = is_taken
        self._requests = [
            [_Option(claim, name, asked, classes[asked["deviceClassName"]]) for name, asked in ways.items()]
            for claim in claims
            for ways in map(ways_to_meet, claim["spec"]["devices"].get("requests") or ())
        ]
        # CEL is loaded only when a pod first asks for a device, and before the time starts to run.
        from apiserver.apis.shared.device_selectors import selects

        self._evaluate = selects
        self._deadline = time.thread_time() + _MOST_CPU_SECONDS

    def allocate(self, devices: list[Device], node_name: str) -> list[Object] | None:
        """An allocation for each claim from the devices that one node can reach, or None."""
        picks: list[_Pick] = []
        # One generator for each request that has been met. Resuming one takes its picks back, and tries the next way.
        trail: list[Iterator[bool]] = []
        while len(trail) < len(self._requests):
            trail.append(self._ways(self._requests[len(trail)], devices, picks))
            while not next(trail[-1], False):
                trail.pop()
                if not trail:
                    return None
        return [_allocation(claim, _of_claim(picks, claim), node_name) for claim in self._claims]

    def _ways(self, options: list[_Option], devices: list[Device], picks: list[_Pick]) -> Iterator[bool]:
        for option in options:
            picked = {pick.device.id for pick in picks if not _is_admin(option) or pick.option.claim is option.claim}
            wants_all = option.asked["allocationMode"] == "All"
            free = {device.id for device in devices if _is_admin(option) or not self._is_taken(device.id)} - picked
            selected = [each for each in devices if (wants_all or each.id in free) and self._selects(option, each)]
            count = len(selected) if wants_all else option.asked["count"]
            self._check_time()
            if 0 < count <= _MOST_DEVICES_OF_A_CLAIM - len(_of_claim(picks, option.claim)):
                yield from self._sets(option, [each for each in selected if each.id in free], count, picks)

    def _sets(self, option: _Option, devices: list[Device], count: int, picks: list[_Pick]) -> Iterator[bool]:
        """Adds each set of `count` devices that keeps the constraints to `picks`, in turn."""
        if not count:
            yield True
            return
        for index in range(len(devices) - count + 1):
            self._check_time()
            pick = _Pick(option, devices[index])
            if _keeps_constraints(pick, picks):
                picks.append(pick)
                yield from self._sets(option, devices[index + 1 :], count - 1, picks)
                picks.pop()

    def _selects(self, option: _Option, device: Device) -> bool:
        holders = {
            f"class {option.asked['deviceClassName']}": option.device_class["spec"],
            f"claim {'/'.join(key_of(option.claim))}": option.asked,
        }
        for whose, holder in holders.items():
            for number, selector in enumerate(holder.get("selectors", ())):
                try:
                    if not self._verdict(selector["cel"]["expression"], device):
                        return False
                except (CompileError, EvaluationError, OverBudgetError) as error:
                    raise SelectorError(f"{whose}: selector #{number}: CEL runtime error: {error}") from None
        return True

    def _verdict(self, source: str, device: Device) -> bool:
        if source not in device.verdicts:
            self._check_time()
            if len(device.verdicts) >= _MOST_VERDICTS:
                device.verdicts.clear()
            device.verdicts[source] = self._evaluate(source, device.slice["driver"], device.described)
        return device.verdicts[source]

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise SearchTooLongError


def _is_admin(option: _Option) -> bool:
    return bool(option.asked.get("adminAccess"))


def _of_claim(picks: list[_Pick], claim: Object) -> list[_Pick]:
    return [pick for pick in picks if pick.option.claim is claim]


def _concerns(names: Collection[str], option: _Option) -> bool:
    """For the `requests` of a constraint or a configuration. None at all stands for every request."""
    return not names or option.name in names or option.name.partition("/")[0] in names


def _keeps_constraints(pick: _Pick, picks: list[_Pick]) -> bool:
    claim = pick.option.claim
    for constraint in claim["spec"]["devices"].get("constraints", ()):
        names = constraint.get("requests", ())
        if "matchAttribute" in constraint and _concerns(names, pick.option):
            attribute = constraint["matchAttribute"]
            first = next((other for other in _of_claim(picks, claim) if _concerns(names, other.option)), pick)
            value = pick.device.attribute(attribute)
            if value is None or value != first.device.attribute(attribute):
                return False
    return True


def _allocation(claim: Object, picks: list[_Pick], node_name: str) -> Object:
    options = list({pick.option.name: pick.option for pick in picks}.values())
    config = [
        {"source": "FromClass", "requests": [option.name], **entry}
        for option in options
        for entry in option.device_class["spec"].get("config", ())
    ]
    for entry in claim["spec"]["devices"].get("config", ()):
        names = entry.get("requests", ())
        if not names or any(_concerns(names, option) for option in options):
            config.append({"source": "FromClaim", **entry})
    allocation: Object = {"devices": {"results": list(map(_result, picks)), "config": config}}
    if term := _node_term([pick.device for pick in picks], node_name):
        allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return allocation


def _result(pick: _Pick) -> Object:
    device = pick.device
    result = {
        "request": pick.option.name,
        "driver": device.slice["driver"],
        "pool": device.slice["pool"]["name"],
        "device": device.described["name"],
    }
    return {**result, "adminAccess": True} if _is_admin(pick.option) else result


def _node_term(devices: list[Device], node_name: str) -> Object:
    """Selects the nodes that can reach all of the devices. It is empty if every node can."""
    if any("nodeName" in device.slice for device in devices):
        return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    merged: Object = {}
    for device in devices:
        for term in device.slice.get("nodeSelector", {}).get("nodeSelectorTerms", ()):
            for side, requirements in term.items():
                known = merged.setdefault(side, [])
                known += [requirement for requirement in requirements if requirement not in known]
    return merged
