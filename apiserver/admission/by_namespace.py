"""Groups the objects that govern a namespace, so that a write elsewhere costs one look-up."""

from apiserver.meta import Object


def by_namespace(objects: list[Object]) -> dict[str, list[Object]]:
    grouped: dict[str, list[Object]] = {}
    for obj in objects:
        grouped.setdefault(obj["metadata"]["namespace"], []).append(obj)
    return grouped
