"""DeviceClasses."""

from apiserver.apis.resource import devices
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.checks import fields
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.validation import Validation

_DEVICE_CLASS = fields(spec=fields(selectors=devices.selectors, config=devices.listing(32, devices.configuration)))
# Its feature is switched off.
_DISABLED_FIELD = "extendedResourceName"


class DeviceClasses(Strategy):
    generation_fields = ("spec",)
    validation = Validation(_DEVICE_CLASS)
    deletion = Deletion(returns_object=True)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        obj["spec"].pop(_DISABLED_FIELD, None)

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        if _DISABLED_FIELD not in old["spec"]:
            obj["spec"].pop(_DISABLED_FIELD, None)


STRATEGY = DeviceClasses
