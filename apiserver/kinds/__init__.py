"""What data cannot say about each built-in kind: defaults, rules and table rows.

A resource's rules are the `RULES` class of `kinds/GROUP/PLURAL.py`, where GROUP is the first word of its API
group. The module is imported when the resource is first used, so a kind costs nothing until then.
"""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from apiserver.catalog.builtin import package_of
from apiserver.catalog.resources import Resource
from apiserver.config import Config
from apiserver.meta import Object
from apiserver.registry.rules import Context, Rules

_HERE = Path(__file__).parent


def _group(resource: Resource) -> str:
    return package_of(resource.api_version).partition(".")[0]


def rules_for(resource: Resource, context: Context) -> Rules:
    """A module that serves several versions has a dict of classes, by version."""
    found = import_module(f"{__name__}.{_group(resource)}.{resource.plural}").RULES
    rules: Rules = (found[resource.version] if isinstance(found, dict) else found)(resource, context)
    return rules


def initial_objects(config: Config) -> Iterator[tuple[str, Object]]:
    """What every cluster has from the start, from the groups that have an `initial.py`."""
    for file in sorted(_HERE.glob("*/initial.py")):
        yield from import_module(f"{__name__}.{file.parent.name}.initial").objects(config)
