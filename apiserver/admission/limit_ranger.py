"""Applies a namespace's LimitRanges: their defaults to pods, and their bounds to pods and claims."""

from collections.abc import Iterator
from itertools import islice

from apiserver.admission.plugin import Plugin
from apiserver.admission.refusal import refusal
from apiserver.apis.shared.pod import usage
from apiserver.apis.shared.pod.spec import lasting_containers
from apiserver.apis.shared.pod.usage import Amounts, amounts
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors

_ANNOTATION = "kubernetes.io/limit-ranger"
_MOST_DEFAULTS = 20_000
_MOST_BREACHES = 100


class LimitRanger(Plugin):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.needs = self._ranges = context.informers.informer("limitranges")

    async def mutate(self, attributes: Attributes) -> None:
        if attributes.new and attributes.resource.name == "pods":
            for limits in await self._limits(attributes):
                items = [item for item in limits if item["type"] == "Container"]
                _check_room(attributes.new, items)
                await attributes.compute(_fill_in, attributes.new, items)

    async def validate(self, attributes: Attributes) -> None:
        for limits in await self._limits(attributes):
            assert attributes.new
            found = (breach for item in limits for breach in _breaches(item, attributes.new))
            breaches = await attributes.compute(list, islice(found, _MOST_BREACHES))
            if breaches:
                raise refusal(attributes, *breaches)

    async def _limits(self, attributes: Attributes) -> list[list[Object]]:
        """The items of each range that applies. Of updates to a pod, only a resize can change its resources."""
        sizing = "resize" if attributes.old and attributes.resource.name == "pods" else ""
        if not attributes.new or attributes.subresource != sizing:
            return []
        if attributes.old and "deletionTimestamp" in attributes.old["metadata"]:
            return []
        await self._ranges.sync()
        return [found["spec"]["limits"] or [] for found in self._ranges.objects(attributes.namespace)]


def _check_room(pod: Object, items: list[Object]) -> None:
    """Each container gets every default, so the two lists multiply."""
    defaults = sum(len(item.get("default", ())) + len(item.get("defaultRequest", ())) for item in items)
    if defaults * len(lasting_containers(pod["spec"])) > _MOST_DEFAULTS:
        raise errors.too_large(f"a LimitRange may give one pod at most {_MOST_DEFAULTS} defaults")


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
