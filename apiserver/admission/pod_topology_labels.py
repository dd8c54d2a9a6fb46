"""Copies a node's zone and region to the pods that are bound to it, so that they can read them as their own labels."""

from apiserver.admission.plugin import Plugin
from apiserver.apis.shared.placement import REGION, ZONE
from apiserver.attributes import Attributes
from apiserver.client.objects import labels_of
from apiserver.context import Context

# Kubernetes 1.33 copies these, which no node has by itself.
_LABELS_OF_1_33 = ("topology.k8s.io/zone", "topology.k8s.io/region")


class PodTopologyLabels(Plugin):
    @classmethod
    def is_wanted(cls, context: Context) -> bool:
        return context.release.has("PodTopologyLabelsAdmission")

    async def mutate(self, attributes: Attributes) -> None:
        obj = attributes.new
        if not obj or attributes.operation != "CREATE":
            return
        if not attributes.subresource:
            node_name = obj["spec"].get("nodeName")
        elif attributes.subresource == "binding" and obj["target"].get("kind") == "Node":
            node_name = obj["target"].get("name")
        else:
            return
        node = await self.context.client.recent("nodes", node_name) if node_name else None
        for key in (ZONE, REGION) if self.context.release.minor > 33 else _LABELS_OF_1_33:
            if node and key in labels_of(node):
                obj["metadata"].setdefault("labels", {})[key] = labels_of(node)[key]
