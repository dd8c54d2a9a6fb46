"""/status and /scale of a custom resource."""

from typing import Any

from apiserver.apis.scale import Scale
from apiserver.attributes import Attributes
from apiserver.meta import Object, errors
from apiserver.meta.problems import Problems, invalid, quote
from apiserver.registry.subresources import Status, carry_over

_ABSENT: Any = object()


class CustomStatus(Status):
    keeps = ("spec",)

    def prepare(self, obj: Object, old: Object, attributes: Attributes) -> None:
        metadata = obj["metadata"]
        carry_over(obj, old, *({*obj, *old} - {"status", "metadata"}))
        carry_over(metadata, old["metadata"], *({*metadata, *old["metadata"]} - {"managedFields"}))


class CustomScale(Scale):
    """Finds the replicas and the selector at the paths that the definition gives."""

    def __init__(self, paths: Object) -> None:
        self._wanted = paths["specReplicasPath"]
        self._observed = paths["statusReplicasPath"]
        self._selector = paths.get("labelSelectorPath", "")
        self.owned_path = tuple(self._wanted.split(".")[1:])

    def problems(self, parent: Object, *, only_status: bool) -> Problems:
        paths = [self._observed] if only_status else [self._wanted, self._observed]
        for path in paths:
            count = _value(parent, path, 0)
            if type(count) is not int or not 0 <= count < 2**31:
                yield invalid(path, count, "should be a non-negative 32-bit integer")
        selector = _value(parent, self._selector, "") if self._selector else ""
        if type(selector) is not str:
            yield invalid(self._selector, selector, "should be a string")

    def validate(self, view: Object) -> Problems:
        """Only the parent is judged, by its schema and by `problems`."""
        return ()

    def wanted(self, parent: Object) -> int:
        return int(_typed(parent, self._wanted, 0))

    def observed(self, parent: Object) -> int:
        return int(_typed(parent, self._observed, 0))

    def selector(self, parent: Object) -> str:
        return str(_typed(parent, self._selector, "")) if self._selector else ""

    def read(self, parent: Object) -> Object:
        if _value(parent, self._wanted, _ABSENT) is _ABSENT:
            raise errors.bad_request(f"the spec replicas field {quote(self._wanted)} does not exist")
        return self.show(parent)

    def copy_to_parent(self, view: Object, parent: Object) -> None:
        *steps, last = self.owned_path
        for name in steps:
            parent[name] = parent.get(name) or {}
            parent = parent[name]
        parent[last] = view["spec"].get("replicas", 0)


def _value(value: Any, path: str, absent: Any) -> Any:
    """None where the path runs into something that is not an object."""
    for name in path.split(".")[1:]:
        if type(value) is not dict:
            return absent if value is None else None
        if name not in value:
            return absent
        value = value[name]
    return value


def _typed(parent: Object, path: str, zero: Any) -> Any:
    value = _value(parent, path, zero)
    if type(value) is not type(zero):
        raise errors.bad_request(f"the value at {quote(path)} has the wrong type for a Scale")
    return value
