"""CustomResourceDefinitions."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from apiserver.crds.definitions.conditions import CLEANUP_FINALIZER, TERMINATING, condition, with_condition
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import Problem, Problems, under
from apiserver.meta.times import timestamp
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import NAME, Column, value_at

if TYPE_CHECKING:
    from apiserver.crds.controller import CrdController

_PENDING = "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon"


class DefinitionStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        from apiserver.crds.definitions.validation import NAMES

        return under("status.acceptedNames", NAMES(obj["status"]["acceptedNames"]))


class CustomResourceDefinitions(Strategy):
    updates_unconditionally = False
    demands_qualified_finalizers = False
    generation_fields = ("spec",)
    subresources = {"status": DefinitionStatus()}
    columns = (NAME, Column("Created At", value_at("metadata.creationTimestamp"), "date"))
    # Set by `serving_definitions`.
    upkeep: "CrdController | None" = None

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

    def prepare_create(self, obj: Object, call: Call) -> None:
        _note_storage_version(obj)

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        _note_storage_version(obj)

    async def conclude(self, call: Call, obj: Object, old: Object | None, problems: list[Problem]) -> None:
        if not call.subresource:
            from apiserver.crds.definitions.validation import definition_problems

            # Compiling the rules of a large schema takes a good part of a second.
            problems += await asyncio.to_thread(lambda: list(definition_problems(obj, old)))

    def warnings(self, obj: Object, old: Object | None) -> Iterable[str]:
        from apiserver.crds.definitions.validation import unknown_formats

        known = set(unknown_formats(old)) if old else ()
        return [f'unrecognized format "{name}"' for name in dict.fromkeys(unknown_formats(obj)) if name not in known]

    async def committed(self, call: Call, new: Object | None, old: Object | None) -> None:
        if self.upkeep:
            await self.upkeep.written((new or old or {})["metadata"]["name"], settle=not call.subresource)

    def start_terminating(self, obj: Object) -> bool:
        if CLEANUP_FINALIZER not in (finalizers := obj["metadata"].setdefault("finalizers", [])):
            finalizers.append(CLEANUP_FINALIZER)
        pending = condition(TERMINATING, True, "InstanceDeletionPending", _PENDING)
        obj["status"] = with_condition(obj["status"], pending, timestamp(self.context.clock.now()))
        return True


def _note_storage_version(obj: Object) -> None:
    stored = obj["status"]["storedVersions"] or []
    name = next((version["name"] for version in obj["spec"]["versions"] or () if version["storage"]), None)
    if name is not None and name not in stored:
        obj["status"] = {**obj["status"], "storedVersions": [*stored, name]}


STRATEGY = CustomResourceDefinitions
