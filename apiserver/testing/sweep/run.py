"""One run of a test, as its server sees it: the writes that come, and the fault that one of them meets."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable

from apiserver import faults
from apiserver.codec import DecodeError, yaml
from apiserver.endpoints.faults import Injected
from apiserver.endpoints.messages import Request, Response
from apiserver.inspection.contents import object_at
from apiserver.meta import errors
from apiserver.registry.calls import Call
from apiserver.storage.protocol import OutcomeUnknownError
from apiserver.testing.sweep.pairs import Pair, Scope, Write
from apiserver.testing.thread import ServerThread
from apiserver.turns import next_turn

Answer = Callable[[], Awaitable[Response]]
# How long a cache stays behind, in real time, since the client that is to stumble over it has no other.
LAG_SECONDS = 0.5
_SETTLING_SECONDS = 2
_TURNS_TO_END = 5
# Records of what happened, which differ once there has been a fault.
_NEVER_LEFT_OVER = ("", "events", "leases.coordination.k8s.io")


class Run:
    """The test's thread begins and ends it. All else happens on the server's."""

    def __init__(self, scope: Scope, pair: Pair | None) -> None:
        self.pair = pair
        self.writes: list[Write] = []
        self.may_conflict: set[Write] = set()
        # Whether the pair's write came.
        self.is_hit = False
        # The resource, namespace and name of each object that was there when the test ended.
        self.objects: list[tuple[str, str, str]] = []
        self._scope = scope
        self._thread: ServerThread | None = None
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._lags: list[Injected] = []
        self._catching_up: asyncio.Task[None] | None = None

    def begin(self, thread: ServerThread) -> None:
        assert thread.server.injector
        self._thread = thread
        self._server = thread.server
        self._injector = thread.server.injector
        self._injector.interceptor = self._intercept

    def end(self) -> None:
        """What the test's fixtures write from now on meets no fault."""
        if self._thread:
            self._thread.run(self._end())

    async def _end(self) -> None:
        self._injector.interceptor = None
        if self._catching_up:
            self._catching_up.cancel()
            await asyncio.wait([self._catching_up])
        self._catch_up()
        for injected in list(self._injector.active.values()):
            if isinstance(injected.fault, faults.StorageDown):
                self._injector.clear(injected)
        await self._server.context.supervisor.until_idle(_SETTLING_SECONDS)
        stored = await self._server.registry.store.range("", "\U0010ffff")
        found = (object_at(self._server.registry, entry.key) for entry in stored.entries)
        self.objects = [each for each in found if each[0] not in _NEVER_LEFT_OVER]

    async def _intercept(self, request: Request, answer: Answer) -> Response:
        call = request.call
        verb = request.info.verb
        if not call or verb not in faults.WRITES or call.dry_run or not self._is_in_scope(call):
            return await answer()
        resource = f"{call.resource.name}/{call.subresource}" if call.subresource else call.resource.name
        sort = (call.user.name, verb, resource)
        self._counts[sort] += 1
        write = Write(*sort, self._counts[sort])
        self.writes.append(write)
        # A real server tries a patch again by itself, unless the patch names a version.
        if verb == "update" or (verb == "patch" and names_a_version(request.body)):
            self.may_conflict.add(write)
        if self.pair is None or write != self.pair.write:
            return await answer()
        self.is_hit = True
        return await self._disturbed(self.pair.fault, call, answer)

    def _is_in_scope(self, call: Call) -> bool:
        scope = self._scope
        if not call.resource.is_stored or scope.user not in (None, call.user.name):
            return False
        if scope.resource is None:
            return True
        name, _, subresource = scope.resource.partition("/")
        wanted = self._server.registry.catalog.find(name)
        return bool(wanted and wanted.key_prefix == call.resource.key_prefix) and subresource in ("", call.subresource)

    async def _disturbed(self, fault: str, call: Call, answer: Answer) -> Response:
        match fault:
            case "error":
                raise faults.Error().refusal()
            case "conflict":
                raise errors.modified(call.resource, call.name)
            case "throttle":
                raise errors.throttled(1)
            case "timeout-after-commit":
                await answer()
                raise OutcomeUnknownError("a timeout was injected")
            case "lag":
                await self._fall_behind([call.collection.cacher.name], then_expire=False)
            case _:
                # A watch that expires costs something only if there are changes that it has not told of.
                watched = [cacher.name for cacher in self._server.registry.cachers.values() if cacher.watchers]
                await self._fall_behind({*watched, call.collection.cacher.name}, then_expire=True)
        return await answer()

    async def _fall_behind(self, resources: Iterable[str], *, then_expire: bool) -> None:
        for resource in resources:
            self._lags.append(await self._injector.inject(faults.Lag(resource=resource)))
        # As the server's own work, so that `settle` does not take a client that is kept waiting for one at rest.
        self._catching_up = self._server.context.supervisor.start(self._catch_up_later(then_expire), "the sweep's lag")

    async def _catch_up_later(self, expire: bool) -> None:
        await asyncio.sleep(LAG_SECONDS)
        if expire:
            for cacher in self._server.registry.cachers.values():
                cacher.end_watches(errors.expired("too old resource version (injected)"))
            # A watch that has been told to end still sends what reaches the cache before its next turn.
            for _ in range(_TURNS_TO_END):
                await next_turn()
        self._catch_up()
        if expire:
            await self._injector.inject(faults.ExpireHistory())

    def _catch_up(self) -> None:
        while self._lags:
            self._injector.clear(self._lags.pop())


def names_a_version(patch: bytes) -> bool:
    """Whether a patch of any type sets the resourceVersion of its own object."""
    if b"resourceVersion" not in patch:
        return False
    try:
        changes = yaml.decode(patch, [])
    except DecodeError:
        return False
    if type(changes) is list:
        setting = [each for each in changes if type(each) is dict and each.get("op") in ("add", "replace")]
        return any(each.get("path") == "/metadata/resourceVersion" for each in setting)
    metadata = changes.get("metadata") if type(changes) is dict else None
    return type(metadata) is dict and bool(metadata.get("resourceVersion"))
