"""Works out which of a node's devices could serve each request of a pod's claims."""

from collections.abc import Collection, Generator, Mapping
from dataclasses import dataclass, field

from apiserver.apis.shared.placement import tolerations_for
from apiserver.apis.shared.resource_claims import MOST_DEVICES_OF_A_CLAIM
from apiserver.cel import CompileError, EvaluationError, OverBudgetError
from apiserver.meta import Object
from apiserver.meta.features import Features
from apiserver.scheduler.devices.amounts import in_parts, share_of
from apiserver.scheduler.devices.inventory import Offer
from apiserver.scheduler.devices.lookahead import Constraint
from apiserver.scheduler.devices.pools import Device, Supply


class AllocationError(Exception):
    """The attempt fails, whatever other nodes have. `claim` is the position of the claim at fault, if one is."""

    def __init__(self, message: str, claim: int | None = None) -> None:
        super().__init__(message)
        self.claim = claim


@dataclass(eq=False)
class Option:
    """One way to meet a request. Its sets of devices have a bit for each device of the offer."""

    # The position of its claim.
    claim: int
    # "REQUEST", or "REQUEST/SUBREQUEST".
    name: str
    asked: Object
    # Its position in firstAvailable.
    preference: int | None
    count: int = 0
    devices: int = 0
    constraints: frozenset[Constraint] = frozenset()
    # What it takes of each device that can be shared.
    shares: dict[int, dict[Supply, int]] = field(default_factory=dict)
    # By device. A selector that fails matters only if the search comes to that device.
    errors: dict[int, AllocationError] = field(default_factory=dict)

    @property
    def is_admin(self) -> bool:
        return bool(self.asked.get("adminAccess"))

    def is_among(self, names: Collection[str]) -> bool:
        """For the `requests` of a constraint or a configuration. None at all stands for every request."""
        return not names or self.name in names or self.name.partition("/")[0] in names


def ways_to_meet(request: Object) -> dict[str, Object]:
    """By name, in order of preference."""
    if "exactly" in request:
        return {request["name"]: request["exactly"]}
    return {f"{request['name']}/{each['name']}": each for each in request.get("firstAvailable", ())}


def requests_of(spec: Object) -> list[Object]:
    return spec["devices"].get("requests") or []


def obstacle_in(spec: Object, features: Features) -> str:
    """Why a claim with this spec can be allocated on no node, whatever devices there are."""
    counts = ([asked.get("count", 0) for asked in ways_to_meet(request).values()] for request in requests_of(spec))
    least = sum(min(each, default=0) for each in counts)
    if least > MOST_DEVICES_OF_A_CLAIM:
        return f"number of requested devices {least} exceeds the claim limit of {MOST_DEVICES_OF_A_CLAIM}"
    needs_distinct = any("matchAttribute" not in each for each in spec["devices"].get("constraints", ()))
    if needs_distinct and not features.has("DRAConsumableCapacity"):
        return "has a distinctAttribute constraint, but the DRAConsumableCapacity feature is disabled"
    return ""


def list_options(
    specs: list[Object], classes: Mapping[str, Object], offer: Offer
) -> Generator[None, None, list[list[Option]]]:
    """The options of each request of the claims with these specs. It yields after each device that it has judged."""
    listed = []
    for claim, spec in enumerate(specs):
        constraints = {_constraint(each, offer): each for each in spec["devices"].get("constraints", ())}
        for request in requests_of(spec):
            options = []
            for position, (name, asked) in enumerate(ways_to_meet(request).items()):
                option = Option(claim, name, asked, None if "exactly" in request else position, asked.get("count", 0))
                option.constraints = frozenset(
                    each for each, stated in constraints.items() if option.is_among(stated.get("requests", ()))
                )
                yield from _find_devices(option, classes[asked["deviceClassName"]], offer)
                options.append(option)
            listed.append(options)
    return listed


def _constraint(stated: Object, offer: Offer) -> Constraint:
    name = stated.get("matchAttribute") or stated["distinctAttribute"]
    groups: dict[object, int] = {}
    for position, device in enumerate(offer.devices):
        if value := device.attribute(name):
            groups[value] = groups.get(value, 0) | 1 << position
    return Constraint("matchAttribute" in stated, list(groups.values()))


def _find_devices(option: Option, device_class: Object, offer: Offer) -> Generator[None, None, None]:
    wants_all = option.asked["allocationMode"] == "All"
    for pool in offer.unsound if wants_all else ():
        state = "invalid" if pool.flaw else "being updated"
        why = f"asks for all devices, but resource pool {pool.name} is currently {state}"
        raise AllocationError(f"request {option.name}: {why}", option.claim)
    for position, device in enumerate(offer.devices):
        yield
        is_free = option.is_admin or device not in offer.taken
        if not is_free and not wants_all:
            continue
        try:
            if not _is_selected(option, device_class, device):
                continue
        except AllocationError as error:
            if wants_all:
                raise
            option.errors[1 << position] = error
            continue
        share = _share_that_fits(option, device, offer)
        if share is None:
            continue
        option.count += wants_all
        if is_free and None not in tolerations_for(option.asked, device.taints):
            option.devices |= 1 << position
            if device.is_shareable:
                option.shares[1 << position] = share
    for constraint in option.constraints:
        option.devices &= sum(constraint.groups)


def _is_selected(option: Option, device_class: Object, device: Device) -> bool:
    of_class = (device_class["spec"], f"class {option.asked['deviceClassName']}: ", None)
    for holder, whose, claim in (of_class, (option.asked, "", option.claim)):
        for number, selector in enumerate(holder.get("selectors", ())):
            try:
                if not device.is_selected_by(selector["cel"]["expression"]):
                    return False
            except (CompileError, EvaluationError, OverBudgetError) as error:
                raise AllocationError(f"{whose}selector #{number}: CEL runtime error: {error}", claim) from None
    return True


def _share_that_fits(option: Option, device: Device, offer: Offer) -> dict[Supply, int] | None:
    """A device that cannot be shared is given whole, if it has at least what is asked for."""
    if not device.is_shareable and "capacity" not in option.asked:
        return {}
    granted = share_of(device.described, option.asked)
    if granted is None:
        return None
    share: dict[Supply, int] = {}
    for name, text in granted.items():
        supply = (*device.id, name)
        share[supply] = in_parts(text)
        if share[supply] > offer.left.get(supply, in_parts(device.described["capacity"][name]["value"])):
            return None
    return share
