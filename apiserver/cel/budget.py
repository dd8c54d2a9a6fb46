"""Bounds the work that users' expressions and patterns cause, and keeps long work off the event loop.

Costs are in upstream's units: about one for each step of an expression, or for ten bytes of text.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from apiserver.cel import OverBudgetError

Result = TypeVar("Result")

# Upstream's limits, for one evaluation and for all that one write causes.
PER_EXPRESSION = 1_000_000
PER_WRITE = 10_000_000
# A few milliseconds, which other clients do not notice.
ON_THE_LOOP = 20_000


class _TooLongForTheLoopError(Exception):
    pass


class Meter:
    __slots__ = ("floor", "is_trial", "left")

    def __init__(self, left: int, *, is_trial: bool = False) -> None:
        self.left = left
        self.is_trial = is_trial
        # What must remain when the expression that is running ends.
        self.floor = 0

    def spend(self, cost: int) -> None:
        self.left -= cost
        if self.left < self.floor:
            if self.is_trial:
                raise _TooLongForTheLoopError
            raise OverBudgetError("the cost limit was exceeded")


current: ContextVar[Meter | None] = ContextVar("meter", default=None)


def spend(cost: int) -> None:
    if cost and (meter := current.get()):
        meter.spend(cost)


def foresee(cost: int) -> None:
    """For work that is no part of a budget, but is as unwelcome on the event loop."""
    meter = current.get()
    if meter and meter.is_trial:
        meter.spend(cost)


def within(meter: Meter, work: Callable[[], Result]) -> Result:
    token = current.set(meter)
    try:
        return work()
    finally:
        current.reset(token)


async def metered(work: Callable[[], Result], budget: int = PER_WRITE) -> Result:
    """Runs `work` on one budget. If it proves long it starts again in a thread, so it must change nothing."""
    try:
        return within(Meter(ON_THE_LOOP, is_trial=True), work)
    except _TooLongForTheLoopError:
        return await asyncio.to_thread(within, Meter(budget), work)
