"""Applies a namespace's LimitRanges: their defaults to pods, and their bounds to pods and claims."""

from collections.abc import Iterator

from apiserver.admission.by_namespace import by_namespace
from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.apis.shared.pod.usage import Amounts, amounts
from apiserver.meta import Object
from apiserver.registry.calls import Attempt
from apiserver.registry.strategy import Context

_ANNOTATION = "kubernetes.io/limit-ranger"


class LimitRanger(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._ranges = context.client.derived("limitranges", by_namespace)

    async def mutate(self, attempt: Attempt) -> None:
        if attempt.new and attempt.call.resource.name == "pods":
            for limits in await self._limits(attempt):
                _fill_in(attempt.new, [item for item in limits if item["type"] == "Container"])

    async def validate(self, attempt: Attempt) -> None:
        for limits in await self._limits(attempt):
            assert attempt.new
            if breaches := [breach for item in limits for breach in _breaches(item, attempt.new)]:
                raise refusal(attempt, *breaches)

    async def _limits(self, attempt: Attempt) -> list[list[Object]]:
        """The items of each range that applies. Of updates to a pod, only a resize can change its resources."""
        call = attempt.call
        sizing = "resize" if attempt.old and call.resource.name == "pods" else ""
        if not attempt.new or call.subresource != sizing:
            return []
        if attempt.old and "deletionTimestamp" in attempt.old["metadata"]:
            return []
        return [found["spec"]["limits"] or [] for found in (await self._ranges.current()).get(call.namespace, ())]


def _fill_in(pod: Object, items: list[Object]) -> None:
    defaults = {
        side: {name: text for item in items for name, text in item.get(field, {}).items()}
        for side, field in (("requests", "defaultRequest"), ("limits", "default"))
    }
    notes = []
    for group, noun in (("containers", "container"), ("initContainers", "init container")):
        for container in pod["spec"].get(group) or ():
            resources = container["resources"]
            for side, offered in defaults.items():
                if lacking := sorted(offered.keys() - resources.get(side, {}).keys()):
                    resources[side] = offered | resources.get(side, {})
                    notes.append(f"{', '.join(lacking)} {side.removesuffix('s')} for {noun} {container['name']}")
    if notes:
        pod["metadata"].setdefault("annotations", {})[_ANNOTATION] = f"LimitRanger plugin set: {'; '.join(notes)}"


def _breaches(item: Object, obj: Object) -> Iterator[str]:
    spec = obj["spec"]
    match obj["kind"], item["type"]:
        case "Pod", "Container":
            for resources in (container["resources"] for container in lasting_containers(spec)):
                yield from _out_of_bounds(item, amounts(resources.get("requests")), amounts(resources.get("limits")))
        case "Pod", "Pod":
            yield from _out_of_bounds(item, usage.of_spec(spec, "requests"), usage.of_spec(spec, "limits"))
        case "PersistentVolumeClaim", "PersistentVolumeClaim":
            # A claim's limits mean nothing, so its requests stand in for them.
            requests = amounts(spec["resources"].get("requests"))
            yield from _out_of_bounds({**item, "maxLimitRequestRatio": {}}, requests, requests)


def _out_of_bounds(item: Object, requests: Amounts, limits: Amounts) -> Iterator[str]:
    sides = {"request": requests, "limit": limits}
    for field, word, needed, sign in (("min", "minimum", "request", -1), ("max", "maximum", "limit", 1)):
        for name, bound in amounts(item.get(field)).items():
            rule = f"{word} {name} usage per {item['type']} is {bound}"
            stated = {side: found[name] for side, found in sides.items() if name in found}
            if needed not in stated:
                yield f"{rule}, but no {needed} is specified"
            elif beyond := [side for side in stated if (stated[side].value - bound.value) * sign > 0]:
                side = needed if needed in beyond else beyond[0]
                yield f"{rule}, but {side} is {stated[side]}"
    for name, bound in amounts(item.get("maxLimitRequestRatio")).items():
        rule = f"{name} max limit to request ratio per {item['type']} is {bound}"
        if not all(name in found and found[name].value for found in sides.values()):
            yield f"{rule}, but the request or the limit is missing or 0"
        elif limits[name].value / requests[name].value > bound.value:
            yield f"{rule}, but the limit is {limits[name]} and the request {requests[name]}"
