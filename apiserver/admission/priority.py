"""Gives a pod the priority of its class, and keeps the default class to one."""

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.meta import Object
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

_CLASSLESS: Object = {"value": 0, "preemptionPolicy": "PreemptLowerPriority"}
# A pod's fields, and the fields of its class that they come from.
_GRANTED = {"priority": "value", "preemptionPolicy": "preemptionPolicy"}


def _by_name(classes: list[Object]) -> dict[str, Object]:
    """The default class is also under the empty name. Racing writes can leave several, and the lowest counts."""
    defaults = [found for found in classes if found.get("globalDefault")]
    default = min(defaults, key=lambda found: found["value"], default=_CLASSLESS)
    return {"": default, **{found["metadata"]["name"]: found for found in classes}}


class Priority(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._classes = context.client.derived("priorityclasses.scheduling.k8s.io", _by_name)

    async def mutate(self, attempt: Attempt) -> None:
        if not attempt.new or attempt.call.subresource or attempt.call.resource.name != "pods":
            return
        spec = attempt.new["spec"]
        if attempt.old:
            for field in _GRANTED.keys() & attempt.old["spec"].keys():
                spec.setdefault(field, attempt.old["spec"][field])
            return
        name = spec.get("priorityClassName", "")
        if not (found := (await self._classes.current()).get(name)):
            raise refusal(attempt, f"no PriorityClass with name {name} was found")
        if found is not _CLASSLESS:
            spec["priorityClassName"] = found["metadata"]["name"]
        for field, source in _GRANTED.items():
            if spec.setdefault(field, found[source]) != found[source]:
                raise refusal(attempt, f"spec.{field} must be left out, or be {found[source]} as its class has it")

    async def validate(self, attempt: Attempt) -> None:
        if attempt.new and attempt.new.get("globalDefault"):
            default = (await self._classes.current())[""]
            if default is not _CLASSLESS and not (attempt.old and default["metadata"]["name"] == attempt.name):
                raise refusal(attempt, f"PriorityClass {default['metadata']['name']} is already marked as default")
