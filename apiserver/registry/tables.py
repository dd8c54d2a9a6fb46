"""Objects as the Tables that kubectl prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.times import age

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

    def cell(obj: Object, _: float) -> Any:
        value = at(obj, *steps)
        return absent if value in (None, "") else value

    return cell


def age_at(path: str) -> Cell:
    steps = path.split(".")
    return lambda obj, now: age(at(obj, *steps), now)


NAME = Column("Name", value_at("metadata.name"), format="name")
AGE = Column("Age", age_at("metadata.creationTimestamp"))


def metadata_only(obj: Object, api_version: str = "meta.k8s.io/v1") -> Object:
    return {"kind": "PartialObjectMetadata", "apiVersion": api_version, "metadata": obj["metadata"]}


class Table:
    """The part of a strategy that says how `kubectl get` shows a kind."""

    def __init__(self, *columns: Column, row_conditions: Callable[[Object], list[Object]] | None = None) -> None:
        self.columns = columns
        self._row_conditions = row_conditions

    def row(self, obj: Object, now: float, include: str, api_version: str) -> Object:
        result: Object = {"cells": [column.cell(obj, now) for column in self.columns]}
        if self._row_conditions and (conditions := self._row_conditions(obj)):
            result["conditions"] = conditions
        result["object"] = {"None": None, "Object": obj}.get(include, metadata_only(obj, api_version))
        return result
