"""DeviceClasses."""

from apiserver.apis.resource import devices
from apiserver.apis.resource.versions import DeviceStrategy
from apiserver.apis.shared.pod.usage import is_extended
from apiserver.meta.checks import fields, holds
from apiserver.registry.validation import Validation

_SPEC = fields(
    selectors=devices.selectors,
    config=devices.listing(32, devices.configuration),
    extendedResourceName=holds(is_extended, "must be a valid extended resource name"),
)


class DeviceClasses(DeviceStrategy):
    generation_fields = ("spec",)
    validation = Validation(fields(spec=_SPEC))


STRATEGY = DeviceClasses
