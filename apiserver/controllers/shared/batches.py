"""Makes many writes for one owner at once, so that a slow webhook delays them by about one call.

Slow start follows slowStartBatch in upstream's pkg/controller/replicaset/replica_set.go.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import TypeVar

from apiserver.client.workers import Workers
from apiserver.controller import Controller
from apiserver.meta.errors import ApiError

Item = TypeVar("Item")
# Each of them may hold a connection to a webhook.
_MOST_AT_ONCE = 32


async def in_one_batch(controller: Controller, items: Iterable[Item], write: Callable[[Item], Awaitable[None]]) -> None:
    """Tries every item, and then raises the first refusal."""
    waiting = deque(items)
    refusals: list[ApiError] = []

    async def write_next() -> None:
        try:
            await write(waiting.popleft())
        except ApiError as error:
            refusals.append(error)

    if waiting:
        supervisor = controller.context.supervisor
        await Workers(controller.component, supervisor, lambda: len(waiting), write_next, _MOST_AT_ONCE).finish()
    if refusals:
        raise refusals[0]


async def with_slow_start(
    controller: Controller, items: Iterable[Item], write: Callable[[Item], Awaitable[None]]
) -> None:
    """Batches of 1, 2, 4 and so on, until one has a refusal. A quota that refuses every pod is thus asked for one."""
    remaining = iter(items)
    size = 1
    while batch := list(islice(remaining, size)):
        await in_one_batch(controller, batch, write)
        size *= 2
