"""PodMetrics: what each running container uses."""

from apiserver.apis.metrics.samples import in_slices, named_or_all, quantities, sample_of, usage_table
from apiserver.meta import Object
from apiserver.registry.strategy import Strategy


class PodMetrics(Strategy):
    table = usage_table(lambda obj: [container["usage"] for container in obj["containers"]])

    async def computed(self, namespace: str, name: str) -> list[Object]:
        informer = self.context.informers.informer("pods")
        await informer.sync()
        samples = []
        async for pod in in_slices(named_or_all(informer, name, namespace)):
            if usage := self.context.machines.usage_of(pod):
                containers = [{"name": each, "usage": quantities([used])} for each, used in usage.items()]
                samples.append({**sample_of(pod, self.resource, self.context.clock.now()), "containers": containers})
        return samples


STRATEGY = PodMetrics
