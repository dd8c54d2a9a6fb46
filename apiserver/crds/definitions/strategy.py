"""The strategy of CustomResourceDefinitions."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice

from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.crds.definitions.conditions import CLEANUP_FINALIZER, TERMINATING, new_condition, status_with
from apiserver.crds.definitions.validation import NAMES, definition_problems, empty_keyword_problems, unknown_formats
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.features import minor_version
from apiserver.meta.problems import MOST_PROBLEMS, Path, Problem, Problems, under
from apiserver.registry.backend import Backend
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import NAME, Column, Table, value_at
from apiserver.registry.validation import Validation

_PENDING = "the definition is being deleted, and its custom resources will be deleted first"


class DefinitionStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        return under("status.acceptedNames", NAMES(obj["status"]["acceptedNames"]))


async def _conclude(
    context: Context, attributes: Attributes, obj: Object, old: Object | None, problems: list[Problem]
) -> None:
    if not attributes.subresource:
        # Compiling the rules of a large schema takes a good part of a second.
        problems += await asyncio.to_thread(
            context.release.run, lambda: list(islice(definition_problems(obj, old), MOST_PROBLEMS))
        )


def _check_empty_field(path: Path, obj: Object, old: Object | None) -> Problems:
    return empty_keyword_problems(path, obj)


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    if minor_version() < 34:
        return ()
    known = set(unknown_formats(old)) if old else ()
    return [f'unrecognized format "{name}"' for name in dict.fromkeys(unknown_formats(obj)) if name not in known]


def _start_terminating(obj: Object, now: float) -> None:
    finalizers = obj["metadata"].setdefault("finalizers", [])
    if CLEANUP_FINALIZER not in finalizers:
        finalizers.append(CLEANUP_FINALIZER)
    pending = new_condition(TERMINATING, True, "InstanceDeletionPending", _PENDING)
    obj["status"] = status_with(obj["status"], pending, now)


class CustomResourceDefinitions(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)
    subresources = {"status": DefinitionStatus()}
    table = Table(NAME, Column("Created At", value_at("metadata.creationTimestamp"), "date"))
    validation = Validation(
        check_empty_field=_check_empty_field, warnings=_warnings, conclude=_conclude, demands_qualified_finalizers=False
    )
    deletion = Deletion(start_terminating=_start_terminating)

    def __init__(
        self, resource: Resource, context: Context, backend: Backend, on_written: Callable[[str, bool], Awaitable[None]]
    ) -> None:
        """`on_written` takes a definition's name, and whether the write may have asked for other names."""
        super().__init__(resource, context, backend)
        self._on_written = on_written

    def default(self, obj: Object) -> None:
        spec = obj["spec"]
        if kind := spec["names"]["kind"]:
            spec["names"] = {"singular": kind.lower(), "listKind": f"{kind}List", **spec["names"]}
        spec.setdefault("conversion", {"strategy": "None"})
        webhook = spec["conversion"].get("webhook")
        if webhook is not None and not any(webhook.values()) and "clientConfig" not in webhook:
            del spec["conversion"]["webhook"]
        if (service := at(webhook, "clientConfig", "service")) is not None:
            service.setdefault("port", 443)
        if not obj["status"]["storedVersions"]:
            _note_storage_version(obj)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        _note_storage_version(obj)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        _note_storage_version(obj)

    async def committed(self, attributes: Attributes) -> None:
        await self._on_written(attributes.name, not attributes.subresource)


def _note_storage_version(obj: Object) -> None:
    stored = obj["status"]["storedVersions"] or []
    name = next((version["name"] for version in obj["spec"]["versions"] or () if version["storage"]), None)
    if name is not None and name not in stored:
        obj["status"] = {**obj["status"], "storedVersions": [*stored, name]}
