"""One run of a test, as one server sees it: the writes that come, the fault, and what the client does next."""

import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from apiserver import faults
from apiserver.clock import real_monotonic
from apiserver.endpoints.messages import Request, Response
from apiserver.endpoints.negotiation import decode_body
from apiserver.endpoints.options import delete_options
from apiserver.inspection.contents import described, object_at
from apiserver.journal import EVENTS
from apiserver.meta.errors import ApiError
from apiserver.meta.well_known import LEASES
from apiserver.registry.calls import Call
from apiserver.server import Server
from apiserver.sweep.disturbance import Answer, Disturbance, names_a_version
from apiserver.sweep.outcomes import Observed, Sent, Sequel
from apiserver.sweep.pairs import CRASH, ERROR_TEXTS, Pair, Scope, Write

_SETTLING_SECONDS = 2
# Clients write these beside their work, and more or fewer of them once there has been a fault.
_SIDE_WRITES = (EVENTS, "events.events.k8s.io", LEASES)
# The server makes one for each Service, which is counted itself.
_ADDRESSES = "ipaddresses.networking.k8s.io"
# What envtest's `Start` installs.
_ENVTEST_GROUPS = ("apiextensions.k8s.io", "admissionregistration.k8s.io")
# These are stored at their first use, so one run may have them and another not.
_DEFAULT_ROLE = b'"kubernetes.io/bootstrapping":"rbac-defaults"'
_HAS_RESTARTED = re.compile(rb'"restartCount":[1-9]')


class _Hit(NamedTuple):
    sent: Sent
    target: str
    time: float


class Run:
    """Use it on the server's event loop only."""

    def __init__(self, scope: Scope, pair: Pair | None, *, is_under_envtest: bool = False) -> None:
        self.pair = pair
        self.observed = Observed()
        self._scope = scope
        self._is_installing = is_under_envtest
        self._server: Server | None = None
        # How many writes have come that are of the same sort as the pair's.
        self._count = 0
        self._hit: _Hit | None = None

    def begin(self, server: Server) -> None:
        assert server.injector
        self._server = server
        self._disturbance = Disturbance(server)
        server.injector.interceptor = self._intercept
        # The server of a slow cluster was started with its latency.
        self.observed.is_hit = self.pair is not None and self.pair.write is None

    async def end(self) -> None:
        """Completes `observed`. What is written from now on meets no fault."""
        server = self._server
        assert server and server.injector and server.journal
        server.injector.interceptor = None
        if self._hit:
            self._note_end(self._hit)
        if self.pair and self.pair.fault in ERROR_TEXTS:
            text = ERROR_TEXTS[self.pair.fault].encode()
            self.observed.has_stored_the_error = any(text in (change.after or b"") for change in server.journal.changes)
        await self._disturbance.end()
        if self.pair and self.pair.extra_latency:
            server.context.latency.end()
        await server.supervisor.until_idle(_SETTLING_SECONDS)
        stored = await server.registry.store.range("", "\U0010ffff")
        found = (object_at(server.registry, entry.key) for entry in stored.entries if _DEFAULT_ROLE not in entry.value)
        self.observed.objects = [each for each in found if each[0] not in ("", _ADDRESSES, *_SIDE_WRITES)]
        self.observed.restarts = _restarts(server, but_once=self._disturbance.killed)

    async def _intercept(self, request: Request, answer: Answer) -> Response:
        call = request.call
        verb = request.info.verb
        if not call or verb not in faults.WRITES or not call.resource.is_stored or await _is_dry_run(request, call):
            return await answer()
        self._is_installing = self._is_installing and call.resource.group in _ENVTEST_GROUPS
        sent = Sent(
            user=call.user.name,
            agent=request.agent or "unknown",
            verb=verb,
            resource=f"{call.resource.name}/{call.subresource}" if call.subresource else call.resource.name,
            is_in_scope=not self._is_installing and self._is_in_scope(request, call),
            # A real server tries a patch again by itself, unless the patch names a version.
            may_conflict=verb == "update" or (verb == "patch" and names_a_version(request.body)),
            may_crash=self._disturbance.pod_to_crash(call.user) is not None,
        )
        if self.pair is None:
            self.observed.sent.append(sent)
        elif self._hit:
            await self._note_sequel(self._hit, sent, request, call)
        elif self.pair.write and self._is_due(self.pair.write, sent) and (self.pair.fault != CRASH or sent.may_crash):
            self.observed.is_hit = True
            self._hit = _Hit(sent, await _target(request, call), real_monotonic())
            return await self._disturbance.meet(self.pair.fault, call, answer)
        return await answer()

    def _is_due(self, write: Write, sent: Sent) -> bool:
        if (write.user, write.verb, write.resource) != (sent.user, sent.verb, sent.resource):
            return False
        if write.agent not in ("", sent.agent):
            return False
        self._count += 1
        return self._count == write.place

    def _is_in_scope(self, request: Request, call: Call) -> bool:
        scope = self._scope
        header = request.headers.get("user-agent", "")
        if scope.users and call.user.name not in scope.users:
            return False
        if scope.user_agents and not any(part in header for part in scope.user_agents):
            return False
        if scope.resources and not any(self._is_for(resource, call) for resource in scope.resources):
            return False
        skipped = (text.rpartition(":") for text in scope.skipped)
        return not any(verb in ("", request.info.verb) and self._is_for(name, call) for verb, _, name in skipped)

    def _is_for(self, resource: str, call: Call) -> bool:
        assert self._server
        name, _, subresource = resource.partition("/")
        wanted = self._server.registry.catalog.find(name)
        return bool(wanted and wanted.key_prefix == call.resource.key_prefix) and subresource in ("", call.subresource)

    async def _note_sequel(self, hit: _Hit, sent: Sent, request: Request, call: Call) -> None:
        sequel = self.observed.sequel
        if (sent.user, sent.agent) != (hit.sent.user, hit.sent.agent) or (sequel and sequel.kind == "retried"):
            return
        target = await _target(request, call)
        if (sent.verb, target) == (hit.sent.verb, hit.target):
            self.observed.sequel = Sequel("retried", real_monotonic() - hit.time)
        elif not self.observed.sequel and call.resource.name not in _SIDE_WRITES:
            self.observed.sequel = Sequel("went on", 0, f"{sent.verb} {target}")

    def _note_end(self, hit: _Hit) -> None:
        sequel = self.observed.sequel or Sequel("had not retried", 0)
        if sequel.kind != "retried":
            sequel.seconds = real_monotonic() - hit.time
        self.observed.sequel = sequel


async def _is_dry_run(request: Request, call: Call) -> bool:
    """The handler has yet to read the request's options. client-go sends those of a delete in the body."""
    if request.method == "DELETE":
        with suppress(ApiError):
            await delete_options(request, call)
    return call.dry_run or "dryRun" in request.query


async def _target(request: Request, call: Call) -> str:
    """The object that a write is for. One whose name is yet to be generated is known by the prefix."""
    name = call.name
    if not name and request.info.verb == "create":
        try:
            metadata = (await decode_body(request, call.kind.schema, []))["metadata"]
            name = str(metadata.get("name") or f"{metadata.get('generateName', '')}*")
        except (ApiError, KeyError, TypeError, AttributeError):
            name = "*"  # The body is no object, and the request will be refused.
    subresource = f" /{call.subresource}" if call.subresource else ""
    return described(call.resource.name, call.namespace, name or "*") + subresource


def _restarts(server: Server, *, but_once: str) -> list[tuple[str, str, str]]:
    """From the journal, which also has the pods that have been deleted. `but_once` is a pod's uid."""
    assert server.journal
    latest = {}
    for change in server.journal.changes:
        if change.resource == "pods" and change.after and _HAS_RESTARTED.search(change.after):
            latest[change.namespace, change.name] = change.after
    restarts = []
    for (namespace, name), stored in latest.items():
        pod = msgspec.json.decode(stored)
        expected = int(pod["metadata"]["uid"] == but_once)
        status = pod.get("status", {})
        for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            restarts += [(namespace, name, container["name"])] * min(container["restartCount"] - expected, 1000)
    return restarts
