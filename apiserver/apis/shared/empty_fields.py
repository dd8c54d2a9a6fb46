"""The few places where upstream tells a list or a map that was sent empty from one that was left out."""

from typing import Any

from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at, is_absent
from apiserver.meta.problems import Path, Problems, dotted, forbidden

_LISTS_OF_METADATA = ("ownerReferences", "finalizers", "managedFields")


def in_pod_spec(path: Path, obj: Object, old: Object | None) -> Problems:
    """For a pod, and for any kind that holds a pod's template."""
    if path[-3:-1] == ("volumeClaimTemplate", "metadata"):
        yield from in_claim_template_metadata(path)
    elif path[-3:] == ("spec", "resources", "claims") and not any(isinstance(step, int) for step in path):
        yield forbidden(dotted(path), "claims cannot be set in a pod's own resources")
    elif path[-3:] == ("spec", "securityContext", "supplementalGroups"):
        spec: Any = at(obj, *map(str, path[:-2]))
        if at(spec, "os", "name") == "windows":
            yield forbidden(dotted(path), "cannot be set for a windows pod")


def in_claim_template_metadata(path: Path) -> Problems:
    if path[-1] in _LISTS_OF_METADATA:
        yield forbidden(dotted(path), "cannot be set in a claim's template")


def raise_generation_if_any(obj: Object, attributes: Attributes, field: str) -> None:
    """For the kinds whose generation rises whenever an update sends something empty in this top-level field."""
    # An empty field that has since got a default is no longer empty.
    has_empty = any(path[0] == field and is_absent(obj, path) for path in attributes.empty_fields)
    if attributes.old and has_empty:
        obj["metadata"]["generation"] = attributes.old["metadata"].get("generation", 0) + 1
