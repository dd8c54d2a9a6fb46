"""Finds each built-in kind's strategy, and the objects that it has from the start.

A resource's strategy is the `STRATEGY` class of `apis/GROUP/PLURAL.py`, where GROUP is the first word of its API
group. The module is imported when the resource is first used, so a kind costs nothing until then.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import ModuleType

from apiserver.catalog.builtin import package_of
from apiserver.catalog.release import Release
from apiserver.catalog.resources import Resource
from apiserver.config import Config
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.registry.backend import Backend
from apiserver.registry.strategy import Strategy

_HERE = Path(__file__).parent


def _group(resource: Resource) -> str:
    return package_of(resource.api_version).partition(".")[0]


def strategy_for(resource: Resource, context: Context, backend: Backend) -> Strategy:
    """A module that serves several versions has a dict of classes, by version."""
    found = import_module(f"{__package__}.{_group(resource)}.{resource.plural}").STRATEGY
    strategy_class: type[Strategy] = found[resource.version] if isinstance(found, dict) else found
    return strategy_class(resource, context, backend)


def initial_objects(config: Config, release: Release) -> Iterator[tuple[str, Object]]:
    """What every cluster has from the start, from the groups that have an `initial.py`."""
    return chain.from_iterable(module.objects(config, release) for module in _initial_modules())


@cache
def _initial_modules() -> list[ModuleType]:
    groups = sorted(file.parent.name for file in _HERE.glob("*/initial.py"))
    return [import_module(f"{__package__}.{group}.initial") for group in groups]
