"""Records Events as client-go's recorders do: in the background, counted when they repeat, and rate-limited."""

import asyncio
import logging
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import TypeVar

import msgspec

from apiserver.client.objects import controller_of, key_of, reference_to
from apiserver.client.protocols import Client
from apiserver.client.workers import Workers
from apiserver.client.workqueue import MOST_WORKERS
from apiserver.clock import Clock
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import micro_timestamp, timestamp
from apiserver.supervisor import Supervisor
from apiserver.turns import give_way, let_long_work_pass

log = logging.getLogger(__name__)
Value = TypeVar("Value")
NORMAL = "Normal"
WARNING = "Warning"

# client-go's figures. One object gets a burst of Events of each type, and then one every five minutes.
_BURST = 25
_REFILL_SECONDS = 300
# From the tenth message of one reason on, with no pause of ten minutes, the Events are combined into one.
_MOST_SIMILAR = 10
_SIMILAR_SECONDS = 600
_COMBINED = "(combined from similar events): "
# A series of the newer API ends after this long without a repeat.
_SERIES_SECONDS = 360
_MOST_REMEMBERED = 4096
_LONGEST_MESSAGE = 1024
# Beyond this many unwritten Events, new ones are dropped, as upstream's are when the server is slow.
_LONGEST_BACKLOG = 100_000
# A backlog of this size waits until the server is less busy, and only a few Events are written meanwhile.
# A larger one is written anyway, to bound its memory.
_FLOOD = range(50, 20_000)
_TRICKLE_SECONDS = 0.05
_GATHERING_SECONDS = 0.2
# The normal form of an Event has these fields even when they are empty.
_BLANK: Object = {
    "apiVersion": "v1",
    "kind": "Event",
    "firstTimestamp": None,
    "lastTimestamp": None,
    "eventTime": None,
    "reportingComponent": "",
    "reportingInstance": "",
}


class _Budget(msgspec.Struct):
    tokens: float = _BURST
    last_seen: float = 0


class _Similar(msgspec.Struct):
    messages: dict[str, None] = {}
    last_seen: float = 0


class _Repeats(msgspec.Struct):
    """One Event object."""

    name: str = ""
    count: int = 0
    first_seen: float = 0
    last_seen: float = 0
    is_stored: bool = False


class Recorder:
    """Events from one component, such as "deployment-controller"."""

    def __init__(self, component: str, client: Client, clock: Clock, supervisor: Supervisor) -> None:
        self._component = component
        self._client = client
        self._clock = clock
        self._supervisor = supervisor
        self._budgets: OrderedDict[Hashable, _Budget] = OrderedDict()
        self._similar: OrderedDict[Hashable, _Similar] = OrderedDict()
        self._repeats: OrderedDict[Hashable, _Repeats] = OrderedDict()
        # Each unwritten Event, after its family: the owner that controls its subject, or else the subject.
        self._backlog: deque[tuple[Hashable, _Repeats, Object]] = deque()
        # A family has one writer at a time, so its Events stay in order. These wait for that writer.
        self._held: dict[Hashable, deque[tuple[_Repeats, Object]]] = {}
        self._unwritten = 0
        self._is_trickling = False
        self._writers = Workers(
            f"events of {component}", supervisor, self._count_ready, self._write_next, MOST_WORKERS, is_urgent=False
        )
        self._last_nanoseconds = 0

    def normal(self, obj: Object, reason: str, message: str, *, field_path: str = "", host: str = "") -> None:
        self.record(obj, NORMAL, reason, message, field_path=field_path, host=host)

    def warning(self, obj: Object, reason: str, message: str, *, field_path: str = "", host: str = "") -> None:
        self.record(obj, WARNING, reason, message, field_path=field_path, host=host)

    def record(
        self, obj: Object, type_: str, reason: str, message: str, *, field_path: str = "", host: str = ""
    ) -> None:
        """`field_path` names a container, as in "spec.containers{app}". `host` is the node of a kubelet."""
        now = self._clock.now()
        subject = _subject(obj, field_path)
        source = (host, subject["kind"], subject.get("namespace"), subject["name"], subject.get("uid"), type_)
        message = _shortened(message)
        if self._has_many_like(_recall(self._similar, (source, reason), _Similar), message, now):
            repeats = _recall(self._repeats, (source, reason), _Repeats)
            message = _shortened(_COMBINED + message)
        else:
            repeats = _recall(self._repeats, (source, reason, field_path, message), _Repeats)
        self._count(repeats, subject, now)
        if self._take_token(_recall(self._budgets, source, _Budget), now):
            event = {
                "involvedObject": subject,
                "type": type_,
                "reason": reason,
                "message": message,
                "source": {"component": self._component, "host": host} if host else {"component": self._component},
                "reportingComponent": self._component,
                "reportingInstance": host,
                "firstTimestamp": timestamp(repeats.first_seen),
                "lastTimestamp": timestamp(now),
                "count": repeats.count,
            }
            self._send(obj, repeats, event)

    def record_action(
        self, obj: Object, type_: str, reason: str, action: str, message: str, related: Object | None = None
    ) -> None:
        """An Event of the newer API, as the scheduler sends. Repeats for one version of an object form a series."""
        now = self._clock.now()
        subject = _subject(obj, "")
        key = (subject.get("uid"), subject.get("resourceVersion"), type_, reason, action)
        repeats = _recall(self._repeats, key, _Repeats)
        if repeats.count and now - repeats.last_seen > _SERIES_SECONDS:
            repeats = _Repeats()
            self._repeats[key] = repeats
        self._count(repeats, subject, now)
        event = {
            "involvedObject": subject,
            "type": type_,
            "reason": reason,
            "action": action,
            "message": _shortened(message),
            "reportingComponent": self._component,
            "reportingInstance": self._component,
            "source": {},
            "eventTime": micro_timestamp(repeats.first_seen),
        }
        if related:
            event["related"] = _subject(related, "")
        if repeats.count > 1:
            event["series"] = {"count": repeats.count, "lastObservedTime": micro_timestamp(now)}
        if repeats.count <= 2 or self._take_token(_recall(self._budgets, key, _Budget), now):
            self._send(obj, repeats, event)

    async def stop(self) -> None:
        await self._writers.stop()

    @staticmethod
    def _has_many_like(similar: _Similar, message: str, now: float) -> bool:
        if now - similar.last_seen > _SIMILAR_SECONDS:
            similar.messages.clear()
        similar.last_seen = now
        similar.messages[message] = None
        if len(similar.messages) < _MOST_SIMILAR:
            return False
        del similar.messages[next(iter(similar.messages))]
        return True

    @staticmethod
    def _take_token(budget: _Budget, now: float) -> bool:
        budget.tokens = min(_BURST, budget.tokens + max(now - budget.last_seen, 0) / _REFILL_SECONDS)
        budget.last_seen = now
        if budget.tokens < 1:
            return False
        budget.tokens -= 1
        return True

    def _count(self, repeats: _Repeats, subject: Object, now: float) -> None:
        if not repeats.count:
            # Names sort in the order of the Events, even on a clock that is too coarse to tell them apart.
            self._last_nanoseconds = max(int(now * 1e9), self._last_nanoseconds + 1)
            repeats.name = f"{subject['name'][:236]}.{self._last_nanoseconds:x}"
            repeats.first_seen = now
        repeats.count += 1
        repeats.last_seen = now

    def _send(self, obj: Object, repeats: _Repeats, event: Object) -> None:
        if self._unwritten < _LONGEST_BACKLOG:
            self._unwritten += 1
            self._backlog.append((controller_of(obj).get("uid") or key_of(obj), repeats, event))
            self._writers.wake()

    def _count_ready(self) -> int:
        return 0 if self._is_trickling else len(self._backlog)

    async def _write_next(self) -> None:
        family, repeats, event = self._backlog.popleft()
        if family in self._held:
            self._held[family].append((repeats, event))
            await give_way()
            return
        held = deque([(repeats, event)])
        self._held[family] = held
        try:
            while held:
                await self._try_to_write(*held.popleft())
        finally:
            del self._held[family]
        if not self._backlog and self._supervisor.has_urgent_work:
            # Lets a backlog build up first. A writer that kept pace with a rollout would never notice the flood.
            await let_long_work_pass(_GATHERING_SECONDS)
        if len(self._backlog) in _FLOOD and self._supervisor.has_urgent_work and not self._is_trickling:
            self._is_trickling = True
            await asyncio.sleep(_TRICKLE_SECONDS)
            self._is_trickling = False

    async def _try_to_write(self, repeats: _Repeats, event: Object) -> None:
        try:
            await self._write(repeats, event)
        except ApiError as error:
            # An Event is worth no retry: its namespace may be terminating, or a policy may refuse it.
            log.debug("cannot record the event %s: %s", repeats.name, error.message)
        except Exception as error:
            self._supervisor.report(f"recording an Event of {self._component}", error)
        self._unwritten -= 1

    async def _write(self, repeats: _Repeats, event: Object) -> None:
        namespace = event["involvedObject"].get("namespace", "default")
        if repeats.is_stored:
            changes = {name: event[name] for name in ("count", "lastTimestamp", "message", "series") if name in event}
            try:
                await self._client.patch("events", repeats.name, namespace, changes)
                return
            except ApiError as error:
                if error.reason != "NotFound":
                    raise
        stated = {name: value for name, value in event.items() if value != ""}
        metadata = {"namespace": namespace, "name": repeats.name}
        await self._client.create_event({**_BLANK, **stated, "metadata": metadata})
        repeats.is_stored = True


def _subject(obj: Object, field_path: str) -> Object:
    subject = reference_to(obj)
    if version := obj["metadata"].get("resourceVersion"):
        subject["resourceVersion"] = version
    if field_path:
        subject["fieldPath"] = field_path
    return subject


def _shortened(message: str) -> str:
    return message.encode()[:_LONGEST_MESSAGE].decode(errors="ignore")


def _recall(remembered: OrderedDict[Hashable, Value], key: Hashable, make: Callable[[], Value]) -> Value:
    """Looks a key up in an LRU cache, and adds a new value if it is missing."""
    value = remembered.get(key)
    if value is not None:
        remembered.move_to_end(key)
        return value
    value = remembered[key] = make()
    if len(remembered) > _MOST_REMEMBERED:
        remembered.popitem(last=False)
    return value
