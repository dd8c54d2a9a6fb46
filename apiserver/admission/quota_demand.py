"""What one write needs of a ResourceQuota."""

from apiserver.admission.refusal import refusal
from apiserver.apis.shared import quota_usage
from apiserver.apis.shared.pod.usage import Amounts, add
from apiserver.attributes import Attributes
from apiserver.meta import Object
from apiserver.meta.features import Features
from apiserver.meta.quantity import Quantity, parse_quantity


class Demand:
    def __init__(self, attributes: Attributes, features: Features, extended: Amounts) -> None:
        """`extended` is what a new ResourceClaim uses of extended resources."""
        self._features = features
        assert attributes.new
        self._attributes = attributes
        self._obj = attributes.new
        self._resource = attributes.resource.name
        self._whole = quota_usage.usage_of(self._resource, attributes.new, attributes.now) | extended
        before = quota_usage.usage_of(self._resource, attributes.old, attributes.now) if attributes.old else {}
        self._growth = add(self._whole, {name: Quantity(-had.value, had.notation) for name, had in before.items()})

    def usage_with(self, quota: Object) -> dict[str, str]:
        """The entries of the quota's `status.used` that the write raises. Raises a 403 if it does not fit."""
        attributes = self._attributes
        title = quota["metadata"]["name"]
        status = quota["status"]
        tracked = [
            name for name in status.get("hard", ()) if quota_usage.is_tracked(self._resource, name, self._features)
        ]
        if not tracked or not quota_usage.is_in_scope(quota, self._obj):
            return {}
        was_counted = attributes.old is not None and quota_usage.is_in_scope(quota, attributes.old)
        if self._resource == "pods":
            if was_counted and not attributes.subresource:
                return {}
            if unstated := quota_usage.unstated(self._obj["spec"], tracked):
                raise refusal(attributes, f"failed quota: {title}: must specify {'; '.join(unstated)}")
        if unknown := sorted(set(tracked) - status.get("used", {}).keys()):
            raise refusal(attributes, f"status unknown for quota: {title}, resources: {','.join(unknown)}")
        needed = self._growth if was_counted else self._whole
        wanted = {name: needed[name] for name in tracked if name in needed and needed[name].value > 0}
        used = {name: parse_quantity(status["used"][name]) for name in wanted}
        hard = {name: parse_quantity(status["hard"][name]) for name in wanted}
        total = add(used, wanted)
        if over := sorted(name for name in wanted if total[name].value > hard[name].value):
            parts = {"requested": wanted, "used": used, "limited": hard}
            figures = ", ".join(f"{label}: {_spelled(amounts, over)}" for label, amounts in parts.items())
            raise refusal(attributes, f"exceeded quota: {title}, {figures}")
        return {name: str(amount) for name, amount in total.items()}


def _spelled(amounts: Amounts, names: list[str]) -> str:
    return ",".join(f"{name}={amounts[name]}" for name in names)
