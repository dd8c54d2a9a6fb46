"""The managers of a Scale, which are those that own the replicas in its parent."""

from apiserver.meta import Object
from apiserver.patch import managers
from apiserver.patch.fieldsets import FieldSet, difference, intersection, of_path
from apiserver.patch.managers import fields_of
from apiserver.registry import ownership
from apiserver.registry.calls import Call
from apiserver.registry.subresources import Projection

_REPLICAS = of_path("spec", "replicas")


def with_managers(call: Call, scale: Object, parent: Object) -> Object:
    """Puts the managers into the Scale, and returns it."""
    entries = [
        {**entry, "apiVersion": call.kind.api_version, "fieldsV1": _REPLICAS}
        for entry in parent["metadata"].get("managedFields", [])
        if intersection(fields_of(entry), _replicas_in(call, entry["apiVersion"]))
    ]
    ownership.set_entries(scale, entries)
    return scale


def hand_back(call: Call, scale: Object, parent: Object) -> None:
    """Gives the parent's replicas to the managers of the Scale. As upstream, a new one gets no time."""
    remaining = {_identity(entry): entry for entry in scale["metadata"].get("managedFields", [])}
    entries = []
    for entry in ownership.up_to_date(call, parent["metadata"].get("managedFields", [])):
        replicas = intersection(fields_of(entry), _replicas_in(call, entry["apiVersion"]))
        if replicas and remaining.pop(_identity(entry), None):
            entries.append(entry)
        else:
            entries.append({**entry, "fieldsV1": difference(fields_of(entry), replicas)})
    version = call.resource.api_version
    for (name, operation, subresource), entry in remaining.items():
        if intersection(fields_of(entry), _REPLICAS):
            manager = managers.Manager(name, operation, version, subresource)
            entries.append(manager.entry(_replicas_in(call, version), None))
    ownership.set_entries(parent, entries)


def _identity(entry: Object) -> tuple[str, str, str]:
    return entry.get("manager", ""), entry["operation"], entry.get("subresource", "")


def _replicas_in(call: Call, api_version: str) -> FieldSet:
    """Empty for a version that has no /scale."""
    collection = call.collection.known_versions.get(api_version)
    projection = collection.strategy.subresources.get(call.subresource) if collection else None
    return of_path(*projection.owned_path) if isinstance(projection, Projection) else {}
