"""Keeps the registry serving the custom resources that the stored definitions ask for."""

import asyncio
import logging

import msgspec

from apiserver.cacher.records import NAME, Record
from apiserver.catalog.resources import Resource, builtin_resources
from apiserver.context import Context
from apiserver.crds.definitions.conditions import ESTABLISHED, exclusive_names
from apiserver.crds.resources.definitions import Definition, read_definition
from apiserver.crds.resources.resources import CustomResource, Family
from apiserver.meta import Object
from apiserver.registry.backend import Backend
from apiserver.registry.installer import Installer
from apiserver.registry.registry import Registry
from apiserver.registry.strategy import Strategy

log = logging.getLogger(__name__)
DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


class Registration:
    """The newest known state of each definition, by its name."""

    def __init__(self, registry: Registry, installer: Installer) -> None:
        self._registry = registry
        self._installer = installer
        self.definitions: dict[str, Definition] = {}
        self.families: dict[str, Family] = {}
        # By an API group and an accepted name, the definitions that hold it.
        self._holders: dict[tuple[str, str], set[str]] = {}
        self._revisions: dict[str, int] = {}
        # Reads take turns, so that an older state never replaces a newer one.
        self._reading = asyncio.Lock()

    def load(self) -> None:
        """Serves the definitions that the cacher has listed."""
        for record in list(self._registry.find_cacher(DEFINITIONS).contents.records.values()):
            self._learn(record.fields[NAME], record)

    def knows(self, name: str, revision: int | None) -> bool:
        """None stands for a definition that has gone."""
        return self._revisions.get(name) == revision

    def rivals(self, name: str, requested: Object) -> list[Object]:
        """The accepted names of the other definitions that hold any of the requested ones."""
        holders = {other for held in _in_group(name, requested) for other in self._holders.get(held, ())}
        return [self.definitions[other].status["acceptedNames"] for other in holders - {name}]

    async def refresh(self, name: str) -> None:
        """Reads one definition from storage, since the cacher may be behind or paused."""
        collection = self._registry.find(DEFINITIONS)
        async with self._reading:
            entry, _ = await collection.store.get(collection.key("", name))
            if not self.knows(name, entry.revision if entry else None):
                self._learn(name, collection.cacher.decode(entry) if entry else None)

    def _learn(self, name: str, record: Record | None) -> None:
        self._revisions.pop(name, None)
        if old := self.definitions.pop(name, None):
            for held in _in_group(name, old.status["acceptedNames"]):
                self._holders[held].remove(name)
                if not self._holders[held]:
                    del self._holders[held]
        if record:
            self._revisions[name] = record.revision
            try:
                self.definitions[name] = read_definition(record.value)
            except msgspec.ValidationError as error:
                log.warning("cannot serve the definition %s: %s", name, error)
        new = self.definitions.get(name)
        if new:
            for held in _in_group(name, new.status["acceptedNames"]):
                self._holders.setdefault(held, set()).add(name)
        self._serve(name, new if new and _is_servable(new) else None)

    def _serve(self, name: str, wanted: Definition | None) -> None:
        family = self.families.get(name)
        if family and wanted and _serves_the_same(family.definition, wanted):
            family.definition = wanted
            return
        if family:
            self._registry.withdraw(self.families.pop(name).stored.key_prefix)
        if wanted:
            self.families[name] = Family(wanted)
            self._install(self.families[name])

    def _install(self, family: Family) -> None:
        built_in = {resource.api_version for resource in self._registry.release.served}
        self._installer.install(family.stored, _strategy_for, listed=False)
        for resource in family.versions.values():
            is_listed = resource.declared.served and resource.api_version not in built_in
            self._installer.install(resource, _strategy_for, listed=is_listed)


def _in_group(definition: str, names: Object) -> set[tuple[str, str]]:
    group = definition.partition(".")[2]
    return {(group, name) for name in exclusive_names(names)}


def _strategy_for(resource: Resource, context: Context, backend: Backend) -> Strategy:
    # Most servers never serve a custom resource.
    from apiserver.crds.resources.strategy import CustomResourceStrategy

    assert isinstance(resource, CustomResource)
    return CustomResourceStrategy(resource, context, backend)


def _is_servable(definition: Definition) -> bool:
    """False for a CRD whose storage keys would collide with a built-in resource's."""
    key_prefix = definition.key_prefix
    overlaps = any(resource.key_prefix == key_prefix for resource in builtin_resources())
    return definition.has(ESTABLISHED) and bool(definition.status["acceptedNames"]["kind"]) and not overlaps


def _serves_the_same(old: Definition, new: Definition) -> bool:
    same_names = old.status["acceptedNames"] == new.status["acceptedNames"]
    return same_names and old.metadata.uid == new.metadata.uid and old.spec == new.spec
