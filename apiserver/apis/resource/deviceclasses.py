"""DeviceClasses."""

from apiserver.apis.resource import devices
from apiserver.meta import Object
from apiserver.meta.checks import fields
from apiserver.meta.problems import Problems
from apiserver.registry.calls import Call
from apiserver.registry.strategy import Strategy

_DEVICE_CLASS = fields(spec=fields(selectors=devices.selectors, config=devices.listing(32, devices.configuration)))
# Its feature is switched off.
_DISABLED_FIELD = "extendedResourceName"


class DeviceClasses(Strategy):
    returns_deleted = True
    generation_fields = ("spec",)

    def prepare_create(self, obj: Object, call: Call) -> None:
        obj["spec"].pop(_DISABLED_FIELD, None)

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        if _DISABLED_FIELD not in old["spec"]:
            obj["spec"].pop(_DISABLED_FIELD, None)

    def validate(self, obj: Object) -> Problems:
        return _DEVICE_CLASS(obj)


STRATEGY = DeviceClasses
