"""Gives a new pod the overhead and the placement of its RuntimeClass."""

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.problems import quote
from apiserver.meta.quantity import amount

# Merging compares every pair of tolerations. Past this many it only appends, which tolerates the same taints.
_MOST_COMPARED = 256


def _covers(wider: Object, other: Object) -> bool:
    """Whether one toleration tolerates all that another does."""
    tolerates_any_value = wider.get("operator") == "Exists"
    if wider.get("key") != other.get("key") and ("key" in wider or not tolerates_any_value):
        return False
    if wider.get("effect") not in (None, other.get("effect")):
        return False
    if other.get("tolerationSeconds", float("inf")) > wider.get("tolerationSeconds", float("inf")):
        return False
    same_value = other.get("operator") == "Equal" and other.get("value") == wider.get("value")
    return tolerates_any_value or same_value or wider == other


def _merged(tolerations: list[Object]) -> list[Object]:
    if len(tolerations) > _MOST_COMPARED:
        return tolerations
    kept: list[Object] = []
    for index, toleration in enumerate(tolerations):
        later = (other for other in tolerations[index + 1 :] if other != toleration)
        if not any(_covers(other, toleration) for other in (*kept, *later)):
            kept.append(toleration)
    return kept


def _new_spec(attributes: Attributes) -> Object:
    is_new = attributes.operation == "CREATE" and not attributes.subresource
    return attributes.new["spec"] if is_new and attributes.new else {}


class RuntimeClass(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        spec = _new_spec(attributes)
        if "runtimeClassName" not in spec:
            return
        found = await self._class_of(attributes, spec)
        if overhead := at(found, "overhead", "podFixed"):
            spec.setdefault("overhead", overhead)
            _check_overhead(attributes, spec, found)
        scheduling = found.get("scheduling", {})
        for key, value in scheduling.get("nodeSelector", {}).items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                raise refusal(attributes, f"spec.nodeSelector[{key}] conflicts with the RuntimeClass's {quote(value)}")
        if "scheduling" in found and (wanted := spec.get("tolerations", []) + scheduling.get("tolerations", [])):
            spec["tolerations"] = _merged(wanted)

    async def validate(self, attributes: Attributes) -> None:
        spec = _new_spec(attributes)
        if "runtimeClassName" in spec:
            _check_overhead(attributes, spec, await self._class_of(attributes, spec))
        elif "overhead" in spec:
            raise refusal(attributes, "pod rejected: spec.overhead can come only from a RuntimeClass")

    async def _class_of(self, attributes: Attributes, spec: Object) -> Object:
        name = spec["runtimeClassName"]
        if not name or not (found := await self.context.client.recent("runtimeclasses.node.k8s.io", name)):
            raise refusal(attributes, f"pod rejected: RuntimeClass {quote(name)} not found")
        return found


def _check_overhead(attributes: Attributes, spec: Object, runtime_class: Object) -> None:
    stated = (spec.get("overhead", {}), at(runtime_class, "overhead", "podFixed") or {})
    own, fixed = ({name: amount(text) for name, text in overhead.items()} for overhead in stated)
    if own != fixed:
        raise refusal(attributes, "pod rejected: spec.overhead does not match the RuntimeClass's overhead")
