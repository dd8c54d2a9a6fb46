"""Makes faults happen, for the fixture and for /debug/faults."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Protocol

import msgspec

from apiserver import faults
from apiserver.cacher.cacher import Cacher
from apiserver.clock import Clock
from apiserver.context import Context
from apiserver.endpoints.messages import Request, Response
from apiserver.machines.state import Machines
from apiserver.meta import Object, errors
from apiserver.registry.calls import Call
from apiserver.registry.registry import Registry
from apiserver.storage.outage import InterruptibleStore
from apiserver.storage.protocol import ConflictError, OutcomeUnknownError

# Written and removed again, so that every revision that a client has seen is older than the compaction.
_SPACER_KEY = "apiserver/spacer"


class Restartable(Protocol):
    """The server. A restart replaces these parts of it, so the injector keeps neither."""

    @property
    def registry(self) -> Registry: ...

    @property
    def context(self) -> Context: ...

    async def restart(self) -> None: ...


class Injected(msgspec.Struct, eq=False):
    id: int
    fault: faults.Fault
    # The key prefix of its resource, and the subresource. None stands for any.
    key_prefix: str | None = None
    subresource: str | None = None
    # How many requests it has affected.
    hits: int = 0

    def covers(self, key_prefix: str) -> bool:
        return self.key_prefix in (None, key_prefix)

    def status(self) -> Object:
        return {"id": self.id, **msgspec.to_builtins(self.fault), "hits": self.hits}


class Injector:
    def __init__(self, server: Restartable, store: InterruptibleStore, clock: Clock, machines: Machines) -> None:
        self._server = server
        self._store = store
        self._clock = clock
        self._machines = machines
        self.active: dict[int, Injected] = {}
        # Wraps the handling of each request that no fault has rejected. A sweep uses it to find its write.
        self.interceptor: Callable[[Request, Callable[[], Awaitable[Response]]], Awaitable[Response]] | None = None
        self._last_id = 0
        self._cleared = asyncio.Event()

    async def inject(self, fault: faults.Fault) -> Injected:
        self._last_id += 1
        injected = Injected(self._last_id, fault)
        if isinstance(fault, faults.ResourceFault) and fault.resource:
            self._scope(injected, fault.resource)
        match fault:
            case faults.CloseWatches():
                for cacher in self._cachers(injected):
                    cacher.end_watches()
            case faults.ExpireHistory():
                await self._expire_history(injected)
            case faults.Restart():
                await self._server.restart()
            case faults.AdvanceClock():
                await self._server.context.latency.advance_clock(fault.seconds)
            case _:
                await self._begin(injected)
        return injected

    def clear(self, injected: Injected) -> None:
        if not self.active.pop(injected.id, None):
            return
        if isinstance(injected.fault, faults.StorageDown):
            self._store.outages -= 1
        elif isinstance(injected.fault, faults.NodeDown):
            self._machines.bring_up(injected.fault.node)
        for cacher in self._cachers(injected):
            if not self._has(faults.Lag, cacher.key_prefix):
                cacher.catch_up()
        self._cleared.set()
        self._cleared.clear()

    async def around(self, call: Call, verb: str, answer: Callable[[], Awaitable[Response]]) -> Response:
        """Applies the faults that match a request: it is delayed, rejected, or carried out and answered with 504."""
        lose_answer = False
        for injected in list(self.active.values()):
            if not _meets(injected, call, verb):
                continue
            injected.hits += 1
            match fault := injected.fault:
                case faults.Delay():
                    await self._clock.sleep(fault.seconds)
                case faults.Error():
                    raise fault.refusal()
                case faults.Throttle():
                    raise errors.throttled(fault.retry_after)
                case faults.Conflict():
                    raise errors.modified(call.resource, call.name)
                case faults.TimeoutAfterCommit():
                    lose_answer = True
        response = await answer()
        if lose_answer:
            raise OutcomeUnknownError("a timeout was injected")
        if verb == "watch" and response.chunks:
            response.chunks = self._unless_silenced(response.chunks, call.resource.key_prefix)
        return response

    def _scope(self, injected: Injected, name: str) -> None:
        name, slash, subresource = name.partition("/")
        resource = self._server.registry.find(name).resource
        if slash and (subresource not in resource.subresources or not isinstance(injected.fault, faults.RequestFault)):
            raise errors.bad_request(f"this fault cannot be scoped to the subresource {subresource!r} of {name}")
        injected.key_prefix = resource.key_prefix
        injected.subresource = subresource or None

    def _cachers(self, injected: Injected) -> list[Cacher]:
        return [cacher for key_prefix, cacher in self._server.registry.cachers.items() if injected.covers(key_prefix)]

    def _has(self, kind: type[faults.Fault], key_prefix: str) -> bool:
        return any(isinstance(each.fault, kind) and each.covers(key_prefix) for each in self.active.values())

    async def _begin(self, injected: Injected) -> None:
        if isinstance(injected.fault, faults.Lag):
            for cacher in self._cachers(injected):
                await cacher.reach(self._server.registry.last_written, patient=False)
                cacher.fall_behind()
        elif isinstance(injected.fault, faults.StorageDown):
            self._store.outages += 1
        elif isinstance(injected.fault, faults.NodeDown):
            await self._server.context.supervisor.until_idle()
            await self._server.context.informers.sync()
            self._take_down(injected.fault.node)
        self.active[injected.id] = injected

    def _take_down(self, node: str) -> None:
        kubelet = self._machines.kubelet
        if not kubelet or not kubelet.has_node(node):
            raise errors.bad_request(f"this server runs no simulated node {node!r}")
        self._machines.take_down(node)

    async def _expire_history(self, injected: Injected) -> None:
        registry = self._server.registry
        with suppress(ConflictError):
            await self._store.put(_SPACER_KEY, b"", expected=0)
        spacer, revision = await self._store.get(_SPACER_KEY)
        if spacer:
            revision = await self._store.delete(_SPACER_KEY, expected=spacer.revision)
        await registry.feed.wait_until(lambda: registry.feed.revision >= revision, revision)
        await self._store.compact(revision)
        for cacher in self._cachers(injected):
            cacher.expire_history(revision)

    async def _unless_silenced(self, chunks: AsyncGenerator[bytes], key_prefix: str) -> AsyncGenerator[bytes]:
        async with aclosing(chunks):
            async for chunk in chunks:
                await self._end_of_silence(key_prefix)
                yield chunk
        await self._end_of_silence(key_prefix)

    async def _end_of_silence(self, key_prefix: str) -> None:
        while self._has(faults.SilenceWatches, key_prefix):
            await self._cleared.wait()


def _meets(injected: Injected, call: Call, verb: str) -> bool:
    fault = injected.fault
    if not isinstance(fault, faults.RequestFault) or injected.hits == fault.count:
        return False
    if not injected.covers(call.resource.key_prefix) or injected.subresource not in (None, call.subresource):
        return False
    if fault.verb:
        return verb == fault.verb
    if isinstance(fault, faults.Conflict):
        return verb in ("update", "patch")
    if isinstance(fault, faults.TimeoutAfterCommit):
        return verb in faults.WRITES
    return True
