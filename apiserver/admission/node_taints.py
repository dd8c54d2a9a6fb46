"""Keeps pods off a new node until the node controller has seen it ready."""

from apiserver.admission.plugin import Plugin
from apiserver.registry.calls import Attempt

_NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


class TaintNodesByCondition(Plugin):
    async def mutate(self, attempt: Attempt) -> None:
        if attempt.operation == "CREATE" and attempt.new and not attempt.call.subresource:
            taints = attempt.new["spec"].setdefault("taints", [])
            if not any(_NOT_READY.items() <= taint.items() for taint in taints):
                taints.append(dict(_NOT_READY))
