"""The one watch on the store that feeds every cacher, and the revision that it has applied."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing
from typing import Protocol

from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Batch, Change, CompactedError, Store

log = logging.getLogger(__name__)
# Short, because readers wait on the feed; a store that is down refuses each try at little cost.
RETRY_SECONDS = 0.1
# Upstream's patience with a cache that has not reached a revision.
FRESHNESS_SECONDS = 3.0


class Follower(Protocol):
    def apply(self, change: Change) -> None: ...
    def history_lost(self) -> None: ...


class Feed:
    def __init__(self, store: Store, revision: int) -> None:
        self.store = store
        self.revision = revision
        # Why the feed is not following the store, or "" while it is.
        self.trouble = ""
        # By key prefix, which is one or two segments of a key.
        self.followers: dict[str, Follower] = {}
        self._progress = asyncio.Event()

    async def run(self) -> None:
        lost = False
        while True:
            try:
                if lost:
                    await self._start_over()
                    lost = False
                async with aclosing(self.store.follow(self.revision)) as batches:
                    async for batch in batches:
                        self._apply(batch)
            except CompactedError:
                lost = True
            except ApiError as error:
                if not self.trouble:
                    log.warning("the feed lost its watch on storage: %s", error.message)
                self.trouble = error.message
                await asyncio.sleep(RETRY_SECONDS)

    async def wait_until(self, condition: Callable[[], bool], revision: int) -> bool:
        """Waits for a condition that the feed meets by reaching a revision. False if it takes too long."""
        if not self.store.hurry(revision):
            return False
        try:
            async with asyncio.timeout(FRESHNESS_SECONDS):
                while not condition():
                    await self._progress.wait()
        except TimeoutError:
            return False
        return True

    def notify(self) -> None:
        """Has those who wait look at their conditions again."""
        self._progress.set()
        self._progress.clear()

    async def _start_over(self) -> None:
        newest = await self.store.revision()
        log.warning("storage lacks the history after revision %d: listing again", self.revision)
        self.revision = newest
        for follower in self.followers.values():
            follower.history_lost()

    def _apply(self, batch: Batch) -> None:
        for change in batch.changes:
            first, _, rest = change.key.partition("/")
            if follower := self.followers.get(first) or self.followers.get(f"{first}/{rest.partition('/')[0]}"):
                follower.apply(change)
        self.revision, self.trouble = batch.revision, ""
        self.notify()
