"""Loads manifests once a process. Each server then starts from the same immutable bytes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.manifests.documents import files_under
from apiserver.server import Server, running
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import Entry

# A suite has a few sets of manifests. One that writes new files for each test must not keep them all.
_MOST_KEPT = 32
_loaded: dict[object, list[Entry]] = {}


@asynccontextmanager
async def running_preloaded(config: Config) -> AsyncIterator[Server]:
    clock = Clock()
    async with _empty_store(clock) as store:
        if config.load:
            for entry in await _entries(config):
                await store.put(entry.key, entry.value, expected=0)
        async with running(replace(config, load=()), clock=clock, store=store) as server:
            yield server


@asynccontextmanager
async def _empty_store(clock: Clock) -> AsyncIterator[EmbeddedStore]:
    store = EmbeddedStore(clock)
    try:
        yield store
    finally:
        await store.close()


async def _entries(config: Config) -> list[Entry]:
    stamps = [
        (file, (stat := file.stat()).st_mtime_ns, stat.st_size) for file in files_under(config.load) if file.exists()
    ]
    key = (config.load, *stamps, config.service_account_admission, config.full_cluster)
    if (entries := _loaded.get(key)) is None:
        async with running(
            replace(config, kubeconfig=None, controllers=(), nodes=0, node_configs=(), runtime="simulated")
        ) as template:
            entries = (await template.registry.store.range("", "\U0010ffff")).entries
        if len(_loaded) >= _MOST_KEPT:
            _loaded.clear()
        _loaded[key] = entries
    return entries
