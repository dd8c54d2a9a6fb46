"""What the two controllers that follow a Service's pods have in common."""

from collections.abc import AsyncIterator, Hashable
from typing import NamedTuple

from apiserver.apis.shared.pod.spec import is_finished, is_ready, lasting_containers
from apiserver.client.indexes import by_label, selected
from apiserver.client.objects import is_deleting, key_of, labels_of
from apiserver.client.protocols import Key
from apiserver.client.selection import by_selector, selecting, selector_of
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.turns import give_way

# When the pod or the Service that caused the last update changed. Proxies measure their delay from it.
TRIGGER_TIME = "endpoints.kubernetes.io/last-change-trigger-time"


def selects_pods(service: Object) -> bool:
    return "selector" in service["spec"] and service["spec"].get("type") != "ExternalName"


def _as_endpoint(pod: Object | None) -> tuple[object, ...] | None:
    """All that can change in a pod and matters to its Services. None for a pod that no Service lists."""
    if pod is None or is_finished(pod) or "podIPs" not in pod["status"]:
        return None
    return labels_of(pod), pod["status"]["podIPs"], is_ready(pod), is_deleting(pod)


class Ports(NamedTuple):
    listed: list[Object]
    # Equal for equal lists, and cheap to look up.
    key: str


class PortResolver:
    """Resolves a Service's target ports against a pod. Pods with the same named ports share one result."""

    def __init__(self, service: Object) -> None:
        self._ports = service["spec"].get("ports", ())
        self._targets = {port["targetPort"] for port in self._ports}
        self._resolved: dict[Hashable, Ports] = {}

    def ports_of(self, pod: Object) -> Ports:
        """A port whose named `targetPort` the pod lacks is left out."""
        numbers: dict[tuple[str, str], int] = {}
        for container in lasting_containers(pod["spec"]):
            for declared in container.get("ports", ()):
                if declared.get("name") in self._targets:
                    numbers.setdefault((declared["name"], declared["protocol"]), declared["containerPort"])
        likeness = tuple(numbers.items())
        if likeness not in self._resolved:
            self._resolved[likeness] = self._resolve(numbers)
        return self._resolved[likeness]

    def _resolve(self, numbers: dict[tuple[str, str], int]) -> Ports:
        listed = []
        for port in self._ports:
            target = port["targetPort"]
            number = target if isinstance(target, int) else numbers.get((target, port["protocol"]))
            if number:
                protocols = {name: port[name] for name in ("protocol", "appProtocol") if name in port}
                listed.append({"name": port.get("name", ""), "port": number, **protocols})
        return Ports(listed, repr(listed))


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
        self._by_selector = self.informer.index(by_selector)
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
        for pod in selected(self._pods, service["metadata"]["namespace"], selector_of(service)):
            if "podIPs" in pod["status"] and not is_finished(pod):
                yield pod
            await give_way()

    def queue_services_of(self, pod: Object) -> None:
        for service in selecting(self._by_selector, pod):
            self.queue.add(key_of(service))

    def _on_pod_change(self, old: Object | None, new: Object | None) -> None:
        has_services = self.informer.keys((new or old or {})["metadata"]["namespace"])
        if has_services and _as_endpoint(old) != _as_endpoint(new):
            for pod in filter(None, (old, new)):
                self.queue_services_of(pod)
