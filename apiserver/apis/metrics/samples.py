"""What the metrics of a pod and of a node have in common."""

from collections.abc import AsyncIterator, Callable, Iterable
from fractions import Fraction

from apiserver.catalog.resources import Resource
from apiserver.client.protocols import Informer
from apiserver.machines.usage import RESOURCES
from apiserver.meta import Object
from apiserver.meta.quantity import Quantity, amount
from apiserver.meta.times import timestamp
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.turns import give_way

# The span that metrics-server's figures are an average over.
_WINDOW = "15s"


def sample_of(obj: Object, resource: Resource, now: float) -> Object:
    """A PodMetrics or NodeMetrics object without its usage."""
    metadata = {name: obj["metadata"][name] for name in ("name", "namespace", "labels") if name in obj["metadata"]}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {**metadata, "creationTimestamp": timestamp(now)},
        "timestamp": timestamp(now),
        "window": _WINDOW,
    }


def quantities(usages: Iterable[dict[str, Fraction]]) -> dict[str, str]:
    """The sum of the usages, as quantities."""
    listed = list(usages)
    return {
        "cpu": str(Quantity(sum((usage["cpu"] for usage in listed), Fraction()))),
        "memory": str(Quantity(sum((usage["memory"] for usage in listed), Fraction()), "binary")),
    }


def named_or_all(informer: Informer, name: str, namespace: str = "") -> list[Object]:
    if not name:
        return informer.objects(namespace)
    found = informer.get(name, namespace)
    return [found] if found else []


async def in_slices(objects: list[Object]) -> AsyncIterator[Object]:
    for obj in objects:
        yield obj
        await give_way()


def usage_table(usages_in: Callable[[Object], list[Object]]) -> Table:
    def column(resource: str) -> Column:
        def cell(obj: Object, _: float) -> str:
            return quantities({name: amount(usage[name]) for name in RESOURCES} for usage in usages_in(obj))[resource]

        return Column(resource, cell, format="quantity")

    return Table(NAME, *map(column, RESOURCES), Column("Window", value_at("window"), format="duration"))
