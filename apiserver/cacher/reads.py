"""Gets and lists, from whichever of cache and storage can answer."""

import math

import msgspec

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.fallback import list_from_storage
from apiserver.cacher.records import Listing, Record, Selection
from apiserver.cacher.states import Source, State, plan
from apiserver.meta import errors
from apiserver.storage.protocol import FutureRevisionError

# Each list from storage holds a decoded copy of its resource, so a crowd of them could exhaust memory.
MOST_FALLBACK_LISTS = 64
# Python 3.11 is slow to look up a member of an enum.
_CACHE, _READY = Source.CACHE, State.READY


class Read(msgspec.Struct, kw_only=True):
    """Which state a list is to show, and which part of it."""

    # None asks for the newest, 0 for any, and any other for that one or, unless `exact`, a later one.
    revision: int | None = None
    exact: bool = False
    after: str = ""
    limit: int = 0


def choose_source(cacher: Cacher, *, cheap: bool) -> Source:
    source = plan(cacher.state, fall_back=cacher.fall_back, cheap=cheap)
    if source == 503:
        raise errors.unavailable(f"{cacher.name} is no longer served")
    if source == 429:
        unready_seconds = min(cacher.clock.monotonic() - cacher.state_since, 60)
        retry_after = min(int(math.exp(0.06 * unready_seconds)), 30)
        raise errors.too_many_requests("storage is (re)initializing", retry_after)
    assert isinstance(source, Source)
    return source


async def get(cacher: Cacher, key: str, revision: int | None) -> tuple[Record | None, Source]:
    if (not revision and _is_up_to_date(cacher)) or await _cache_can_answer(cacher, revision, cheap=True):
        cacher.served[_CACHE] += 1
        return cacher.contents.records.get(key), _CACHE
    await _storage_reaches(cacher, revision)
    entry, _ = await cacher.store.get(key)
    cacher.served[Source.STORAGE] += 1
    return cacher.decode(entry) if entry else None, Source.STORAGE


async def select(cacher: Cacher, selection: Selection, read: Read) -> tuple[Listing, Source]:
    cheap = read.exact or bool(selection.only_key) or (read.limit > 0 and not selection.is_selective)
    # The cache ignores `limit` for resourceVersion=0. So does the fallback, except under `--unready reject`.
    unpaged = read.revision == 0 and (cacher.fall_back or cacher.state is State.READY)
    limit = 0 if unpaged else read.limit
    exact = (read.revision or 0) if read.exact else 0
    if await _cache_can_answer(cacher, read.revision, cheap=cheap):
        if not exact or exact >= max(cacher.history.start, cacher.store.compacted):
            past = cacher.history.undo_to(exact) if exact else {}
            records, remaining = cacher.contents.select(selection, read.after, limit, past)
            cacher.served[Source.CACHE] += 1
            return Listing(records, exact or cacher.revision, remaining), Source.CACHE
    else:
        await _storage_reaches(cacher, read.revision)
    if cacher.fallbacks_under_way >= MOST_FALLBACK_LISTS:
        raise errors.too_many_requests(f"too many lists of {cacher.name} are being read from storage", 1)
    cacher.fallbacks_under_way += 1
    try:
        listing = await list_from_storage(
            cacher.store, cacher.decode, selection, revision=exact, after=read.after, limit=limit
        )
    except FutureRevisionError:
        raise errors.version_too_large(exact, cacher.feed.revision) from None
    finally:
        cacher.fallbacks_under_way -= 1
    cacher.served[Source.STORAGE] += 1
    return listing, Source.STORAGE


def _is_up_to_date(cacher: Cacher) -> bool:
    """Whether the cache is known, without asking storage, to have every write."""
    return cacher.is_following and cacher.feed.revision == cacher.store.revision_at_hand() and not cacher.feed.trouble


async def _cache_can_answer(cacher: Cacher, revision: int | None, *, cheap: bool) -> bool:
    if cacher.state is not _READY and choose_source(cacher, cheap=cheap) is Source.STORAGE:
        return False
    wanted = await cacher.store.revision() if revision is None else revision
    # Until the feed is back, storage may have been restored to an earlier state that only looks covered.
    if revision is None and cacher.feed.trouble:
        return False
    if cacher.is_following and cacher.feed.revision >= wanted:
        return True
    if await cacher.reach(wanted, patient=revision is not None):
        return True
    if revision and cacher.state is State.READY and cacher.store.hurry(revision):
        raise errors.version_too_large(revision, cacher.revision)
    return False


async def _storage_reaches(cacher: Cacher, revision: int | None) -> None:
    """Waits for storage to reach a revision, for as long as a read from the cache would wait."""
    if not revision or revision <= cacher.feed.revision or revision <= (newest := await cacher.store.revision()):
        return
    if not cacher.fall_back:
        error = errors.version_too_large(revision, newest)
        error.details = {"causes": (error.details or {})["causes"]}
        raise error
    if not await cacher.feed.wait_until(lambda: cacher.feed.revision >= revision, revision):
        raise errors.version_too_large(revision, newest)
