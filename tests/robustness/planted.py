"""Bugs that the launcher can plant in a server, to show that the checks fail when they should."""

import asyncio
import itertools
from contextlib import aclosing

from apiserver.meta.errors import ApiError

_one_in_five = itertools.cycle([False] * 4 + [True])


def _etcd_store():
    """Only a server on etcd should pay for importing gRPC."""
    from apiserver.storage.etcd.store import EtcdStore

    return EtcdStore


def stale_read():
    """Reads trust a cache that lags, and do not ask etcd how far it has come."""
    store = _etcd_store()
    real_follow = store.follow

    async def follow(self, after):
        async with aclosing(real_follow(self, after)) as batches:
            async for batch in batches:
                self.applied = batch.revision
                yield batch
                await asyncio.sleep(0.01)

    async def revision(self, ask=store.revision):
        return getattr(self, "applied", 0) or await ask(self)

    store.follow, store.revision = follow, revision


def dropped_event():
    store = _etcd_store()
    real_follow = store.follow

    async def follow(self, after):
        async with aclosing(real_follow(self, after)) as batches:
            async for batch in batches:
                batch.changes = [each for each in batch.changes if not (_is_contended(each.key) and next(_one_in_five))]
                yield batch

    store.follow = follow


def lost_write():
    store = _etcd_store()
    real_put = store.put

    async def put(self, key, value, **options):
        if _is_contended(key) and next(_one_in_five):
            return await self.revision()
        return await real_put(self, key, value, **options)

    store.put = put


def _is_contended(key):
    return key.startswith("configmaps/seed-") and not key.endswith("/last")


def forced_deletion():
    """The StatefulSet controller does not let a pod stop before it is replaced."""
    from apiserver.client.writes import remove
    from apiserver.controllers.statefulset.controller import StatefulSetController

    async def delete_pod(self, owner, pod):
        await remove(self.client, "pods", pod, grace_seconds=0)

    StatefulSetController.delete_pod = delete_pod


def early_count():
    """The Job controller counts a pod that it has listed, whether or not it then managed to release it."""
    from apiserver.controllers.job import controller

    class HastyTally(controller.Tally):
        def status(self, newly_listed):
            status = super().status(newly_listed)
            status["succeeded"] += len(status["uncountedTerminatedPods"].pop("succeeded"))
            return status

    async def release(client, pod, real_release=controller.release):
        if next(_one_in_five):
            raise ApiError(503, "ServiceUnavailable", "planted")
        await real_release(client, pod)

    controller.Tally = HastyTally
    controller.release = release


def forgotten_addresses():
    """Nobody who gives out addresses or ports sees which are held."""
    from apiserver.apis.core.service_cluster_ips import ClusterIPs
    from apiserver.apis.shared.service.node_ports import Bitmap
    from apiserver.controllers import load_balancer
    from apiserver.node import addresses

    async def take(self, address, service):
        return True

    ClusterIPs.take = take
    Bitmap.__contains__ = lambda self, port: False
    load_balancer._by_address = lambda service: []
    addresses._by_address = lambda pod: []


def uncharged_write():
    """Admission overlooks one write in five."""
    from apiserver.admission.resource_quota import ResourceQuota

    async def charge(self, attributes, real_charge=ResourceQuota._charge):
        if not next(_one_in_five):
            await real_charge(self, attributes)

    ResourceQuota._charge = charge


def mistaken_owner():
    """The garbage collector takes a ConfigMap that lives for one that has gone."""
    from apiserver.controllers import garbage_collector

    def fate_of(reference, found, real_fate_of=garbage_collector._fate_of):
        return real_fate_of(reference, None if reference["name"] == "owner-0" else found)

    garbage_collector._fate_of = fate_of
