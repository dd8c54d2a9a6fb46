"""The part of a strategy that brings a body, or a value from storage, into normal form."""

from collections.abc import Callable

from apiserver.attributes import Refusal
from apiserver.catalog.normalise import normalise
from apiserver.catalog.resources import Kind
from apiserver.meta import Object
from apiserver.meta.problems import Path, quote


class Decoding:
    """For a kind with a built-in schema."""

    # Whether values that this server stored must still go through `restore`, because the schema can change.
    restores_own_values = False

    def __init__(self, kind: Kind, default: Callable[[Object], None] | None = None) -> None:
        self._kind = kind
        self._default = default

    def check_type(self, body: Object, refuse: Refusal) -> None:
        """Raises unless the body's apiVersion and kind are acceptable."""
        kind = self._kind
        api_version = body.get("apiVersion") or kind.api_version
        # Older clients still send their evictions in the beta version, whose fields are the same.
        if api_version != kind.api_version and (kind.kind, api_version) != ("Eviction", "policy/v1beta1"):
            raise refuse(f"its API version is {quote(api_version)}, not {quote(kind.api_version)}")
        if (body.get("kind") or kind.kind) != kind.kind:
            raise refuse(f"its kind is {quote(body['kind'])}")

    def normalise(self, obj: Object, unknown: list[str] | None = None, empty: list[Path] | None = None) -> Object:
        """A copy in normal form, as `catalog.normalise` makes it. Raises MismatchError."""
        result: Object = normalise(self._kind.schema, obj, unknown, empty)
        return result

    def restore(self, stored: Object) -> Object:
        """A value that another program stored, in normal form and with its defaults. Raises MismatchError."""
        obj = self.normalise(stored)
        obj["apiVersion"] = self._kind.api_version
        obj["kind"] = self._kind.kind
        if self._default:
            self._default(obj)
        return obj
