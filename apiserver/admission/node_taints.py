"""Keeps pods off a new node until the node controller has seen it ready."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.placement import NOT_READY_TAINT
from apiserver.attributes import Attributes

_NOT_READY = {"key": NOT_READY_TAINT, "effect": "NoSchedule"}


class TaintNodesByCondition(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        if attributes.operation == "CREATE" and attributes.new and not attributes.subresource:
            taints = attributes.new["spec"].setdefault("taints", [])
            if not any(_NOT_READY.items() <= taint.items() for taint in taints):
                taints.append(dict(_NOT_READY))
