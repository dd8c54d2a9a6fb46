"""DeviceTaintRules, by which an administrator taints devices without their driver."""

from apiserver.apis.conditions import conditions
from apiserver.apis.resource import devices
from apiserver.apis.resource.versions import DeviceStrategy
from apiserver.apis.shared.volume_spec import csi_driver_name
from apiserver.attributes import Attributes
from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, fields, max_items
from apiserver.meta.times import timestamp
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table, age_at, value_at
from apiserver.registry.validation import Validation

_selector = fields(driver=csi_driver_name, pool=devices.any_pool_name, device=names.dns_label)


class DeviceTaintRules(DeviceStrategy):
    generation_fields = ("spec",)
    table = Table(
        NAME,
        Column("Key", value_at("spec.taint.key")),
        Column("Value", value_at("spec.taint.value")),
        Column("Effect", value_at("spec.taint.effect")),
        Column("TimeAdded", age_at("spec.taint.timeAdded")),
        AGE,
    )
    subresources = {"status": Status(fields(conditions=all_of(max_items(8), conditions)))}
    validation = Validation(fields(spec=fields(deviceSelector=_selector, taint=devices.taint)))

    def default(self, obj: Object) -> None:
        obj["spec"]["taint"].setdefault("timeAdded", timestamp(self.context.clock.now()))

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        """A toleration's seconds count from when the taint got its effect."""
        taint, before = obj["spec"]["taint"], old["spec"]["taint"]
        if taint["effect"] != before["effect"] and taint["timeAdded"] == before.get("timeAdded"):
            taint["timeAdded"] = timestamp(attributes.now)


STRATEGY = DeviceTaintRules
