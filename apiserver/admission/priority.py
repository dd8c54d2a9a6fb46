"""Gives a pod the priority of its class, and allows only one default class."""

from apiserver.admission.default_class import DEFAULT
from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object

_CLASSLESS: Object = {"value": 0, "preemptionPolicy": "PreemptLowerPriority"}
# A pod's fields, and the fields of its class that they come from.
_GRANTED = {"priority": "value", "preemptionPolicy": "preemptionPolicy"}


def _by_default(priority_class: Object) -> list[str]:
    return [DEFAULT] if priority_class.get("globalDefault") else []


class Priority(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._classes = context.informers.informer("priorityclasses.scheduling.k8s.io")
        self._defaults = self._classes.index(_by_default)

    async def mutate(self, attributes: Attributes) -> None:
        if not attributes.new or attributes.subresource or attributes.resource.name != "pods":
            return
        spec = attributes.new["spec"]
        if attributes.old:
            for field in _GRANTED.keys() & attributes.old["spec"].keys():
                spec.setdefault(field, attributes.old["spec"][field])
            return
        name = spec.get("priorityClassName", "")
        await self._classes.sync()
        found = self._classes.get(name) if name else self._default()
        if not found:
            raise refusal(attributes, f"no PriorityClass with name {name} was found")
        if found is not _CLASSLESS:
            spec["priorityClassName"] = found["metadata"]["name"]
        for field, source in _GRANTED.items():
            if spec.setdefault(field, found[source]) != found[source]:
                raise refusal(attributes, f"spec.{field} must be left out, or be {found[source]} as its class has it")

    async def validate(self, attributes: Attributes) -> None:
        if attributes.new and attributes.new.get("globalDefault"):
            await self._classes.sync()
            default = self._default()
            if default is not _CLASSLESS and not (attributes.old and default["metadata"]["name"] == attributes.name):
                raise refusal(attributes, f"PriorityClass {default['metadata']['name']} is already marked as default")

    def _default(self) -> Object:
        """Racing writes can leave several, and then the lowest counts."""
        if not self._defaults.keys(DEFAULT):
            return _CLASSLESS
        return min(self._defaults.objects(DEFAULT), key=lambda found: found["value"])
