"""The one watch on the store that feeds every cacher, and the revision that it has applied."""

import asyncio
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Protocol

from apiserver.meta.errors import ApiError
from apiserver.storage.protocol import Batch, Change, CompactedError, Store, UnavailableError
from apiserver.supervisor import Supervisor

log = logging.getLogger(__name__)
# Short, because readers wait on the feed; a store that is down refuses each try at little cost.
RETRY_SECONDS = 0.1
# As upstream: how long a read waits for the cache to reach a revision.
FRESHNESS_SECONDS = 3.0


class Follower(Protocol):
    def apply(self, change: Change) -> None: ...
    def history_lost(self) -> None: ...


class Feed:
    def __init__(self, store: Store, revision: int, supervisor: Supervisor) -> None:
        self.store = store
        self.supervisor = supervisor
        self.revision = revision
        # The revision of this server's last write to any resource.
        self.last_written = 0
        # Why the feed is not following the store, or "" while it is.
        self.trouble = ""
        # By key prefix, which is one or two segments of a key.
        self._followers: dict[str, list[Follower]] = {}
        self._progress = asyncio.Event()
        # The key prefixes that have no cacher yet, each with a revision since which it has had no key.
        self.empty_since: dict[str, int] = {}
        # Called with such a prefix before its first change is applied, and must make its cacher.
        self.on_first_key: Callable[[str], None] = lambda key_prefix: None

    async def look_for_empty(self, key_prefixes: Iterable[str]) -> None:
        """The cacher of an empty prefix need not list. It reads one key of each prefix that has any."""
        revision = self.revision
        empty = dict.fromkeys(key_prefixes, revision)
        known = set(empty)
        start = ""
        while entries := (await self.store.range(start, chr(sys.maxunicode), revision=revision, limit=1)).entries:
            key = entries[0].key
            short, long = _possible_prefixes(key)
            key_prefix = short if short in known else long
            empty.pop(key_prefix, None)
            # "0" is the character after "/".
            start = f"{key_prefix}0" if key.startswith(f"{key_prefix}/") else f"{key}\0"
        self.empty_since = empty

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

    def is_behind(self) -> bool:
        """Whether changes are on their way to the followers. None are while storage is down."""
        if self.trouble:
            return False
        return self.revision < self.last_written or self.store.at_hand(self.revision) is not None

    def follow(self, key_prefix: str, follower: Follower) -> None:
        """Followers of one prefix are told of a change in the order in which they came."""
        self._followers[key_prefix] = [*self._followers.get(key_prefix, ()), follower]

    def unfollow(self, key_prefix: str, follower: Follower) -> None:
        others = [each for each in self._followers.pop(key_prefix, ()) if each is not follower]
        if others:
            self._followers[key_prefix] = others

    async def reach(self, revision: int) -> None:
        """Waits for a revision that this server wrote. Raises 503 if the feed does not get there."""
        if self.revision >= revision:
            return

        def is_reached() -> bool:
            # Storage that was restored from a snapshot has lost the write, and `last_written` is then set back.
            return self.revision >= min(revision, self.last_written)

        # Taking the changes here spares each of a controller's writes a turn of the event loop.
        if not self.trouble and (batch := self.store.at_hand(self.revision)):
            self._apply(batch)
        if not is_reached() and not await self.wait_until(is_reached, revision):
            raise UnavailableError(self.trouble or "its watch is behind")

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
        """Wakes the callers of `wait_until`, so that they check their conditions again."""
        self._progress.set()
        self._progress.clear()

    async def _start_over(self) -> None:
        newest = await self.store.revision()
        log.warning("storage lacks the history after revision %d: listing again", self.revision)
        for key_prefix in list(self.empty_since):
            self.on_first_key(key_prefix)
        self.revision = newest
        self.last_written = 0
        for followers in self._followers.values():
            for follower in followers:
                follower.history_lost()

    def _apply(self, batch: Batch) -> None:
        for change in batch.changes:
            if change.revision <= self.revision:
                continue  # `reach` has taken it already.
            followers = self._followers.get(change.key.partition("/")[0]) or self._followers_of(change.key)
            for follower in followers:
                follower.apply(change)
        self.revision = max(self.revision, batch.revision)
        self.trouble = ""
        self.notify()

    def _followers_of(self, key: str) -> Iterable[Follower]:
        for key_prefix in _possible_prefixes(key):
            if key_prefix in self.empty_since:
                self.on_first_key(key_prefix)
            if followers := self._followers.get(key_prefix):
                return followers
        return ()


def _possible_prefixes(key: str) -> tuple[str, str]:
    first, _, rest = key.partition("/")
    return first, f"{first}/{rest.partition('/')[0]}"
