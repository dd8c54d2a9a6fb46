"""One priority level's seats, and the queues in which requests wait for them.

Shuffle sharding gives each flow a few of the queues, and a request joins the shortest of those. The queue that has
had the least service goes next.
"""

import asyncio
import random
from collections import deque

import msgspec

# What a request is charged when it starts. The charge is corrected when it ends.
_GUESSED_SECONDS = 0.003


class RejectedError(Exception):
    """Its argument is upstream's word for the reason: concurrency-limit, queue-full or time-out."""


class Queuing(msgspec.Struct, frozen=True):
    queues: int
    hand_size: int
    length_limit: int


class _Queue(msgspec.Struct, eq=False):
    number: int
    # The seat-seconds that it has had. A queue that was idle starts level with the others.
    service: float
    waiting: deque["Ticket"] = msgspec.field(default_factory=deque)
    executing: int = 0

    def service_after_next(self) -> float:
        return self.service + self.waiting[0].seats * _GUESSED_SECONDS


class Ticket(msgspec.Struct, eq=False):
    seats: int
    # Both are None for a request that did not have to wait.
    queue: _Queue | None = None
    turn: asyncio.Future[None] | None = None


class QueueSet:
    def __init__(self) -> None:
        self.limit = 0
        # None for a level that rejects what it has no seats for.
        self._queuing: Queuing | None = None
        self._seats_in_use = 0
        # How many of the executing requests have just one seat.
        self._narrow_requests = 0
        self._seats_waiting = 0
        self._highest_demand = 0
        # Only those with a request waiting or executing.
        self._queues: dict[int, _Queue] = {}
        self._service_of_latest = 0.0

    def configure(self, limit: int, queuing: Queuing | None) -> None:
        self.limit = limit
        self._queuing = queuing
        self._dispatch()

    def take_highest_demand(self) -> int:
        """The most seats that were wanted at once since the last call."""
        highest = self._highest_demand
        self._highest_demand = self._seats_in_use + self._seats_waiting
        return highest

    def try_acquire(self, seats: int) -> Ticket | None:
        if self._seats_waiting or not self._has_room(seats):
            return None
        self._occupy(seats)
        self._note_demand()
        return Ticket(seats)

    async def wait(self, flow: str, seats: int, patience: float) -> Ticket:
        """Raises RejectedError."""
        queue = self._queue_for(flow)
        turn = asyncio.get_running_loop().create_future()
        ticket = Ticket(seats, queue, turn)
        queue.waiting.append(ticket)
        self._seats_waiting += seats
        self._note_demand()
        self._dispatch()
        try:
            await asyncio.wait([turn], timeout=patience)
        except asyncio.CancelledError:
            if turn.done():
                self.release(ticket, 0)
            else:
                self._withdraw(ticket, queue)
            raise
        if not turn.done():
            self._withdraw(ticket, queue)
            raise RejectedError("time-out")
        return ticket

    def release(self, ticket: Ticket, seconds: float) -> None:
        self._seats_in_use -= ticket.seats
        if ticket.seats == 1:
            self._narrow_requests -= 1
        if queue := ticket.queue:
            queue.executing -= 1
            queue.service += ticket.seats * (seconds - _GUESSED_SECONDS)
            self._forget_if_idle(queue)
        self._dispatch()

    def _has_room(self, seats: int) -> bool:
        if self._seats_in_use + seats <= self.limit or self._seats_in_use == 0:
            return True
        # Long lists take turns, so they all end late. They cannot take the last seat, or a GET would wait as long.
        return seats == 1 and self._narrow_requests == 0

    def _occupy(self, seats: int) -> None:
        self._seats_in_use += seats
        if seats == 1:
            self._narrow_requests += 1

    def _note_demand(self) -> None:
        self._highest_demand = max(self._highest_demand, self._seats_in_use + self._seats_waiting)

    def _queue_for(self, flow: str) -> _Queue:
        if self._queuing is None:
            raise RejectedError("concurrency-limit")
        hand = random.Random(flow).sample(range(self._queuing.queues), self._queuing.hand_size)
        number = min(hand, key=self._length)
        if self._length(number) >= self._queuing.length_limit:
            raise RejectedError("queue-full")
        queue = self._queues.setdefault(number, _Queue(number, self._service_of_latest))
        if not queue.waiting:
            queue.service = max(queue.service, self._service_of_latest)
        return queue

    def _length(self, number: int) -> int:
        return len(self._queues[number].waiting) if number in self._queues else 0

    def _dispatch(self) -> None:
        while self._seats_waiting:
            queue = min((each for each in self._queues.values() if each.waiting), key=_Queue.service_after_next)
            if not self._has_room(queue.waiting[0].seats):
                return
            ticket = queue.waiting.popleft()
            self._seats_waiting -= ticket.seats
            self._occupy(ticket.seats)
            self._service_of_latest = max(self._service_of_latest, queue.service)
            queue.service += ticket.seats * _GUESSED_SECONDS
            queue.executing += 1
            assert ticket.turn
            ticket.turn.set_result(None)

    def _withdraw(self, ticket: Ticket, queue: _Queue) -> None:
        queue.waiting.remove(ticket)
        self._seats_waiting -= ticket.seats
        self._forget_if_idle(queue)
        self._dispatch()

    def _forget_if_idle(self, queue: _Queue) -> None:
        if not queue.waiting and not queue.executing:
            del self._queues[queue.number]
