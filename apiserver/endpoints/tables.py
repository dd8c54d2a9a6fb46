"""Answers as Tables: a list's rows, or one object as a Table of one row."""

from apiserver.endpoints.messages import Request
from apiserver.endpoints.negotiation import TABLE
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.registry import tables
from apiserver.registry.collection import Collection
from apiserver.registry.tables import AGE, NAME, Column, value_at

_INCLUDE_OBJECT = ("None", "Metadata", "Object")
_SCALE_COLUMNS = (
    Column("Name", NAME.cell),
    Column("Desired", value_at("spec.replicas", 0), "integer"),
    Column("Available", value_at("status.replicas", 0), "integer"),
    AGE,
)


class Tabulator:
    def __init__(self, request: Request, collection: Collection, api_version: str) -> None:
        self._collection = collection
        self._api_version = api_version
        self._include = request.query.get("includeObject") or "Metadata"
        self._columns_sent = False
        if self._include not in _INCLUDE_OBJECT:
            choices = ", ".join(_INCLUDE_OBJECT)
            raise errors.bad_request(f"includeObject must be one of {choices}, not {quote(self._include)}")

    @property
    def width(self) -> int:
        return len(self._collection.strategy.table.columns)

    def columns(self) -> list[Object] | None:
        """A watch sends them with its first event only. A column with no name has cells but no definition."""
        if self._columns_sent:
            return None
        self._columns_sent = True
        return [column.definition() for column in self._collection.strategy.table.columns if column.name]

    def row(self, obj: Object) -> Object:
        now = self._collection.context.clock.now()
        return self._collection.strategy.table.row(obj, now, self._include, self._api_version)

    def table(self, obj: Object) -> Object:
        metadata = {key: value for key, value in obj["metadata"].items() if key == "resourceVersion"}
        table = {"kind": TABLE, "apiVersion": self._api_version, "metadata": metadata}
        if obj["kind"] == self._collection.resource.kind:
            row = self.row(obj) if "name" in obj["metadata"] else self._bookmark_row(obj)
            return {**table, "columnDefinitions": self.columns(), "rows": [row]}
        columns = _SCALE_COLUMNS if obj["kind"] == "Scale" else (NAME, AGE)
        now = self._collection.context.clock.now()
        row = self._row_of(obj, [column.cell(obj, now) for column in columns])
        return {**table, "columnDefinitions": [column.definition() for column in columns], "rows": [row]}

    def _bookmark_row(self, blank: Object) -> Object:
        """A kind's columns may read fields that every valid object has, and a bookmark lacks."""
        try:
            return self.row(blank)
        except (LookupError, TypeError, AttributeError, ValueError):
            return self._row_of(blank, ["" for _ in self._collection.strategy.table.columns])

    def _row_of(self, obj: Object, cells: list[object]) -> Object:
        metadata = tables.metadata_only(obj, self._api_version)
        return {"cells": cells, "object": {"None": None, "Object": obj}.get(self._include, metadata)}
