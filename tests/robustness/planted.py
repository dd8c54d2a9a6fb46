"""The `apiserver` command with a bug planted in it: python -m tests.robustness.planted BUG serve ..."""

import asyncio
import itertools
import sys
from contextlib import aclosing

from apiserver.cli import main
from apiserver.storage.etcd.store import EtcdStore

_follow, _put = EtcdStore.follow, EtcdStore.put
_one_in_five = itertools.cycle([False] * 4 + [True])


def stale_read():
    """Reads trust a cache that lags, and do not ask etcd how far it has come."""

    async def follow(self, after):
        async with aclosing(_follow(self, after)) as batches:
            async for batch in batches:
                self.applied = batch.revision
                yield batch
                await asyncio.sleep(0.01)

    async def revision(self, ask=EtcdStore.revision):
        return getattr(self, "applied", 0) or await ask(self)

    EtcdStore.follow, EtcdStore.revision = follow, revision


def dropped_event():
    async def follow(self, after):
        async with aclosing(_follow(self, after)) as batches:
            async for batch in batches:
                batch.changes = [each for each in batch.changes if not (_is_contended(each.key) and next(_one_in_five))]
                yield batch

    EtcdStore.follow = follow


def lost_write():
    async def put(self, key, value, **options):
        if _is_contended(key) and next(_one_in_five):
            return await self.revision()
        return await _put(self, key, value, **options)

    EtcdStore.put = put


def _is_contended(key):
    return key.startswith("configmaps/seed-") and not key.endswith("/last")


if __name__ == "__main__":
    {"stale-read": stale_read, "dropped-event": dropped_event, "lost-write": lost_write}[sys.argv.pop(1)]()
    main()
