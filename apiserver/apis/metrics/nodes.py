"""NodeMetrics: what the pods of each simulated node use together."""

from apiserver.apis.metrics.samples import in_slices, named_or_all, quantities, sample_of, usage_table
from apiserver.client.indexes import by_node
from apiserver.client.objects import labels_of
from apiserver.meta import Object
from apiserver.meta.well_known import SIMULATED
from apiserver.registry.strategy import Strategy


class NodeMetrics(Strategy):
    table = usage_table(lambda obj: [obj["usage"]])

    async def computed(self, namespace: str, name: str) -> list[Object]:
        informers = self.context.informers
        machines = self.context.machines
        nodes = informers.informer("nodes")
        pods_by_node = informers.informer("pods").index(by_node)
        await informers.sync()
        samples = []
        async for node in in_slices(named_or_all(nodes, name)):
            own_name = node["metadata"]["name"]
            if SIMULATED not in labels_of(node) or machines.is_down(own_name):
                continue
            usages = [used for pod in pods_by_node.objects(own_name) for used in machines.usage_of(pod).values()]
            samples.append({**sample_of(node, self.resource, self.context.clock.now()), "usage": quantities(usages)})
        return samples


STRATEGY = NodeMetrics
