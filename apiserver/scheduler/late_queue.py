"""With latency, the scheduler learns that much later that a pod is to be tried. Each pod has its own wait."""

from collections.abc import Callable
from functools import partial

from apiserver.client.latency import Latency
from apiserver.client.protocols import Key
from apiserver.scheduler.framework import Change
from apiserver.scheduler.queue import SchedulingQueue


class LateQueue:
    """Stands between the observer and the scheduling queue."""

    def __init__(
        self, queue: SchedulingQueue, latency: Latency, name: str, is_waiting: Callable[[Key], object]
    ) -> None:
        self._queue = queue
        self._later = partial(latency.later, name)
        self._is_waiting = is_waiting

    def add(self, key: Key, priority: int) -> None:
        def add_unless_gone() -> None:
            if self._is_waiting(key):
                self._queue.add(key, priority)

        self._later(add_unless_gone)

    def activate(self, key: Key) -> None:
        self._later(partial(self._queue.activate, key))

    def notice(self, change: Change, node: str = "") -> None:
        self._later(partial(self._queue.notice, change, node))

    def remove(self, key: Key) -> None:
        """At once, since a pod's binding is what wakes the next of its group."""
        self._queue.remove(key)
