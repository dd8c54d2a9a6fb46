"""Lets a pod stay for five minutes on a node that is not ready or not reachable, unless it says otherwise."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.placement import NOT_READY_TAINT, UNREACHABLE_TAINT
from apiserver.attributes import Attributes

_TAINTS = (NOT_READY_TAINT, UNREACHABLE_TAINT)
_TOLERATION = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}


class DefaultTolerationSeconds(Plugin):
    async def mutate(self, attributes: Attributes) -> None:
        if attributes.new and not attributes.subresource:
            tolerations = attributes.new["spec"].setdefault("tolerations", [])
            tolerated = {each.get("key") for each in tolerations if each.get("effect", "NoExecute") == "NoExecute"}
            if None not in tolerated:
                tolerations += [{"key": taint, **_TOLERATION} for taint in _TAINTS if taint not in tolerated]
