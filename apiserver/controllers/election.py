"""Picks, with a Lease, the one server on a shared etcd that runs controllers."""

import asyncio
import logging
import socket
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.times import micro_timestamp

log = logging.getLogger(__name__)
LEASES, NAMESPACE, NAME = "leases.coordination.k8s.io", "kube-system", "apiserver-controllers"
# kube-controller-manager's figures. A leader that cannot renew gives up before another may take over.
LEASE_SECONDS, GIVE_UP_SECONDS, RETRY_SECONDS = 15, 10, 2
# A server that is stopping does not wait long for an etcd that is down.
_RELEASE_SECONDS = 1

Work = Callable[[], AbstractAsyncContextManager[None]]


class _Candidate:
    def __init__(self, context: Context, work: Work) -> None:
        self._client, self._clock, self._work = context.client, context.clock, work
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        # The holder's spec, and since when it has been so. Timing it here needs no agreement between clocks.
        self._seen: tuple[Object, float] = ({}, 0)
        self._renewed = 0.0
        self._term: AsyncExitStack | None = None

    async def campaign(self) -> None:
        while True:
            await self._clock.sleep(RETRY_SECONDS)
            await self.step()

    async def step(self) -> None:
        started = self._clock.monotonic()
        try:
            async with asyncio.timeout(LEASE_SECONDS - GIVE_UP_SECONDS - RETRY_SECONDS):
                holds = await self._hold()
            self._renewed = started
            if holds and not self._term:
                term = AsyncExitStack()
                await term.enter_async_context(self._work())
                self._term = term
                log.info("this server runs the controllers")
        except (ApiError, TimeoutError):
            holds = self._clock.monotonic() - self._renewed < GIVE_UP_SECONDS
        if self._term and not holds:
            log.warning("this server has lost the lease, and stops its controllers")
            await self._end_term()

    async def resign(self) -> None:
        await self._end_term()
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                lease = await self._client.recent(LEASES, NAME, NAMESPACE)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    await self._client.update(LEASES, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}})

    async def _end_term(self) -> None:
        if self._term:
            await self._term.aclose()
            self._term = None

    async def _hold(self) -> bool:
        lease = await self._client.get(LEASES, NAME, NAMESPACE)
        spec, now = lease["spec"] if lease else {}, micro_timestamp(self._clock.now())
        if spec != self._seen[0]:
            self._seen = (spec, self._clock.monotonic())
        if (holder := spec.get("holderIdentity")) != self._identity:
            if holder and self._clock.monotonic() - self._seen[1] < spec.get("leaseDurationSeconds", LEASE_SECONDS):
                return False
            transitions = spec.get("leaseTransitions", -1) + 1
            spec = {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        spec = {**spec, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        if lease:
            await self._client.update(LEASES, {**lease, "spec": spec})
        else:
            await self._client.create(LEASES, {"metadata": {"namespace": NAMESPACE, "name": NAME}, "spec": spec})
        return True


@asynccontextmanager
async def when_elected(context: Context, work: Work) -> AsyncIterator[None]:
    """Runs `work` whenever this server holds the Lease. If the Lease is free, the work has begun on entry."""
    candidate = _Candidate(context, work)
    await candidate.step()
    campaign = asyncio.create_task(candidate.campaign(), name="election")
    try:
        yield
    finally:
        campaign.cancel()
        await asyncio.wait([campaign])
        await candidate.resign()
