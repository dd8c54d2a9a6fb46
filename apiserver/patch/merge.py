"""JSON merge patch (RFC 7386)."""

from typing import Any


def merge_patch(target: Any, patch: Any) -> Any:
    """May change `target`, and leaves `patch` as it is."""
    if type(patch) is not dict:
        # Beyond the RFC, Kubernetes' library drops nulls from the objects in a list, unless that replaces an object.
        return patch if type(target) is dict else without_nulls(patch)
    if type(target) is not dict:
        return without_nulls(patch)
    for key, value in patch.items():
        if value is None:
            target.pop(key, None)
        else:
            target[key] = merge_patch(target.get(key), value)
    return target


def without_nulls(value: Any) -> Any:
    """A part of a patch that has nothing to merge into, and so nothing to delete."""
    if type(value) is list:
        return [without_nulls(item) for item in value]
    if type(value) is dict:
        return {name: without_nulls(item) for name, item in value.items() if item is not None}
    return value
