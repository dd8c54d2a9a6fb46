"""What every controller is: a queue of keys, filled by changes and timers, and worked off by `reconcile`."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import cast

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Event
from apiserver.cacher.records import Record
from apiserver.clock import Timer
from apiserver.context import Context
from apiserver.controllers.cluster import Cluster, Key, record_key
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.registry.client import LocalClient

log = logging.getLogger(__name__)
# The longest is short, so that a test need not wait once it has removed what made a write fail.
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.005, 5.0
# A round that took longer than this is followed by a rest as long, in which changes pile up and merge.
# Without it, the owner of a thousand pods would read them all again for each pod that starts.
_BRIEF_ROUND_SECONDS, _LONGEST_REST_SECONDS = 0.005, 0.2


class Controller:
    """It has a task only while it has work."""

    # Each key names an object of this resource.
    resource: str
    # Whether it needs to hear of changes in every resource, through `observe`.
    hears_all = False
    field_manager = "kube-controller-manager"

    def __init__(self, context: Context) -> None:
        self.context, self.clock = context, context.clock
        self.cluster = Cluster(cast(LocalClient, context.client).registry, field_manager=self.field_manager)
        # By resource: what to call with an object as it was before a change, and with it as it is after.
        self.follows: dict[str, Callable[[Record], None]] = {self.resource: self.notice}
        self._pending: dict[Key, None] = {}
        self._failures: dict[Key, int] = {}
        self._timers: dict[Key, Timer] = {}
        self._worker: asyncio.Task[None] | None = None

    async def reconcile(self, obj: Object) -> None:
        """Takes one object a step towards what it should be. After an ApiError it is tried again."""
        raise NotImplementedError

    async def forget(self, key: Key) -> None:
        """Runs in place of `reconcile` when the object is gone."""

    async def prepare(self) -> None:
        """Stores what must exist by the time the server is ready."""

    def notice(self, record: Record) -> None:
        self.queue(record_key(record))

    def observe(self, cacher: Cacher, event: Event) -> None:
        """Runs inside the cacher's change, so it only decides what to queue."""
        notice = self.follows[cacher.name]
        if event.old:
            notice(event.old)
        if event.new:
            notice(event.new)

    def catch_up(self) -> None:
        """At the start, and whenever a cacher has listed again: any change may have been missed."""
        for record in self.cluster.cached(self.resource):
            self.follows[self.resource](record)

    def queue(self, key: Key) -> None:
        self._pending[key] = None
        if not self._worker:
            self._worker = asyncio.create_task(self._work(), name=f"control {self.resource}")

    def queue_namespace(self, namespace: str) -> None:
        for record in self.cluster.cached(self.resource, namespace):
            self.queue(record_key(record))

    def queue_after(self, key: Key, seconds: float) -> None:
        """Of several calls for one key, the earliest time holds. Each `reconcile` starts without a timer."""
        if key not in self._timers or self._timers[key].due > self.clock.monotonic() + seconds:
            self._cancel_timer(key)
            self._timers[key] = self.clock.call_later(seconds, lambda: self.queue(key))

    def has_come(self, key: Key, moment: float) -> bool:
        """If it has not, the key is queued for then."""
        left = moment - self.clock.now()
        if left > 0:
            self.queue_after(key, left)
        return left <= 0

    async def stop(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        for key in list(self._timers):
            self._cancel_timer(key)

    async def handle(self, key: Key) -> None:
        """A controller whose keys are not the names of objects overrides this, in place of `reconcile`."""
        obj = await self.cluster.recent(self.resource, key[1], key[0])
        await (self.reconcile(obj) if obj else self.forget(key))

    async def _work(self) -> None:
        while self._pending:
            started = time.monotonic()
            for key in list(self._pending):
                del self._pending[key]
                await self._attempt(key)
                await asyncio.sleep(0)
            took = time.monotonic() - started
            await asyncio.sleep(min(took, _LONGEST_REST_SECONDS) if took > _BRIEF_ROUND_SECONDS else 0)
        self._worker = None

    async def _attempt(self, key: Key) -> None:
        self._cancel_timer(key)
        failures = self._failures.pop(key, 0)
        try:
            await self.handle(key)
        except Exception as error:
            about = {"resource": self.resource, "namespace": key[0]}
            if isinstance(error, ApiError):
                log.debug("will reconcile %s again: %s", key[1], error.message, extra=about)
            elif not failures:
                log.exception("cannot reconcile %s", key[1], extra=about)
            self._failures[key] = failures + 1
            self.queue_after(key, min(_FIRST_RETRY_SECONDS * 2 ** min(failures, 20), _LONGEST_RETRY_SECONDS))

    def _cancel_timer(self, key: Key) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
