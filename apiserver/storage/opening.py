"""Opens the store that a configuration names."""

from apiserver.clock import Clock
from apiserver.config import Config, StartupError
from apiserver.storage.embedded import EmbeddedStore
from apiserver.storage.protocol import Store


async def open_store(config: Config, clock: Clock) -> Store:
    """Raises StartupError if it cannot be used."""
    if config.etcd or config.data_dir:
        raise StartupError("only the store in memory is supported")
    return EmbeddedStore(clock)
