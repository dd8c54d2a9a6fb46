"""Reads a resource from storage, giving what the cache would."""

import asyncio

from apiserver.cacher.records import Decoder, Listing, Selection
from apiserver.storage.protocol import Store
from apiserver.turns import give_way

# The store reads a page in one step, during which no other request is served.
PAGE_SIZE = 250
# A custom resource is pruned and defaulted as it is read, which for the densest takes half a second a megabyte.
_LARGEST_ON_THE_LOOP = 128 * 1024


async def list_from_storage(
    store: Store, decode: Decoder, selection: Selection, *, revision: int = 0, after: str = "", limit: int = 0
) -> Listing:
    """Every page is read at the first one's revision."""
    size = min(limit, PAGE_SIZE) if limit and not selection.is_selective else PAGE_SIZE
    records = []
    while True:
        page = await store.range(*selection.bounds(after), revision=revision, limit=size)
        revision = page.revision
        for read, entry in enumerate(page.entries, 1):
            is_large = len(entry.value) > _LARGEST_ON_THE_LOOP
            record = await asyncio.to_thread(decode, entry) if is_large else decode(entry)
            if selection.matches(record):
                records.append(record)
                if len(records) == limit:
                    return Listing(records, revision, page.count - read)
            await give_way()
        if len(page.entries) >= page.count:
            return Listing(records, revision)
        after = page.entries[-1].key
