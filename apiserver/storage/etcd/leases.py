"""One etcd lease for each key that expires, kept across the key's updates and revoked when it is deleted.

Keys that shared a lease would go in one revision, and a client that resumed between them would miss some.
Only leases that this process was granted are renewed or revoked, since kube-apiserver does share its own.
"""

from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from apiserver.clock import real_monotonic
from apiserver.meta.errors import ApiError
from apiserver.storage.etcd.cluster import Cluster
from apiserver.storage.etcd.failures import CallError
from apiserver.storage.etcd.member import messages


class Lease(NamedTuple):
    id: int
    ttl: int
    # On the monotonic clock of this machine, since etcd does not follow a test's.
    ends: float


class Leases:
    """A write takes its key's lease out while it runs, so no other write can revoke one that is being attached."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # The least recently written first.
        self._by_key: OrderedDict[str, Lease] = OrderedDict()

    def take(self, key: str) -> Lease | None:
        return self._by_key.pop(key, None)

    def keep(self, key: str, lease: Lease | None) -> None:
        if lease:
            self._by_key[key] = lease
        now = real_monotonic()
        while self._by_key and next(iter(self._by_key.values())).ends < now:
            self._by_key.popitem(last=False)

    async def lasting(self, ttl: int, held: Lease | None) -> Lease:
        """A lease that ends `ttl` seconds from now: the one held, if it can be renewed. Raises CallError."""
        ends = real_monotonic() + ttl
        if held and held.ttl == ttl:
            renewed = await self._cluster.repeat("LeaseKeepAlive", messages.LeaseKeepAliveRequest(ID=held.id))
            if renewed.TTL > 0:
                return held._replace(ends=ends)
        granted = await self._cluster.repeat("LeaseGrant", messages.LeaseGrantRequest(TTL=ttl))
        return Lease(granted.ID, ttl, ends)

    async def revoke(self, lease: Lease | None) -> None:
        """Takes a lease that no key has. If this fails, it still ends in its own time."""
        if lease:
            with suppress(ApiError, CallError):
                await self._cluster.repeat("LeaseRevoke", messages.LeaseRevokeRequest(ID=lease.id))
