"""Faults on demand, from Python."""

from typing import Any, Self

from apiserver.faults import Verb, parse_fault
from apiserver.testing.thread import ServerThread


class FaultHandle:
    """A fault that has begun. It ends with its `with` block, on `clear()`, or when its count is used up."""

    def __init__(self, thread: ServerThread, type_: str, **settings: Any) -> None:
        injector = thread.server.injector
        assert injector
        self._thread = thread
        self._injector = injector
        self._injected = thread.run(injector.inject(parse_fault({"type": type_, **settings})))

    @property
    def hits(self) -> int:
        """How many requests have met it."""
        return self._injected.hits

    def clear(self) -> None:
        self._thread.call(lambda: self._injector.clear(self._injected))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()


class Faults:
    """`resource` is named as kubectl names it, optionally with a subresource: "pods/status".

    A `verb`, `resource` or `count` that is left out means any. Requests meet faults; the fixture's own
    `apply`, `get` and `list` meet only `storage_down`.
    """

    def __init__(self, thread: ServerThread) -> None:
        self._thread = thread

    def error(
        self, status: int = 500, *, verb: Verb | None = None, resource: str | None = None, count: int | None = None
    ) -> FaultHandle:
        """Requests are refused with this status, and change nothing."""
        return FaultHandle(self._thread, "error", status=status, verb=verb, resource=resource, count=count)

    def throttle(
        self, retry_after: int = 1, *, verb: Verb | None = None, resource: str | None = None, count: int | None = None
    ) -> FaultHandle:
        """Requests get 429 with Retry-After."""
        return FaultHandle(self._thread, "throttle", retryAfter=retry_after, verb=verb, resource=resource, count=count)

    def conflict(
        self, *, verb: Verb | None = None, resource: str | None = None, count: int | None = None
    ) -> FaultHandle:
        """Updates and patches get 409, as if another writer had come first."""
        return FaultHandle(self._thread, "conflict", verb=verb, resource=resource, count=count)

    def delay(
        self, seconds: float, *, verb: Verb | None = None, resource: str | None = None, count: int | None = None
    ) -> FaultHandle:
        """Requests wait this long on the server's clock before they are handled."""
        return FaultHandle(self._thread, "delay", seconds=seconds, verb=verb, resource=resource, count=count)

    def timeout_after_commit(
        self, *, verb: Verb | None = None, resource: str | None = None, count: int | None = None
    ) -> FaultHandle:
        """Writes are stored, and then answered with 504."""
        return FaultHandle(self._thread, "timeout-after-commit", verb=verb, resource=resource, count=count)

    def close_watches(self, resource: str | None = None) -> FaultHandle:
        """The watches that are open end, without an error."""
        return FaultHandle(self._thread, "close-watches", resource=resource)

    def silence_watches(self, resource: str | None = None) -> FaultHandle:
        """Watches stay open and say nothing, not even at their timeout. Afterwards they catch up."""
        return FaultHandle(self._thread, "silence-watches", resource=resource)

    def expire_history(self, resource: str | None = None) -> FaultHandle:
        """Open watches get 410, and so does every resourceVersion or continue token given out so far."""
        return FaultHandle(self._thread, "expire-history", resource=resource)

    def lag(self, resource: str | None = None) -> FaultHandle:
        """The cacher stays ready but takes in no change: watches and `resourceVersion=0` reads are stale."""
        return FaultHandle(self._thread, "lag", resource=resource)

    def storage_down(self) -> FaultHandle:
        """Writes and consistent reads get 503. Open watches and `resourceVersion=0` reads hold."""
        return FaultHandle(self._thread, "storage-down")

    def node_down(self, node: str) -> FaultHandle:
        """A simulated node stops its heartbeat and its reports. Afterwards it recovers."""
        return FaultHandle(self._thread, "node-down", node=node)

    def restart(self) -> FaultHandle:
        """Connections, caches and other faults are gone. The data, the port and the credentials stay."""
        return FaultHandle(self._thread, "restart")
