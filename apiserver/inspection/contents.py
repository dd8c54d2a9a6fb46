"""What a cluster holds, and how reports name it. Reads go past the API, so no fault is in their way."""

from collections.abc import Iterator

from apiserver.meta import Object
from apiserver.registry.registry import Registry


def objects(registry: Registry) -> Iterator[tuple[str, Object]]:
    """Each with the name of its resource."""
    for cacher in registry.cachers.values():
        for record in cacher.contents.records.values():
            yield cacher.name, record.decode()


def object_at(registry: Registry, key: str) -> tuple[str, str, str]:
    """The resource, the namespace and the name of the object under a key of the store. Empty for any other key."""
    for key_prefix, cacher in registry.cachers.items():
        if key.startswith(f"{key_prefix}/"):
            namespace, _, name = key.removeprefix(f"{key_prefix}/").rpartition("/")
            return cacher.name, namespace, name
    return "", "", ""


def described(resource: str, namespace: str, name: str) -> str:
    return f"{resource} {namespace}/{name}" if namespace else f"{resource} {name}"
