"""Picks, with a Lease, the one server on a shared etcd that runs controllers."""

import asyncio
import logging
import socket
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import micro_timestamp
from apiserver.meta.well_known import LEASES

log = logging.getLogger(__name__)
NAMESPACE = "kube-system"
NAME = "apiserver-controllers"
# kube-controller-manager's figures. A leader that cannot renew gives up before another may take over.
LEASE_SECONDS = 15
GIVE_UP_SECONDS = 10
RETRY_SECONDS = 2
# A server that is stopping does not wait long for an etcd that is down.
_RELEASE_SECONDS = 1

# Runs the controllers, with a context whose client writes only while this server leads.
Work = Callable[[Context], AbstractAsyncContextManager[None]]


class _Candidate:
    def __init__(self, context: Context, work: Work) -> None:
        self._client = context.client
        self._clock = context.clock
        self._supervisor = context.supervisor
        self._leases = context.informers.informer(LEASES)
        self._work = work
        self._guarded_context = replace(context, client=context.client.guarded_by(self._demand_leadership))
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # The Lease's spec as last seen, and when it changed.
        # Expiry is timed locally, so servers' clocks need not agree.
        self._seen_spec: Object = {}
        self._seen_since = 0.0
        # When the last renewal began, and the revision that it wrote.
        self._renewed = -float(GIVE_UP_SECONDS)
        self._renewed_revision = 0
        self._term: AsyncExitStack | None = None
        self._ending: asyncio.Task[None] | None = None

    async def campaign(self) -> None:
        while True:
            await self._clock.sleep(RETRY_SECONDS)
            try:
                await self.step()
            except Exception as error:
                # The end of this task would leave the server out of every later election.
                self._supervisor.report("a step of the election", error)

    async def step(self) -> None:
        try:
            async with asyncio.timeout(LEASE_SECONDS - GIVE_UP_SECONDS - RETRY_SECONDS):
                holds = await self._hold()
            if holds and not self._term:
                term = AsyncExitStack()
                await term.enter_async_context(self._work(self._guarded_context))
                self._term = term
                log.info("this server runs the controllers")
        except (ApiError, TimeoutError):
            if not self._is_leader():
                await self._step_down()

    async def resign(self) -> None:
        await self._end_term()
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._client.recent(LEASES, NAME, NAMESPACE)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._client.update(LEASES, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}})

    def _is_leader(self) -> bool:
        """As far as is known at this moment, without waiting for the next renewal to fail."""
        if self._clock.monotonic() - self._renewed >= GIVE_UP_SECONDS:
            return False
        lease = self._leases.get(NAME, NAMESPACE)
        if lease and int(lease["metadata"]["resourceVersion"]) > self._renewed_revision:
            return bool(lease["spec"].get("holderIdentity") == self._identity)
        return True

    def _demand_leadership(self) -> None:
        """A server that was suspended, or cut off from etcd, wakes up with controllers that still have work."""
        if not self._is_leader():
            raise ApiError(503, "ServiceUnavailable", "this server no longer runs the controllers")

    async def _step_down(self) -> None:
        if self._term:
            log.warning("this server has lost the lease, and stops its controllers")
        await self._end_term()

    async def _end_term(self) -> None:
        """A timeout must not cut this short: controllers that were left running would work beside the next term's."""
        if self._term:
            self._ending = self._supervisor.start(self._term.aclose(), "stopping the controllers")
            self._term = None
        if self._ending:
            await asyncio.shield(self._ending)
            self._ending = None

    async def _hold(self) -> bool:
        started = self._clock.monotonic()
        lease = await self._client.get(LEASES, NAME, NAMESPACE)
        spec = lease["spec"] if lease else {}
        now = micro_timestamp(self._clock.now())
        if spec != self._seen_spec:
            self._seen_spec = spec
            self._seen_since = self._clock.monotonic()
        holder = spec.get("holderIdentity")
        if holder != self._identity:
            # Whatever this server's controllers remember is from before the other's term.
            await self._step_down()
            if holder and self._clock.monotonic() - self._seen_since < spec.get("leaseDurationSeconds", LEASE_SECONDS):
                return False
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        spec = {**spec, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        if lease:
            stored = await self._client.update(LEASES, {**lease, "spec": spec})
        else:
            stored = await self._client.create(
                LEASES, {"metadata": {"namespace": NAMESPACE, "name": NAME}, "spec": spec}
            )
        self._renewed = started
        self._renewed_revision = int(stored["metadata"]["resourceVersion"])
        return True


@asynccontextmanager
async def when_elected(context: Context, work: Work) -> AsyncIterator[None]:
    """Runs `work` whenever this server holds the Lease. If the Lease is free, the work has begun on entry."""
    candidate = _Candidate(context, work)
    await candidate.step()
    campaign = context.supervisor.start_service(candidate.campaign(), "the election")
    try:
        yield
    finally:
        campaign.cancel()
        await asyncio.wait([campaign])
        await candidate.resign()
