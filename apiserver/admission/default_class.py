"""Which class counts when several are marked as the default."""

from apiserver.client.protocols import IndexFunction, Informer

# The value under which an index files the classes that are marked.
DEFAULT = "default"


async def default_class(classes: Informer, by_default: IndexFunction) -> str | None:
    """The name of the one created last. Of those from the same second, the first by name."""
    index = classes.index(by_default)
    await classes.sync()
    marked = sorted((obj["metadata"] for obj in index.objects(DEFAULT)), key=lambda metadata: metadata["name"])
    return max(marked, key=lambda metadata: metadata["creationTimestamp"])["name"] if marked else None
