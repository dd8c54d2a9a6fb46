"""All that is compiled from one version's schema. Each part is made on first use, and shared by the process."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import msgspec

from apiserver.catalog.custom import PRESERVES, compile_schema
from apiserver.catalog.schema import Schema
from apiserver.crds.resources.defaulting import Defaulter, defaulter
from apiserver.crds.resources.pruning import Dropped, Pruner, pruner
from apiserver.meta import Object
from apiserver.meta.checks import at

if TYPE_CHECKING:
    from apiserver.crds.resources.validation import Validator


class VersionSchema:
    def __init__(self, source: Object, prunes: bool) -> None:
        self.source = source
        self._structure = source if prunes else {"type": "object", PRESERVES: True}
        self.has_default_status = at(source, "properties", "status", "default") is not None

    @cached_property
    def shared(self) -> Schema:
        return compile_schema(self._structure, is_resource=True)

    @cached_property
    def prune(self) -> Pruner:
        return pruner(self._structure, is_resource=True)

    def prune_stored(self, stored: Object) -> Object:
        """Never fails: what the schema cannot read is dropped."""
        pruned: Object = self.prune(stored, Dropped(includes_misfits=True))
        return pruned

    @cached_property
    def default(self) -> Defaulter:
        return defaulter(self._structure) or (lambda value, room: None)

    @cached_property
    def validator(self) -> "Validator":
        from apiserver.crds.resources.validation import Validator

        return Validator(self.source)


@lru_cache(maxsize=256)
def version_schema(stored: bytes, prunes: bool = True) -> VersionSchema:
    return VersionSchema(msgspec.json.decode(stored), prunes)
