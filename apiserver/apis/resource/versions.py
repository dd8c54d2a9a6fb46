"""The beta versions of resource.k8s.io. All are stored as v1.

v1beta2 has v1's fields. v1beta1 has a request's fields in the request itself and not under `exactly`, and a device's
under `basic`.
"""

from collections.abc import Callable

from apiserver.catalog.normalise import normalise
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.registry.backend import Backend
from apiserver.registry.conversion import Conversion
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy

_STORED = "resource.k8s.io/v1"
_OF_THE_REQUEST = ("name", "firstAvailable")
Reshape = Callable[[Object], Object]


def nested_request(request: Object) -> Object:
    """A request of any version, as v1 has it."""
    if "deviceClassName" not in request:
        return request
    own = {name: value for name, value in request.items() if name in _OF_THE_REQUEST}
    exactly = {name: value for name, value in request.items() if name not in _OF_THE_REQUEST}
    return own if exactly == {"deviceClassName": ""} else {**own, "exactly": exactly}


def _flat_request(request: Object) -> Object:
    return {**{name: request[name] for name in _OF_THE_REQUEST if name in request}, **request.get("exactly", {})}


def flat_device(device: Object) -> Object:
    """A device of any version, as v1 has it."""
    return {"name": device["name"], **device["basic"]} if "basic" in device else device


def _nested_device(device: Object) -> Object:
    return {"name": device["name"], "basic": {name: value for name, value in device.items() if name != "name"}}


# By kind: the path of the list whose items differ, and how an item goes to v1 and to v1beta1.
_DIFFERENCES: dict[str, tuple[tuple[str, ...], Reshape, Reshape]] = {
    "ResourceClaim": (("spec", "devices", "requests"), nested_request, _flat_request),
    "ResourceClaimTemplate": (("spec", "spec", "devices", "requests"), nested_request, _flat_request),
    "ResourceSlice": (("spec", "devices"), flat_device, _nested_device),
}


def _reshaped(holder: Object, path: tuple[str, ...], reshape: Reshape) -> Object:
    if not path or not holder.get(path[0]):
        return holder
    inner = holder[path[0]]
    return {**holder, path[0]: _reshaped(inner, path[1:], reshape) if path[1:] else list(map(reshape, inner))}


class _BetaConversion(Conversion):
    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        differences = _DIFFERENCES.get(resource.kind) if resource.version == "v1beta1" else None
        self._path, self._to_v1, self._from_v1 = differences or ((), dict, dict)

    async def from_stored(self, objects: list[Object], api_version: str) -> list[Object]:
        reshaped = (_reshaped(obj, self._path, self._from_v1) for obj in objects)
        return [{**normalise(self._resource.schema, obj), "apiVersion": api_version} for obj in reshaped]

    async def to_stored(self, obj: Object) -> Object:
        schema = self._resource.types.of_kind(_STORED, self._resource.kind)
        return {**normalise(schema, _reshaped(obj, self._path, self._to_v1)), "apiVersion": _STORED}


class DeviceStrategy(Strategy):
    """For every kind of the group, in every version."""

    deletion = Deletion(returns_object=True)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        if resource.api_version != _STORED:
            self.conversion = _BetaConversion(resource)
