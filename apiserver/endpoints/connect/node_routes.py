"""What a simulated node's kubelet answers through nodes/proxy.

The metrics are those of upstream's pkg/kubelet/metrics/collectors/resource_metrics.go.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from apiserver.client.indexes import by_node
from apiserver.codec import json
from apiserver.context import Context
from apiserver.endpoints.messages import TEXT, Response
from apiserver.machines.usage import CPU_SECONDS, running_since
from apiserver.meta import Object, errors
from apiserver.meta.problems import quote
from apiserver.meta.times import epoch_seconds
from apiserver.metrics import Sample
from apiserver.streams.backend import unreachable_service
from apiserver.turns import give_way

_ROUTES = ("/healthz", "/pods", "/metrics/resource")


class _Used(NamedTuple):
    cpu_seconds: float
    memory: float


class _Scrape(msgspec.Struct):
    """A node's counters of CPU seconds when they were last read. None of them may fall."""

    moment: float = 0
    node: float = 0
    # By uid.
    pods: dict[str, float] = {}
    # By the pod's uid and the id of the container's run.
    containers: dict[tuple[str, str], float] = {}


class NodeRoutes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._scrapes: dict[str, _Scrape] = {}

    async def answer(self, node: str, method: str, path: str) -> Response:
        route = path.removesuffix("/")
        if self._context.machines.is_down(node):
            raise unreachable_service(f"the node {node} is down")
        if route not in _ROUTES:
            raise errors.bad_request(f"node {quote(node)} is simulated, and answers only {', '.join(_ROUTES)}")
        if method != "GET":
            return Response(405, b"405: Method Not Allowed", TEXT, [("Allow", "GET")])
        if route == "/healthz":
            return Response(200, b"ok", TEXT)
        informer = self._context.informers.informer("pods")
        await informer.sync()
        pods = informer.index(by_node).objects(node)
        if route == "/pods":
            return Response(200, json.encode(_pod_list(pods)))
        from apiserver.endpoints.exposition import samples_response

        return samples_response(await self._scrape(node, pods))

    async def _scrape(self, node: str, pods: list[Object]) -> list[Sample]:
        before = self._scrapes.get(node, _Scrape())
        scrape = _Scrape(self._context.clock.now(), before.node)
        samples: list[Sample] = []
        node_memory = 0.0
        for pod in pods:
            await give_way()
            if not (usage := self._context.machines.usage_of(pod)):
                continue
            uid = pod["metadata"]["uid"]
            labels = {"namespace": pod["metadata"]["namespace"], "pod": pod["metadata"]["name"]}
            runs = running_since(pod)
            growth = 0.0
            for name, amounts in usage.items():
                run_id, started_at = runs[name]
                start = epoch_seconds(started_at)
                earlier = before.containers.get((uid, run_id), 0)
                # A usage that a test has set counts for the time since the last scrape.
                stated = earlier + amounts["cpu"] * (scrape.moment - max(start, before.moment))
                seconds = max(earlier, float(amounts.get(CPU_SECONDS, stated)))
                scrape.containers[uid, run_id] = seconds
                growth += seconds - earlier
                own = {"container": name, **labels}
                samples += _samples("container", own, _Used(seconds, float(amounts["memory"])))
                samples.append(Sample("container_start_time_seconds", "When it started, since the epoch.", own, start))
            memory = float(sum(amounts["memory"] for amounts in usage.values()))
            scrape.pods[uid] = before.pods.get(uid, 0) + growth
            scrape.node += growth
            node_memory += memory
            samples += _samples("pod", labels, _Used(scrape.pods[uid], memory))
        self._scrapes[node] = scrape
        samples += _samples("node", {}, _Used(scrape.node, node_memory))
        samples.append(Sample("resource_scrape_error", "1 if a container could not be read.", {}, 0))
        return [sample._replace(moment=scrape.moment) for sample in samples]


def _samples(level: str, labels: dict[str, str], used: _Used) -> Iterator[Sample]:
    yield Sample(f"{level}_cpu_usage_seconds_total", "The CPU time that it has used.", labels, used.cpu_seconds)
    yield Sample(f"{level}_memory_working_set_bytes", "The memory that it uses now.", labels, used.memory)


def _pod_list(pods: list[Object]) -> Object:
    items = []
    for pod in pods:
        annotations = {**pod["metadata"].get("annotations", {}), "kubernetes.io/config.source": "api"}
        metadata = {**pod["metadata"], "annotations": annotations}
        items.append({"metadata": metadata, "spec": pod["spec"], "status": pod["status"]})
    return {"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": items or None}
