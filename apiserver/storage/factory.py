"""Opens the store that a configuration names. Only that store's libraries are imported."""

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import Store
from apiserver.supervisor import Supervisor


async def open_store(config: Config, clock: Clock, supervisor: Supervisor) -> Store:
    """Raises StartupError if it cannot be used."""
    if config.etcd:
        from apiserver.storage.etcd.store import EtcdStore

        return await EtcdStore.open(config.etcd, clock, supervisor, read_only=config.read_only)
    if config.data_dir:
        from apiserver.storage.durable import DurableStore

        return await DurableStore.open(config.data_dir, clock, supervisor, read_only=config.read_only)
    return EmbeddedStore(clock)
