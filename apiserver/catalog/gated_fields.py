"""Finds the fields of an object that belong to some feature gates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from apiserver.catalog.schema import Form, Schema
from apiserver.meta import Object

# Upstream stores these as they come, and drops a claim's disabled fields only when the claim is made.
_KEPT_WHOLE = ("volumeClaimTemplate", "volumeClaimTemplates", "inlineVolumeSpec")


class GatedField(NamedTuple):
    holder: Object
    name: str
    gate: str


@dataclass(eq=False)
class _Route:
    """For one struct: its own gated fields, and the fields under which there can be more of them."""

    gates: dict[str, str]
    below: dict[str, tuple[Schema, "_Route"]] = field(default_factory=dict)


class GatedFields:
    """It visits only the parts of an object that can hold such a field, since it runs on every write."""

    def __init__(self, schema: Schema, is_wanted: Callable[[str], bool]) -> None:
        self._route = _routes(schema, is_wanted)[schema]

    def find(self, obj: Object) -> list[GatedField]:
        found: list[GatedField] = []
        _collect(self._route, obj, found)
        return found

    def drop(self, obj: Object, old: Object | None) -> None:
        """As upstream's dropDisabledFields: a feature that the old object uses stays, so that nothing is lost."""
        if not self._route.gates and not self._route.below:
            return
        changed = {name: value for name, value in obj.items() if value is not old.get(name)} if old else obj
        if not self.find(changed):
            return
        in_use = {each.gate for each in self.find(old)} if old else ()
        for holder, name, gate in self.find(obj):
            if gate not in in_use:
                del holder[name]


def _collect(route: _Route, struct: Object, found: list[GatedField]) -> None:
    for name in route.gates:
        # A field that Go writes even when it is unset is null, and is not in use.
        if name in struct and struct[name] is not None:
            found.append(GatedField(struct, name, route.gates[name]))
    for name in route.below:
        if name in struct and (value := struct[name]):
            schema, inner = route.below[name]
            for each in _structs_in(schema, value) if schema.items else (value,):
                _collect(inner, each, found)


def _structs_in(schema: Schema, value: Any) -> Iterable[Object]:
    """Of a list or a map, whose items may be lists or maps again."""
    items: Iterable[Any] = value if schema.form is Form.LIST else value.values()
    inner = schema.items
    return [each for item in items for each in _structs_in(inner, item)] if inner and inner.items else items


def _routes(root: Schema, is_wanted: Callable[[str], bool]) -> dict[Schema, _Route]:
    routes: dict[Schema, _Route] = {}
    # For each struct, the fields that hold it. A type may contain itself, so routes are linked from the bottom up.
    holders: dict[Schema, list[tuple[Schema, str]]] = {root: []}
    unvisited = [root]
    while unvisited:
        struct = unvisited.pop()
        gates = {name: each.gate for name, each in struct.fields.items() if each.gate and is_wanted(each.gate)}
        routes[struct] = _Route(gates)
        for name, each in struct.fields.items():
            inner = _innermost(each.schema)
            if inner.fields and name not in gates and name not in _KEPT_WHOLE:
                if inner not in holders:
                    unvisited.append(inner)
                holders.setdefault(inner, []).append((struct, name))
    unlinked = [struct for struct, route in routes.items() if route.gates]
    while unlinked:
        inner = unlinked.pop()
        for struct, name in holders.pop(inner, ()):
            routes[struct].below[name] = (struct.fields[name].schema, routes[inner])
            unlinked.append(struct)
    return routes


def _innermost(schema: Schema) -> Schema:
    while schema.items:
        schema = schema.items
    return schema
