"""Keeps the registry serving the custom resources that the stored definitions ask for."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import msgspec

from apiserver.cacher.cacher import Cacher
from apiserver.cacher.history import Event
from apiserver.cacher.states import State
from apiserver.catalog.resources import Resource, builtin_resources
from apiserver.crds.definitions.conditions import ESTABLISHED
from apiserver.crds.resources.definitions import Definition, read_definition
from apiserver.crds.resources.resources import CustomResource, Family
from apiserver.registry.registry import Registry
from apiserver.registry.strategy import Context, Strategy

log = logging.getLogger(__name__)
if TYPE_CHECKING:
    from apiserver.crds.controller import CrdController

DEFINITIONS = "customresourcedefinitions.apiextensions.k8s.io"


@asynccontextmanager
async def serving_definitions(context: Context) -> AsyncIterator["CrdController"]:
    """Serves the definitions that are stored, and follows their changes, whichever server makes them."""
    from apiserver.crds.controller import CrdController
    from apiserver.crds.definitions.strategy import CustomResourceDefinitions

    registry = context.client.registry
    served = Served(registry)
    upkeep, rules = CrdController(served, context), served.collection.strategy
    assert isinstance(rules, CustomResourceDefinitions)
    rules.upkeep = upkeep
    registry.observers.append(served.observe)
    try:
        if served.collection.cacher.state is State.READY:
            served.observe(served.collection.cacher, None)
        await registry.settled()
        yield upkeep
    finally:
        registry.observers.remove(served.observe)
        await upkeep.stop()


class Served:
    """The newest known state of each definition. It learns from the cacher, and sooner from this server's writes."""

    def __init__(self, registry: Registry) -> None:
        self._registry, self.collection = registry, registry.find(DEFINITIONS)
        self.definitions: dict[str, Definition] = {}
        self.families: dict[str, Family] = {}
        # Called with the group of each definition that changes.
        self.on_change: Callable[[str], None] = lambda _: None
        # For what was learnt ahead of the cacher: the revision before which its events are stale.
        self._ahead: dict[str, int] = {}

    def observe(self, cacher: Cacher, event: Event | None) -> None:
        if cacher is not self.collection.cacher:
            return
        if event:
            self._follow(event.key.rpartition("/")[2], event.new.value if event.new else None, event.revision)
            return
        present = {key.rpartition("/")[2]: record.value for key, record in cacher.contents.records.items()}
        for name in sorted({*self.definitions, *present}):
            self._follow(name, present.get(name), cacher.revision)

    async def refresh(self, name: str) -> None:
        """Reads one definition from storage, since the cacher may be behind or paused."""
        cacher = self.collection.cacher
        entry, revision = await cacher.store.get(self.collection.key("", name))
        if revision > max(cacher.revision, self._ahead.get(name, 0)):
            self._ahead[name] = revision
            self._learn(name, cacher.decode(entry).value if entry else None)

    def _follow(self, name: str, value: bytes | None, revision: int) -> None:
        if revision >= self._ahead.get(name, 0):
            self._ahead.pop(name, None)
            self._learn(name, value)

    def _learn(self, name: str, value: bytes | None) -> None:
        try:
            new = read_definition(value) if value else None
        except msgspec.ValidationError as error:
            log.warning("cannot serve the definition %s: %s", name, error)
            new = None
        old = self.definitions.pop(name, None)
        if new:
            self.definitions[name] = new
        family, wanted = self.families.get(name), new if new and _is_servable(new) else None
        if family and wanted and _serves_the_same(family.definition, wanted):
            family.definition = wanted
        else:
            if family:
                self._registry.withdraw(self.families.pop(name).stored.key_prefix)
            if wanted:
                self._serve(self.families.setdefault(name, Family(wanted)))
        if changed := new or old:
            self.on_change(changed.spec.group)

    def _serve(self, family: Family) -> None:
        built_in = {resource.api_version for resource in builtin_resources()}
        family.collection = self._registry.serve(family.stored, _strategy_for, listed=False)
        for resource in family.versions.values():
            if resource.declared.served and resource.api_version not in built_in:
                self._registry.serve(resource, _strategy_for)


def definition_strategy(resource: Resource, context: Context) -> Strategy:
    from apiserver.crds.definitions.strategy import CustomResourceDefinitions

    return CustomResourceDefinitions(resource, context)


def _strategy_for(resource: Resource, context: Context) -> Strategy:
    from apiserver.crds.resources.strategy import CustomResourceStrategy

    assert isinstance(resource, CustomResource)
    return CustomResourceStrategy(resource, context)


def _is_servable(definition: Definition) -> bool:
    """One that would share its keys with a built-in resource is not."""
    key_prefix = definition.key_prefix
    overlaps = any(resource.key_prefix == key_prefix for resource in builtin_resources())
    return definition.has(ESTABLISHED) and bool(definition.status["acceptedNames"]["kind"]) and not overlaps


def _serves_the_same(old: Definition, new: Definition) -> bool:
    same_names = old.status["acceptedNames"] == new.status["acceptedNames"]
    return same_names and old.metadata.uid == new.metadata.uid and old.spec == new.spec
