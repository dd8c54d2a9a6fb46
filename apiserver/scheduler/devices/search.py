"""Picks devices on one node for all the claims of a pod. It does no I/O, and goes in short steps.

Like upstream, it tries requests and devices in order and takes the first solution. Two things keep that from
taking exponential time in all but contrived cases: `lookahead`, and not trying a device after one just like it failed.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import reduce
from itertools import islice
from operator import and_, or_
from typing import NamedTuple

from apiserver.apis.shared.resource_claims import MOST_DEVICES_OF_A_CLAIM
from apiserver.meta import Object
from apiserver.scheduler.devices.inventory import Offer
from apiserver.scheduler.devices.lookahead import Constraint, Demand, each_bit, may_be_met
from apiserver.scheduler.devices.options import AllocationError, Option, list_options
from apiserver.scheduler.devices.pools import Device, Supply

# It bounds the work of one step.
_MOST_REQUESTS_AHEAD = 64


class Pick(NamedTuple):
    option: Option
    device: Device


class Search:
    """For claims with these specs. It is over when `picks` or `error` is set, or when there is no solution."""

    def __init__(self, specs: list[Object], classes: Mapping[str, Object], find_offer: Callable[[], Offer]) -> None:
        """It does no work until its first step."""
        self.picks: tuple[Pick, ...] | None = None
        self.error: AllocationError | None = None
        self.is_over = False
        self.dead_ends = 0
        self.has_invalid_pools = False
        self._steps = self._run(specs, classes, find_offer)

    def step(self) -> None:
        try:
            next(self._steps)
        except StopIteration:
            self.is_over = True
        except AllocationError as error:
            self.error = error
            self.is_over = True

    def _run(
        self, specs: list[Object], classes: Mapping[str, Object], find_offer: Callable[[], Offer]
    ) -> Iterator[None]:
        offer = find_offer()
        self.has_invalid_pools = any(pool.flaw for pool in offer.unsound)
        requests = yield from list_options(specs, classes, offer)
        tree = _Tree(requests, offer)
        trail = [iter([_State(offer.left, {})])]
        while trail:
            state = next(trail[-1], None)
            if state is None:
                trail.pop()
            elif not state.missing and state.next_request == len(requests):
                self.picks = state.picks
                return
            elif tree.may_succeed(state):
                trail.append(tree.children(state))
                yield
                continue
            self.dead_ends += 1
            yield


class _State(NamedTuple):
    """A part of a solution. Its sets of devices have a bit for each device of the offer."""

    left: Mapping[Supply, int]
    # The devices that each constraint still allows, once it has had a pick.
    allowed: Mapping[Constraint, int]
    next_request: int = 0
    # The option that is being met, and how many more devices it needs.
    option: Option | None = None
    missing: int = 0
    # An option takes its devices in order, so that no set is tried twice. It has passed these.
    passed: int = 0
    picks: tuple[Pick, ...] = ()
    picked: int = 0
    # The option's own claim has these, and so many results.
    picked_in_claim: int = 0
    results_in_claim: int = 0


class _Tree:
    def __init__(self, requests: list[list[Option]], offer: Offer) -> None:
        self._requests = requests
        self._options = [option for options in requests for option in options]
        self._constraints = list({each for option in self._options for each in option.constraints})
        self._devices = {1 << position: device for position, device in enumerate(offer.devices)}
        self._shareable = sum(bit for bit, device in self._devices.items() if device.is_shareable)
        self._shared = sum(bit for bit, device in self._devices.items() if device in offer.shared)
        self._metered = self._shareable | sum(bit for bit, device in self._devices.items() if device.counters)
        self._kinds: dict[int, Hashable] = {}

    def children(self, state: _State) -> Iterator[_State]:
        """Raises AllocationError."""
        if not state.missing:
            yield from self._options_of_next_request(state)
            return
        option = state.option
        assert option
        failed: set[Hashable] = set()
        failing = sum(option.errors) & ~self._blocked(state, option)
        for bit in each_bit((self._open_to(state, option) | failing) & ~state.passed):
            if bit & failing:
                raise option.errors[bit]
            if not failed or self._likeness(state, bit) not in failed:
                yield self._pick(state, option, bit)
                failed.add(self._likeness(state, bit))

    def may_succeed(self, state: _State) -> bool:
        """It looks no further than a request whose selector fails, since upstream would come to that and report it."""
        demands = []
        if state.option and state.missing:
            if state.option.errors:
                return True
            devices = self._open_to(state, state.option) & ~state.passed
            demands.append(Demand(devices, state.missing, state.option.constraints, self._uncontested(state.option)))
        for options in islice(self._requests, state.next_request, state.next_request + _MOST_REQUESTS_AHEAD):
            if any(option.errors for option in options):
                break
            demand = self._least_demand(state, options)
            if demand is None:
                return False
            demands.append(demand)
        return may_be_met(demands)

    def _least_demand(self, state: _State, options: list[Option]) -> Demand | None:
        """What a request needs whichever option it takes. None if it can take none."""
        open_to = {option: self._open_to(state, option) for option in options}
        viable = [each for each in options if 0 < each.count <= min(open_to[each].bit_count(), MOST_DEVICES_OF_A_CLAIM)]
        if not viable:
            return None
        devices = reduce(or_, (open_to[option] for option in viable))
        constraints = reduce(and_, (option.constraints for option in viable))
        return Demand(devices, min(option.count for option in viable), constraints, self._uncontested(viable[0]))

    def _options_of_next_request(self, state: _State) -> Iterator[_State]:
        for option in self._requests[state.next_request]:
            begun = state._replace(next_request=state.next_request + 1, option=option, missing=option.count, passed=0)
            if not state.option or state.option.claim != option.claim:
                begun = begun._replace(picked_in_claim=0, results_in_claim=0)
            if 0 < option.count <= MOST_DEVICES_OF_A_CLAIM - begun.results_in_claim:
                yield begun

    def _uncontested(self, option: Option) -> int:
        return -1 if option.is_admin else self._shareable

    def _blocked(self, state: _State, option: Option) -> int:
        """With admin access, only the picks of its own claim are in an option's way."""
        if not option.is_admin:
            return state.picked & ~self._shareable
        is_same_claim = state.option is not None and state.option.claim == option.claim
        return state.picked_in_claim & ~self._shareable if is_same_claim else 0

    def _open_to(self, state: _State, option: Option) -> int:
        devices = option.devices & ~self._blocked(state, option)
        for constraint in option.constraints:
            devices &= state.allowed.get(constraint, -1)
        for bit in each_bit(devices & self._metered):
            if any(needed > state.left[supply] for supply, needed in self._needs(state, option, bit).items()):
                devices ^= bit
        return devices

    def _needs(self, state: _State, option: Option, bit: int) -> dict[Supply, int]:
        """A device consumes its counters once, however many share it."""
        counters = {} if bit & self._shareable & (self._shared | state.picked) else self._devices[bit].counters
        return counters | option.shares[bit] if bit in option.shares else counters

    def _pick(self, state: _State, option: Option, bit: int) -> _State:
        left = state.left
        if needs := self._needs(state, option, bit):
            left = {**left, **{supply: left[supply] - needed for supply, needed in needs.items()}}
        narrowed = {each: each.allowed_after(state.allowed.get(each, -1), bit) for each in option.constraints}
        return state._replace(
            left=left,
            allowed={**state.allowed, **narrowed},
            missing=state.missing - 1,
            passed=2 * bit - 1,
            picks=(*state.picks, Pick(option, self._devices[bit])),
            picked=state.picked | bit,
            picked_in_claim=state.picked_in_claim | bit,
            results_in_claim=state.results_in_claim + 1,
        )

    def _likeness(self, state: _State, bit: int) -> Hashable:
        """Two devices with one likeness can change places in any solution."""
        device = self._devices[bit]
        if bit not in self._kinds:
            roles = [
                (bool(each.devices & bit), bit in each.errors, *each.shares.get(bit, {}).values())
                for each in self._options
            ]
            values = [next((group for group in each.groups if group & bit), 0) for each in self._constraints]
            self._kinds[bit] = (*roles, *values, *device.counters.items(), device.is_shareable)
        capacities = device.described.get("capacity", ()) if device.is_shareable else ()
        left = [(name, state.left[(*device.id, name)]) for name in capacities]
        return self._kinds[bit], bool(bit & state.picked), bool(bit & self._shared), *left
