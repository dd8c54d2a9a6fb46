"""Which class counts when several are marked as the default."""

from collections.abc import Iterable

from apiserver.meta import Object


def newest(classes: Iterable[Object]) -> str | None:
    """The name of the one created last. Of those from the same second, the first by name."""
    by_name = sorted((obj["metadata"] for obj in classes), key=lambda metadata: metadata["name"])
    return max(by_name, key=lambda metadata: metadata["creationTimestamp"])["name"] if by_name else None
