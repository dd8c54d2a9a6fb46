"""metadata.managedFields: who owns which fields, and how a write moves them between owners."""

from typing import Any, NamedTuple

from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import quote
from apiserver.patch.fieldsets import FieldSet, difference, intersection, is_well_formed, paths, union

APPLY, UPDATE = "Apply", "Update"
# Upstream's bound. Past it the oldest updaters are merged into one entry.
MOST_UPDATERS = 10
_ANCIENT = "ancient-changes"


class Manager(NamedTuple):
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
        entry = {"operation": self.operation, "apiVersion": self.api_version, "fieldsType": "FieldsV1"}
        optional = {"manager": self.name, "time": time, "subresource": self.subresource}
        return {**entry, **{key: value for key, value in optional.items() if value}, "fieldsV1": fields}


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
    own = next((entry for entry in entries if manager.is_entry(entry)), {})
    return own, [entry for entry in entries if not manager.is_entry(entry)]


def release(entries: list[Object], fields: FieldSet) -> list[Object]:
    return [{**entry, "fieldsV1": difference(fields_of(entry), fields)} for entry in entries]


def conflicts(entries: list[Object], changed: FieldSet, tolerated: FieldSet) -> ApiError | None:
    causes = [
        {"reason": "FieldManagerConflict", "message": f"conflict with {_describe(entry)}", "field": path}
        for entry in entries
        for path in paths(difference(intersection(fields_of(entry), changed), tolerated))
    ]
    if not causes:
        return None
    count = "1 conflict" if len(causes) == 1 else f"{len(causes)} conflicts"
    listed = "\n".join(f"{cause['message']}: {cause['field']}" for cause in causes)
    return ApiError(409, "Conflict", f"Apply failed with {count}: {listed}", {"causes": causes})


def _describe(entry: Object) -> str:
    subresource = f" with subresource {quote(entry['subresource'])}" if "subresource" in entry else ""
    version = f" using {entry['apiVersion']}" if entry["operation"] == UPDATE else ""
    return quote(entry.get("manager", "")) + subresource + version


def tidy(entries: list[Object]) -> list[Object]:
    """Without the empty ones, within the bound, and in upstream's order."""
    entries = [entry for entry in entries if fields_of(entry)]
    if len(entries) > 1:
        entries.sort(key=_order)
    if len(entries) > MOST_UPDATERS:
        entries = sorted(_merge_oldest(entries), key=_order)
    return entries


def _order(entry: Object) -> tuple[str, ...]:
    return tuple(entry.get(key, "") for key in ("operation", "time", "manager", "apiVersion", "subresource"))


def _merge_oldest(entries: list[Object]) -> list[Object]:
    updaters = [entry for entry in entries if entry["operation"] == UPDATE]
    excess = len(updaters) - MOST_UPDATERS
    kept = [entry for entry in entries if entry["operation"] == APPLY]
    oldest: dict[str, Object] = {}
    for entry in sorted(updaters, key=lambda entry: entry.get("manager") != _ANCIENT):
        version = entry["apiVersion"]
        if version not in oldest:
            oldest[version] = entry
        elif excess > 0:
            fields = union(fields_of(oldest[version]), fields_of(entry))
            oldest[version] = Manager(_ANCIENT, UPDATE, version).entry(fields, entry.get("time"))
            excess -= 1
        else:
            kept.append(entry)
    return [*kept, *oldest.values()]
