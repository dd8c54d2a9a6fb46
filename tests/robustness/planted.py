"""Bugs that the launcher can plant in a server, to show that the checks fail when they should."""

import asyncio
import itertools
from contextlib import aclosing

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
