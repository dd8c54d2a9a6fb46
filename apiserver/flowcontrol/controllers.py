"""Keeps the default FlowSchemas and priority levels in place, and each FlowSchema's status up to date."""

from apiserver.apis.flowcontrol.initial import (
    AUTO_UPDATE,
    FLOW_SCHEMAS,
    LEVEL_SPECS,
    LEVELS,
    MANDATORY,
    dangling_condition,
    default_schemas,
)
from apiserver.client.objects import annotated, annotation, key_of
from apiserver.client.protocols import Key
from apiserver.client.writes import remove, save
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import with_condition

# Upstream looks at its defaults once a minute. A test that changes one may count on having that long.
RESTORING_SECONDS = 60


class DanglingController(Controller):
    resource = FLOW_SCHEMAS
    component = "flow-schema-status"
    field_manager = "api-priority-and-fairness-config-consumer-v1"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._levels = self.watch(LEVELS, self._on_level)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        if new and not self._is_true(new):
            self.queue.add(key_of(new))

    def _on_level(self, old: Object | None, new: Object | None) -> None:
        if not (old and new):
            for schema in self.informer.objects():
                self.on_change(None, schema)

    async def reconcile(self, obj: Object) -> None:
        conditions = with_condition(_conditions(obj), self._wanted(obj), self.clock.now())
        await self.client.update_status(self.resource, obj, {"conditions": conditions})

    def _wanted(self, schema: Object) -> Object:
        level = schema["spec"]["priorityLevelConfiguration"]["name"]
        return dangling_condition(level, exists=level in MANDATORY or self._levels.get(level) is not None)

    def _is_true(self, schema: Object) -> bool:
        wanted = self._wanted(schema)
        return any(wanted.items() <= condition.items() for condition in _conditions(schema))


def _conditions(schema: Object) -> list[Object]:
    conditions: list[Object] = schema.get("status", {}).get("conditions", [])
    return conditions


class _DefaultsController(Controller):
    """Puts back a default that was deleted, or changed without giving up its automatic updates."""

    component = "flow-control-defaults"
    field_manager = "api-priority-and-fairness-config-producer-v1"
    specs: dict[str, Object]

    def on_change(self, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj
        if new is None or new["spec"] != self.specs.get(obj["metadata"]["name"]) or not _updates_itself(new):
            self.queue.requeue_after(key_of(obj), RESTORING_SECONDS)

    async def reconcile(self, obj: Object) -> None:
        name = obj["metadata"]["name"]
        if name in MANDATORY:
            # Validation lets nothing change in their specs but the shares of `exempt`, which are the user's to set.
            await save(self.client, self.resource, obj, annotated(obj, {AUTO_UPDATE: "true"}))
        elif name in self.specs and _updates_itself(obj):
            await save(self.client, self.resource, obj, {**obj, "spec": self.specs[name]})
        elif _updates_itself(obj):
            # A default of another version of Kubernetes.
            await remove(self.client, self.resource, obj)

    async def forget(self, key: Key) -> None:
        _, name = key
        if name in self.specs:
            metadata = {"name": name, "annotations": {AUTO_UPDATE: "true"}}
            await self.client.create(self.resource, {"metadata": metadata, "spec": self.specs[name]})


def _updates_itself(obj: Object) -> bool:
    return annotation(obj, AUTO_UPDATE) == "true"


class _DefaultSchemas(_DefaultsController):
    resource = FLOW_SCHEMAS

    def __init__(self, context: Context) -> None:
        self.specs = {name: obj["spec"] for name, obj in default_schemas(context.release.minor).items()}
        super().__init__(context)


class _DefaultLevels(_DefaultsController):
    resource = LEVELS
    specs = LEVEL_SPECS


CONTROLLERS = (DanglingController, _DefaultSchemas, _DefaultLevels)
