"""What the two controllers that follow a Service's pods have in common."""

import asyncio
from collections.abc import AsyncIterator

from apiserver.apis.shared.pod.spec import is_finished, is_ready, lasting_containers
from apiserver.client.indexes import by_label, label_values, selected
from apiserver.client.objects import is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.selectors import from_object

# When the pod or the Service that caused the last update changed. Proxies measure their delay from it.
TRIGGER_TIME = "endpoints.kubernetes.io/last-change-trigger-time"
_PODS_IN_ONE_TURN = 1000


def selects_pods(service: Object) -> bool:
    return "selector" in service["spec"] and service["spec"].get("type") != "ExternalName"


def _by_selector(service: Object) -> list[str]:
    """A pod must have every label of the selector, so any one of them finds the Service."""
    first = list(service["spec"].get("selector", {}).items())[:1]
    return label_values(service["metadata"]["namespace"], first)


def _as_endpoint(pod: Object | None) -> tuple[object, ...] | None:
    """All that can change in a pod and matters to its Services. None for a pod that no Service lists."""
    if pod is None or is_finished(pod) or "podIPs" not in pod["status"]:
        return None
    return labels_of(pod), pod["status"]["podIPs"], is_ready(pod), is_deleting(pod)


def ports_of(service: Object, pod: Object) -> list[Object]:
    """The Service's ports with the pod's numbers. One whose named target the pod lacks is left out."""
    ports = []
    for port in service["spec"].get("ports", ()):
        if number := _target_number(port, pod):
            protocols = {name: port[name] for name in ("protocol", "appProtocol") if name in port}
            ports.append({"name": port.get("name", ""), "port": number, **protocols})
    return ports


def _target_number(port: Object, pod: Object) -> int | None:
    target = port["targetPort"]
    if isinstance(target, int):
        return target
    for container in lasting_containers(pod["spec"]):
        for declared in container.get("ports", ()):
            if declared.get("name") == target and declared["protocol"] == port["protocol"]:
                return int(declared["containerPort"])
    return None


def counts_as_ready(service: Object, pod: Object) -> bool:
    return bool(service["spec"].get("publishNotReadyAddresses")) or (is_ready(pod) and not is_deleting(pod))


def whereabouts(service: Object, pod: Object) -> Object:
    spec = pod["spec"]
    found: Object = {}
    if "hostname" in spec and spec.get("subdomain") == service["metadata"]["name"]:
        found["hostname"] = spec["hostname"]
    if "nodeName" in spec:
        found["nodeName"] = spec["nodeName"]
    namespace, name = key_of(pod)
    found["targetRef"] = {"kind": "Pod", "namespace": namespace, "name": name, "uid": pod["metadata"]["uid"]}
    return found


def inherited_labels(service: Object) -> dict[str, str]:
    headless = {"service.kubernetes.io/headless": ""} if service["spec"].get("clusterIP") == "None" else {}
    return {**labels_of(service), **headless}


class ServiceController(Controller):
    """A pod wakes only the Services that select it, and only by a change that they can see."""

    resource = "services"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._by_selector = self.informer.index(_by_selector)
        self._pods = self.informers.informer("pods")
        self._pods.index(by_label)
        self.watch("pods", self._on_pod_change)
        # By Service, the latest change of readiness that has been written.
        self._last_triggers: dict[Key, str] = {}

    async def forget(self, key: Key) -> None:
        self._last_triggers.pop(key, None)

    def trigger_time(self, service: Object, pods: list[Object]) -> dict[str, str]:
        """The annotation for this update. It has none unless the Service is new or a pod's readiness has changed."""
        created = service["metadata"]["creationTimestamp"]
        changes = [condition(pod, "Ready").get("lastTransitionTime") or "" for pod in pods]
        known = self._last_triggers.get(key_of(service))
        self._last_triggers[key_of(service)] = max([known or "", *changes])
        if known is None:
            return {TRIGGER_TIME: created}
        unwritten = [moment for moment in changes if moment > known]
        return {TRIGGER_TIME: min(unwritten)} if unwritten else {}

    async def pods_of(self, service: Object) -> AsyncIterator[Object]:
        """The selected pods that have an address and have not finished."""
        selector = from_object({"matchLabels": service["spec"]["selector"]})
        for count, pod in enumerate(selected(self._pods, service["metadata"]["namespace"], selector), 1):
            if "podIPs" in pod["status"] and not is_finished(pod):
                yield pod
            if count % _PODS_IN_ONE_TURN == 0:
                await asyncio.sleep(0)

    def queue_services_of(self, pod: Object) -> None:
        for value in by_label(pod):
            for service in self._by_selector.objects(value):
                if service["spec"]["selector"].items() <= labels_of(pod).items():
                    self.queue.add(key_of(service))

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        if _as_endpoint(old) != _as_endpoint(new):
            for pod in filter(None, (old, new)):
                self.queue_services_of(pod)
