"""metadata.managedFields: who owns which fields, and how a write moves them between owners."""

from collections import defaultdict
from itertools import repeat
from typing import Any

import msgspec

from apiserver.catalog.schema import Form
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.patch.fieldsets import FieldSet, difference, is_well_formed, paths, union, union_of
from apiserver.patch.layout import Layout

APPLY = "Apply"
UPDATE = "Update"
# Upstream's bound. Past it the oldest updaters are merged into one entry.
MOST_UPDATERS = 10
_ORDERING_FIELDS = ("operation", "time", "manager", "apiVersion", "subresource")
_ANCIENT = "ancient-changes"
# A refusal lists conflicts until their paths have this many characters. Each repeats the names above it.
_MOST_CONFLICT_CHARACTERS = 200_000
# By API version: the fields that a write sets, and those that it removes.
Differences = dict[str, tuple[FieldSet, FieldSet]]


class Manager(msgspec.Struct):
    name: str
    operation: str
    api_version: str
    subresource: str = ""

    def is_entry(self, entry: Object) -> bool:
        """An applier stays the same manager in every API version, while an updater is one for each."""
        return (
            entry.get("manager", "") == self.name
            and entry.get("operation") == self.operation
            and entry.get("subresource", "") == self.subresource
            and (self.operation == APPLY or entry.get("apiVersion") == self.api_version)
        )

    def entry(self, fields: FieldSet, time: str | None) -> Object:
        entry = {
            "operation": self.operation,
            "apiVersion": self.api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": fields,
        }
        if self.name:
            entry["manager"] = self.name
        if time:
            entry["time"] = time
        if self.subresource:
            entry["subresource"] = self.subresource
        return entry


def are_valid(entries: list[Any]) -> bool:
    return all(
        entry.get("operation") in (APPLY, UPDATE)
        and entry.get("apiVersion")
        and entry.get("fieldsType") == "FieldsV1"
        and is_well_formed(fields_of(entry))
        for entry in entries
    )


def fields_of(entry: Object) -> FieldSet:
    fields: FieldSet = entry.get("fieldsV1", {})
    return fields


def split(entries: list[Object], manager: Manager) -> tuple[Object, list[Object]]:
    """The manager's own entry, empty if it has none, and the others."""
    own: Object = {}
    others = []
    for entry in entries:
        if manager.is_entry(entry):
            own = own or entry
        else:
            others.append(entry)
    return own, others


def distinct(entries: list[Object]) -> list[Object]:
    """Of several entries for one manager, the last counts."""
    by_manager = {}
    for entry in entries:
        version = entry["apiVersion"] if entry["operation"] == UPDATE else ""
        by_manager[entry.get("manager"), entry["operation"], version, entry.get("subresource")] = entry
    return list(by_manager.values())


def by_version(entries: list[Object]) -> dict[str, list[Object]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry["apiVersion"]].append(entry)
    return groups


def release(entries: list[Object], differences: Differences) -> list[Object]:
    """The entries without the fields that a write has set or removed."""
    touched = {version: union(*fields) for version, fields in differences.items()}
    return [{**entry, "fieldsV1": difference(fields_of(entry), touched[entry["apiVersion"]])} for entry in entries]


def fitted(layout: Layout, fields: FieldSet) -> FieldSet:
    """Whoever owned a part of a list or a map that has since become atomic owns the whole of it."""
    result = fields
    for step, node in fields.items():
        if not node:
            continue
        child = layout.at(step)
        if child.container:
            fitted_node = fitted(child, node)
        elif child.schema.form in (Form.LIST, Form.MAP, Form.STRUCT):
            fitted_node = {}
        else:
            continue
        if fitted_node is not node:
            if result is fields:
                result = fields.copy()
            result[step] = fitted_node
    return result


def conflict(contested: list[tuple[Object, FieldSet]]) -> ApiError:
    """The 409 for an apply that would take these fields, each set from the managedFields entry beside it."""
    causes = []
    room = _MOST_CONFLICT_CHARACTERS
    for entry, path in ((entry, path) for entry, fields in contested for path in paths(fields)):
        message = f"conflict with {_describe(entry)}"
        causes.append({"reason": "FieldManagerConflict", "message": message, "field": path})
        room -= len(message) + len(path)
        if room < 0:
            break
    count = "1 conflict" if len(causes) == 1 else f"{len(causes)} conflicts"
    listed = "\n".join(f"{cause['message']}: {cause['field']}" for cause in causes)
    return ApiError(409, "Conflict", f"Apply failed with {count}: {listed}", {"causes": causes})


def _describe(entry: Object) -> str:
    subresource = f" with subresource {quote(entry['subresource'])}" if "subresource" in entry else ""
    version = f" using {entry['apiVersion']}" if entry["operation"] == UPDATE else ""
    return quote(entry.get("manager", "")) + subresource + version


def tidy(entries: list[Object]) -> list[Object]:
    """The entries without the empty ones, with at most MOST_UPDATERS updaters, and in upstream's order."""
    entries = [entry for entry in entries if entry.get("fieldsV1")]
    if len(entries) > 1:
        entries.sort(key=_order)
    if len(entries) > MOST_UPDATERS:
        entries = sorted(_merge_oldest(entries), key=_order)
    return entries


def _order(entry: Object) -> tuple[str, ...]:
    return tuple(map(entry.get, _ORDERING_FIELDS, repeat("")))


def _merge_oldest(entries: list[Object]) -> list[Object]:
    updaters = [entry for entry in entries if entry["operation"] == UPDATE]
    excess = len(updaters) - MOST_UPDATERS
    kept = [entry for entry in entries if entry["operation"] == APPLY]
    oldest: dict[str, list[Object]] = {}
    for entry in sorted(updaters, key=lambda entry: entry.get("manager") != _ANCIENT):
        version = entry["apiVersion"]
        if version not in oldest:
            oldest[version] = [entry]
        elif excess > 0:
            oldest[version].append(entry)
            excess -= 1
        else:
            kept.append(entry)
    for version, group in oldest.items():
        if len(group) == 1:
            kept.append(group[0])
        else:
            ancient = Manager(_ANCIENT, UPDATE, version)
            kept.append(ancient.entry(union_of(map(fields_of, group)), group[-1].get("time")))
    return kept
