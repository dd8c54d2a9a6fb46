"""A queue of keys, each handled once however often it was added, and again later if that fails.

The rules are those of client-go's util/workqueue: several workers, and never two on one key.
"""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import msgspec

from apiserver.client.latency import LateKeys, Latency
from apiserver.client.workers import Workers
from apiserver.clock import Clock, Timer, real_monotonic
from apiserver.meta.errors import ApiError
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way, let_long_work_pass, next_turn

log = logging.getLogger(__name__)
Item = TypeVar("Item", bound=Hashable)
# Each blocked worker may hold a connection to a webhook, and many processes may open only 1,024 files.
MOST_WORKERS = 400
# So that the pods of one large workload cannot block all the workers.
MOST_WORKERS_OF_FAMILY = 4
_FIRST_RETRY_SECONDS = 0.005
# Short, so that a test need not wait once it has removed what made a write fail.
_LONGEST_RETRY_SECONDS = 5.0
# When many keys keep failing, each waits longer, so that together they are tried about this often.
_RETRIES_A_SECOND = 20
# A round that took longer than this is followed by a rest as long, in which changes pile up and merge.
# Without it, the owner of a thousand pods would read them all again for each pod that starts.
_BRIEF_ROUND_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.2


class _Round(msgspec.Struct):
    """The keys that were pending at one moment."""

    keys_left: int
    began: float


class _Family(msgspec.Struct, Generic[Item]):
    workers: int = 0
    # The keys that wait for one of those workers to finish.
    held: OrderedDict[Item, None] = msgspec.field(default_factory=OrderedDict)


class WorkQueue(Generic[Item]):
    """It has tasks only while it has work. `family_of` names what a key shares with others, such as its owner.

    While other work keeps the event loop busy, two rounds are `merge_seconds` of CPU time apart.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[Item], Awaitable[None]],
        clock: Clock,
        supervisor: Supervisor,
        *,
        most_workers: int = MOST_WORKERS,
        family_of: Callable[[Item], Hashable] = lambda key: key,
        latency: Latency | None = None,
        merge_seconds: float = 0,
    ) -> None:
        self._merge_seconds = merge_seconds
        self._name = name
        self._handle = handle
        self._clock = clock
        self._supervisor = supervisor
        self._family_of = family_of
        self._late = LateKeys(latency, name, self.add_now) if latency else None
        self._pending: OrderedDict[Item, None] = OrderedDict()
        # The keys that are being handled, each with whether it has been added again meanwhile.
        self._active: dict[Item, bool] = {}
        self._families: dict[Hashable, _Family[Item]] = {}
        self._failures: dict[Item, int] = {}
        self._timers: dict[Item, Timer] = {}
        # The keys that wait for a timer and still count as outstanding work, each with the function that ends that.
        self._outstanding: dict[Item, Callable[[], None]] = {}
        self._round = _Round(0, 0)
        self._is_running = False
        self._is_resting = False
        self._is_hurried = False
        self._workers = Workers(name, supervisor, self._count_ready, self._handle_next, most_workers)

    def start(self) -> None:
        self._is_running = True
        self._workers.wake()

    async def stop(self) -> None:
        self._is_running = False
        await self._workers.stop()
        for key in list(self._timers):
            self._cancel_timer(key)
        for key in list(self._outstanding):
            self._end_outstanding(key)

    def add(self, key: Item) -> None:
        if self._late and self._late.latency.seconds:
            self._late.add(key)
        else:
            self.add_now(key)

    def add_now(self, key: Item) -> None:
        """Adds a key without the delay of `latency`."""
        if key in self._active:
            self._active[key] = True
        elif key not in self._pending:
            self._pending[key] = None
            self._workers.wake()

    def hurry(self) -> None:
        """The next round does not wait for more changes to merge."""
        self._is_hurried = True

    def requeue_after(self, key: Item, seconds: float) -> None:
        """Of several calls for one key, the earliest time holds. Handling a key cancels its timer."""
        timer = self._timers.get(key)
        if timer is None or timer.due > self._clock.monotonic() + seconds:
            self._cancel_timer(key)
            self._timers[key] = self._clock.call_later(seconds, lambda: self.add_now(key))

    def requeue_at(self, key: Item, moment: float) -> None:
        """`moment` is in seconds since the epoch, on the server's clock."""
        self.requeue_after(key, moment - self._clock.now())

    def defer(self, key: Item, seconds: float, what: str) -> None:
        """As `requeue_after`, for work that is due and is only held back. The cluster is not at rest meanwhile."""
        self.requeue_after(key, seconds)
        self._end_outstanding(key)
        self._outstanding[key] = self._supervisor.defer(f"{self._name} ({what})")

    def _count_ready(self) -> int:
        return len(self._pending) if self._is_running and not self._is_resting else 0

    async def _handle_next(self) -> None:
        if not self._round.keys_left:
            self._round = _Round(len(self._pending), real_monotonic())
            self._is_hurried = False
        this_round = self._round
        this_round.keys_left -= 1
        ends_round = not this_round.keys_left
        key, _ = self._pending.popitem(last=False)
        await self._handle_or_hold(key)
        await give_way()
        # If this worker was blocked, others may have gone on to a later round.
        if ends_round and this_round is self._round:
            await self._rest()

    async def _rest(self) -> None:
        self._is_resting = True
        try:
            await next_turn()
            took = real_monotonic() - self._round.began
            if self._pending and took > _BRIEF_ROUND_SECONDS:
                await asyncio.sleep(min(took, _LONGEST_REST_SECONDS))
            await let_long_work_pass(self._merge_seconds, lambda: self._is_hurried)
        finally:
            self._is_resting = False

    async def _handle_or_hold(self, key: Item) -> None:
        family_name = self._family_of(key)
        family = self._families.setdefault(family_name, _Family())
        if family.workers >= MOST_WORKERS_OF_FAMILY:
            family.held[key] = None
            return
        family.held.pop(key, None)
        family.workers += 1
        self._active[key] = False
        try:
            await self._attempt(key)
        finally:
            family.workers -= 1
            if self._active.pop(key):
                self.add_now(key)
            self._release_held(family_name, family)

    def _release_held(self, family_name: Hashable, family: _Family[Item]) -> None:
        """The last worker releases all the keys, since one that was released earlier may have changed its family."""
        if not family.workers:
            del self._families[family_name]
            for key in family.held:
                self.add_now(key)
        elif family.held:
            self.add_now(family.held.popitem(last=False)[0])

    async def _attempt(self, key: Item) -> None:
        self._cancel_timer(key)
        self._end_outstanding(key)
        failures = self._failures.pop(key, 0)
        try:
            await self._handle(key)
        except ApiError as error:
            log.debug("%s will try %r again: %s", self._name, key, error.message)
            self._retry(key, failures)
            # `settle` waits for the retry after a conflict. It does not after any other error, which may last for ever.
            if error.reason == "Conflict" and key not in self._outstanding:
                self._outstanding[key] = self._supervisor.begin(self._name)
        except Exception as error:
            self._supervisor.report(f"{self._name} on {key!r}", error)
            self._retry(key, failures)

    def _retry(self, key: Item, earlier_failures: int) -> None:
        self._failures[key] = earlier_failures + 1
        longest = max(_LONGEST_RETRY_SECONDS, len(self._failures) / _RETRIES_A_SECOND)
        self.requeue_after(key, min(_FIRST_RETRY_SECONDS * 2 ** min(earlier_failures, 20), longest))

    def _cancel_timer(self, key: Item) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()

    def _end_outstanding(self, key: Item) -> None:
        if end := self._outstanding.pop(key, None):
            end()
