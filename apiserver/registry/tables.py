"""Objects as the Tables that kubectl prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.times import age

if TYPE_CHECKING:
    from apiserver.registry.strategy import Strategy

NONE = "<none>"
# Takes the object, and the time for ages.
Cell = Callable[[Object, float], Any]


@dataclass(frozen=True)
class Column:
    name: str
    cell: Cell
    type: str = "string"
    format: str = ""
    # Above 0, kubectl shows the column only with `-o wide`.
    priority: int = 0
    description: str = ""

    def definition(self) -> Object:
        described = {"name": self.name, "type": self.type, "format": self.format}
        return {**described, "description": self.description or self.name, "priority": self.priority}


def value_at(path: str, absent: Any = "") -> Cell:
    """The value at a dotted path, or `absent` where that is unset or empty text."""
    steps = path.split(".")
    return lambda obj, _: absent if (value := at(obj, *steps)) in (None, "") else value


def age_at(path: str) -> Cell:
    steps = path.split(".")
    return lambda obj, now: age(at(obj, *steps), now)


NAME = Column("Name", value_at("metadata.name"), format="name")
AGE = Column("Age", age_at("metadata.creationTimestamp"))


def metadata_only(obj: Object, api_version: str = "meta.k8s.io/v1") -> Object:
    return {"kind": "PartialObjectMetadata", "apiVersion": api_version, "metadata": obj["metadata"]}


def row(strategy: "Strategy", obj: Object, include: str, api_version: str) -> Object:
    now = strategy.context.clock.now()
    result: Object = {"cells": [column.cell(obj, now) for column in strategy.columns]}
    if conditions := strategy.row_conditions(obj):
        result["conditions"] = conditions
    result["object"] = {"None": None, "Object": obj}.get(include, metadata_only(obj, api_version))
    return result
