"""Loads manifests once a process, and gives each cluster a copy of what was stored.

A copy is as if the manifests had just been loaded. It has new uids, the present time and its own server's port,
while the uids and times that the manifests state stay as they are.
"""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec

from apiserver.clock import Clock, SteadyClock
from apiserver.config import Config
from apiserver.endpoints.listener import bind
from apiserver.manifests.documents import files_under, read_paths
from apiserver.meta.names import new_uid
from apiserver.meta.times import epoch_seconds, timestamp
from apiserver.server import Server, running
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import Entry
from apiserver.testing.crashes import ClusterCrashError

# A suite has a few sets of manifests. One that writes new files for each test must not keep them all.
_MOST_KEPT = 32
# The time at which a template is loaded. It is older than Kubernetes, so no dump has it.
_LOAD_TIME = "1987-06-05T04:03:21Z"
_UID_OR_LOAD_TIME = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|%b)" % _LOAD_TIME.encode())
# The `kubernetes` Service, its Endpoints and its EndpointSlice.
_KEYS_WITH_PORT = re.compile(r"(services/specs|services/endpoints|endpointslices)/default/kubernetes")


class _LoadClock(Clock):
    def now(self) -> float:
        return epoch_seconds(_LOAD_TIME)


class _Template(msgspec.Struct, frozen=True):
    # Each key's value, cut at every uid and load time. Those are the parts with an odd index.
    values: dict[str, list[bytes]]
    # The uids that the server gave out.
    uids: set[bytes]
    port: int

    def copy(self, now: float, port: int) -> Iterator[tuple[str, bytes]]:
        fresh = {uid: new_uid().encode() for uid in self.uids}
        fresh[_LOAD_TIME.encode()] = timestamp(now).encode()
        for key, parts in self.values.items():
            value = b"".join([fresh.get(part, part) if index % 2 else part for index, part in enumerate(parts)])
            if _KEYS_WITH_PORT.fullmatch(key):
                value = re.sub(rb'("port":|"targetPort":)%d\b' % self.port, rb"\g<1>%d" % port, value)
            yield key, value


_templates: dict[object, _Template] = {}


@asynccontextmanager
async def running_preloaded(config: Config) -> AsyncIterator[Server]:
    clock = SteadyClock()
    store = EmbeddedStore(clock)
    try:
        with bind(config.host, config.port) as bound:
            if config.load and (template := await _template(config)):
                for key, value in template.copy(clock.now(), bound.getsockname()[1]):
                    await store.put(key, value, expected=0)
                config = replace(config, load=())
            async with running(config, clock=clock, store=store, bound=bound) as server:
                yield server
    finally:
        await store.close()


async def _template(config: Config) -> _Template | None:
    """None for manifests with a `generateName`. Each cluster loads those itself, and so gets names of its own."""
    stamps = [
        (file, (stat := file.stat()).st_mtime_ns, stat.st_size) for file in files_under(config.load) if file.exists()
    ]
    key = (config.load, *stamps, config.service_account_admission, config.full_cluster)
    if template := _templates.get(key):
        return template
    documents = read_paths(config.load)
    if not all(document.obj["metadata"].get("name") for document in documents):
        return None
    stated_uids = {document.obj["metadata"].get("uid") for document in documents}
    plain = replace(
        config,
        load=(),
        kubeconfig=None,
        controllers=(),
        nodes=0,
        node_configs=(),
        runtime="simulated",
        images=None,
        latency=0,
    )
    with bind(config.host, 0) as bound:
        async with running(plain, clock=_LoadClock(), bound=bound) as server:
            await server.load(documents)
            entries = (await server.registry.store.range("", "\U0010ffff")).entries
        port = bound.getsockname()[1]
    if server.supervisor.failures:
        raise ClusterCrashError(server.supervisor.failures)
    template = _Template(
        values={entry.key: _UID_OR_LOAD_TIME.split(entry.value) for entry in entries},
        uids={uid.encode() for uid in map(_uid_of, entries) if uid not in stated_uids},
        port=port,
    )
    if len(_templates) >= _MOST_KEPT:
        _templates.clear()
    _templates[key] = template
    return template


def _uid_of(entry: Entry) -> str:
    """Empty for a value that is no object, such as the bitmap of node ports."""
    return str(msgspec.json.decode(entry.value).get("metadata", {}).get("uid", ""))
