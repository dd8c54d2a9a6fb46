"""Sees early that requests cannot all be met, so that the search need not try each way to fail.

A set of devices is an integer with one bit for each. Every test here is a necessary condition, so no solution is lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_


@dataclass(eq=False)
class Constraint:
    """A claim's matchAttribute or distinctAttribute."""

    must_match: bool
    # The devices that have each value of the attribute.
    groups: list[int]

    def allowed_after(self, allowed: int, device: int) -> int:
        """Of the devices that it allowed, those that it still does once this one is picked."""
        alike = next(group for group in self.groups if group & device)
        return allowed & (alike if self.must_match else ~alike)


@dataclass
class Demand:
    devices: int
    count: int
    constraints: frozenset[Constraint]
    # The part of `devices` that this demand can take without taking it from another.
    uncontested: int


def each_bit(devices: int) -> Iterator[int]:
    while devices:
        lowest = devices & -devices
        yield lowest
        devices ^= lowest


def may_be_met(demands: list[Demand]) -> bool:
    """Returns False if the demands cannot all be met. It also narrows each demand's `devices`."""
    for constraint in dict.fromkeys(each for demand in demands for each in demand.constraints):
        bound = [demand for demand in demands if constraint in demand.constraints]
        if constraint.must_match:
            enough = reduce(or_, (group for group in constraint.groups if _have_enough_in(group, bound)), 0)
            for demand in bound:
                demand.devices &= enough
        elif not _can_all_have([(_values_in(constraint, demand.devices), demand.count) for demand in bound]):
            return False
    return _have_enough_in(-1, demands)


def _values_in(constraint: Constraint, devices: int) -> int:
    return sum(1 << position for position, group in enumerate(constraint.groups) if group & devices)


def _have_enough_in(group: int, demands: list[Demand]) -> bool:
    contested = []
    for demand in demands:
        devices = demand.devices & group
        if devices.bit_count() < demand.count:
            return False
        contested.append((devices & ~demand.uncontested, demand.count - (devices & demand.uncontested).bit_count()))
    return _can_all_have(contested)


def _can_all_have(wishes: list[tuple[int, int]]) -> bool:
    """Whether each wish can have its count of its own bits, with no bit given twice. It is a bipartite matching."""
    holders: dict[int, int] = {}
    given = 0

    def give_one(wish: int, asked: set[int]) -> bool:
        nonlocal given
        acceptable = wishes[wish][0]
        if free := acceptable & ~given:
            given |= free & -free
            holders[free & -free] = wish
            return True
        asked.add(wish)
        for bit in each_bit(acceptable):
            if holders[bit] not in asked and give_one(holders[bit], asked):
                holders[bit] = wish
                return True
        return False

    return all(give_one(wish, set()) for wish, (_, count) in enumerate(wishes) for _ in range(count))
