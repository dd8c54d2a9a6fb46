"""Injects one of a sweep's faults at one write."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from apiserver import faults
from apiserver.auth.identities import account_of
from apiserver.client.objects import controller_of
from apiserver.codec import DecodeError, yaml
from apiserver.endpoints.faults import Injected
from apiserver.endpoints.messages import Response
from apiserver.meta import Object, errors
from apiserver.meta.users import User
from apiserver.registry.calls import Call
from apiserver.server import Server
from apiserver.storage.protocol import OutcomeUnknownError
from apiserver.sweep.pairs import CRASH
from apiserver.turns import next_turn

Answer = Callable[[], Awaitable[Response]]
# How long the watch cache lags. It is real time, since the client under test does not follow the server's clock.
LAG_SECONDS = 0.5
_TURNS_TO_END = 5
_POD_NAME = "authentication.kubernetes.io/pod-name"


class Disturbance:
    def __init__(self, server: Server) -> None:
        assert server.injector
        self._server = server
        self._injector = server.injector
        self._lags: list[Injected] = []
        self._catching_up: asyncio.Task[None] | None = None
        # The uid of the pod that `crash` has killed.
        self.killed = ""

    async def meet(self, fault: str, call: Call, answer: Answer) -> Response:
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
            case "expire-history":
                # An expired watch harms its client only if it has missed events. So every watched resource lags first.
                watched = [cacher.name for cacher in self._server.registry.cachers.values() if cacher.watchers]
                await self._fall_behind({*watched, call.collection.cacher.name}, then_expire=True)
            case _:
                assert fault == CRASH
                return await self._crash_after(call, answer)
        return await answer()

    async def end(self) -> None:
        """Also ends an outage that the test has left, since the run's objects are read next."""
        if self._catching_up:
            self._catching_up.cancel()
            await asyncio.wait([self._catching_up])
        self._catch_up()
        for injected in list(self._injector.active.values()):
            if isinstance(injected.fault, faults.StorageDown):
                self._injector.clear(injected)

    def pod_to_crash(self, user: User) -> Object | None:
        """The process pod whose token this is, unless nothing would start its program again."""
        context = self._server.context
        kubelet = context.machines.kubelet
        if _POD_NAME not in user.extra or context.config.runtime != "process" or not kubelet:
            return None
        namespace, _ = account_of(user.name) or ("", "")
        pod = context.informers.informer("pods").get(user.extra[_POD_NAME][0], namespace)
        if not pod or not kubelet.has_node(pod["spec"].get("nodeName", "")):
            return None
        return pod if pod["spec"]["restartPolicy"] != "Never" or controller_of(pod) else None

    async def _crash_after(self, call: Call, answer: Answer) -> Response:
        pod = self.pod_to_crash(call.user)
        kubelet = self._server.context.machines.kubelet
        assert pod and kubelet
        try:
            return await answer()
        finally:
            # The pod is killed before the response is sent, so its client never learns that the write was stored.
            self.killed = pod["metadata"]["uid"]
            await kubelet.kill(pod)

    async def _fall_behind(self, resources: Iterable[str], *, then_expire: bool) -> None:
        for resource in resources:
            self._lags.append(await self._injector.inject(faults.Lag(resource=resource)))
        # It counts as outstanding work, so that `settle` does not return while a client still waits for its events.
        self._catching_up = self._server.supervisor.start(self._catch_up_later(then_expire), "the sweep's lag")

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
