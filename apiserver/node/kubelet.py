"""The kubelet of every simulated node: gives each pod a worker, writes its status, and finishes its deletion."""

import re
from functools import partial
from itertools import chain

from apiserver.apis.shared.pod.spec import is_finished, lasting_containers
from apiserver.client.indexes import by_node
from apiserver.client.machines import SIMULATED
from apiserver.client.objects import is_deleting, key_of, labels_of, needs_final_delete
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.times import timestamp
from apiserver.meta.well_known import CLAIMS
from apiserver.node import admission
from apiserver.node.addresses import Addresses, host_addresses
from apiserver.node.fleet import Fleet
from apiserver.node.machine import MOST_CONTAINERS, TOO_MANY_CONTAINERS
from apiserver.node.plans import ANNOTATIONS, is_helm_test, unknown_annotations
from apiserver.node.reports import Refused
from apiserver.node.running_pods import running_pods
from apiserver.node.sources import ACCOUNTS, CONFIGMAPS, SECRETS, Sources, by_source, source_key
from apiserver.node.states import Role
from apiserver.node.status import pod_status
from apiserver.node.streams import PodStreams
from apiserver.node.volumes import mount_failures
from apiserver.node.worker import PodWorker

_SPEC_FIELDS = {
    Role.INIT: "initContainers",
    Role.SIDECAR: "initContainers",
    Role.REGULAR: "containers",
    Role.EPHEMERAL: "ephemeralContainers",
}
# For a pod that waits for others to give up an address, or room.
_RETRY_SECONDS = 2


class Kubelet(Controller):
    resource = "pods"
    component = "kubelet"
    field_manager = "kubelet"

    def __init__(self, context: Context) -> None:
        self._machines = context.machines
        pods = running_pods(context)
        self._workers = pods.workers
        self._make_sandbox = pods.make_sandbox
        # The version of each pod that this kubelet wrote last, so that the echo of its write costs nothing.
        self._written: dict[Key, str] = {}
        # The pods that have news other than a change of their object.
        self._woken: set[Key] = set()
        # Workers whose pods have gone, and whose tasks are still ending.
        self._closing: set[PodWorker] = set()
        super().__init__(context)
        self._by_node = self.informer.index(by_node)
        self._by_source = self.informer.index(by_source)
        self._addresses = Addresses(self.informer)
        self.sources = Sources(context, self.client)
        self._nodes = self.watch("nodes", self._node_changed)
        for resource in (CONFIGMAPS, SECRETS, CLAIMS, ACCOUNTS):
            self.watch(resource, partial(self._source_changed, resource))
        self.subscriptions.append(self._machines.subscribe_to_scripts(self._scripts_changed))
        self.subscriptions.append(self._machines.subscribe_to_outages(self._wake_node))

    def start(self) -> None:
        for key, worker in self._workers.items():
            worker.owner = self
            self._addresses.promise(key, worker.addresses)
            self.wake(key)
        self._machines.kubelet = PodStreams(self._machines, self._workers, self._nodes)
        super().start()

    async def stop(self) -> None:
        self._machines.kubelet = None
        await super().stop()
        for worker in self._closing:
            await worker.wait_closed()
        if self.context.config.etcd:
            # Another server may take over, and run these pods anew.
            await self._machines.shut_down()

    def wake(self, key: Key) -> None:
        self._woken.add(key)
        self.queue.add(key)

    def on_change(self, old: Object | None, new: Object | None) -> None:
        pod = new or old
        if pod and "nodeName" in pod["spec"]:
            self.queue.add(key_of(pod))

    async def forget(self, key: Key) -> None:
        self._written.pop(key, None)
        self._woken.discard(key)
        self._addresses.end_promise(key)
        if worker := self._workers.pop(key, None):
            worker.close()
            self._closing = {each for each in (*self._closing, worker) if not each.is_closed}

    async def reconcile(self, obj: Object) -> None:
        key = key_of(obj)
        node_name = obj["spec"].get("nodeName", "")
        node = self._nodes.get(node_name)
        worker = self._workers.get(key)
        is_simulated = node is not None and SIMULATED in labels_of(node)
        if worker and (not is_simulated or worker.machine.pod["metadata"]["uid"] != obj["metadata"]["uid"]):
            await self.forget(key)
            worker = None
        if node is None or not is_simulated or self._machines.is_down(node_name):
            return
        if worker is None:
            if is_finished(obj) and "containerStatuses" not in obj["status"]:
                # It never ran here, so it has neither containers nor logs.
                await self._finish_deletion(obj)
                return
            if await self._reject(obj, node):
                return
            worker = await self._new_worker(obj)
            self._workers[key] = worker
        if self._is_echo(worker, obj):
            worker.machine.pod = obj
        else:
            self._woken.discard(key)
            self._written.pop(key, None)
            self._advance(worker, obj, node)
            self._record_events(worker)
            if not is_finished(obj):
                obj = await self._write_status(worker, obj)
        if (due := worker.due) is not None:
            self.queue.requeue_at(key, due)
        if worker.machine.is_finished:
            await self._finish_deletion(obj)

    async def _new_worker(self, pod: Object) -> PodWorker:
        if self._make_sandbox and is_helm_test(pod) and (service := await self._service_named_by(pod)):
            # It could only fail, and a chart that comes from `helm create` has such a test.
            worker = PodWorker(pod, self, None)
            worker.warn_once("Simulated", f"this test does not run, since no pod can reach the Service {service}")
            return worker
        return PodWorker(pod, self, self._make_sandbox)

    async def _service_named_by(self, pod: Object) -> str:
        commands = [(*each.get("command", ()), *each.get("args", ())) for each in lasting_containers(pod["spec"])]
        words = set(re.findall(r"[a-z0-9-]+", " ".join(chain(*commands))))
        services = await self.client.select("services", pod["metadata"]["namespace"])
        return min(words.intersection(each["metadata"]["name"] for each in services) - {"kubernetes"}, default="")

    async def _finish_deletion(self, pod: Object) -> None:
        if needs_final_delete(pod):
            await remove(self.client, self.resource, pod, grace_seconds=0)

    def _is_echo(self, worker: PodWorker, pod: Object) -> bool:
        key = key_of(pod)
        if key in self._woken or self._written.get(key) != pod["metadata"]["resourceVersion"]:
            return False
        is_waiting = not worker.machine.has_sandbox or worker.machine.pending_resize is not None
        due = worker.due
        return not is_waiting and (due is None or due > self.clock.now())

    def _advance(self, worker: PodWorker, pod: Object, node: Object) -> None:
        with worker.changing() as machine:
            worker.update(pod, self._pending_resize(worker, pod, node))
            if is_finished(pod):
                # Someone else may have said so.
                machine.stop(grace_seconds=0)
            if worker.problem:
                worker.warn_once("Failed", worker.problem)
            for annotation in unknown_annotations(pod):
                message = f"the annotation {annotation} has no effect: the known ones are {', '.join(ANNOTATIONS)}"
                worker.warn_once("UnknownAnnotation", message)
            if not machine.has_sandbox and machine.stop_by is None and not worker.problem:
                machine.has_sandbox = self._prepare_sandbox(worker, node)

    def _pending_resize(self, worker: PodWorker, pod: Object, node: Object) -> Refused | None:
        granted = [each.spec.get("resources", {}) for each in (*worker.machine.init, *worker.machine.regular)]
        if granted == [each.get("resources", {}) for each in lasting_containers(pod["spec"])]:
            return None
        pending = admission.pending_resize(pod, node, self._neighbours(pod))
        if pending and pending.reason == "Deferred":
            self.queue.requeue_after(key_of(pod), _RETRY_SECONDS)
        return pending

    def _neighbours(self, pod: Object) -> list[Object]:
        """The other pods that take up room on its node."""
        others = self._by_node.objects(pod["spec"]["nodeName"])
        return [each for each in others if each is not pod and key_of(each) in self._workers and not is_finished(each)]

    def _prepare_sandbox(self, worker: PodWorker, node: Object) -> bool:
        pod = worker.machine.pod
        if "hostIP" not in pod["status"]:
            worker.addresses.update(host_addresses(node))
        failures = mount_failures(pod, self.sources)
        for failure in failures:
            worker.warn_once("FailedMount", failure)
        if failures:
            return False
        for name in self.sources.missing_pull_secrets(pod):
            message = f"Unable to retrieve some image pull secrets ({name}): pulling the image may not succeed"
            worker.warn_once("FailedToRetrieveImagePullSecret", message)
        if why := admission.sandbox_failure(pod):
            worker.warn_once("FailedCreatePodSandBox", f"Failed to create pod sandbox: {why}")
            return False
        if "podIP" in pod["status"]:
            return True
        addresses = self._addresses.allocate(pod, node)
        if addresses is None:
            worker.warn_once("FailedCreatePodSandBox", "no IP addresses available in the node's range")
            self.queue.requeue_after(key_of(pod), _RETRY_SECONDS)
            return False
        worker.addresses.update(addresses)
        self._addresses.promise(key_of(pod), addresses)
        return True

    async def _write_status(self, worker: PodWorker, pod: Object) -> Object:
        key = key_of(pod)
        machine = worker.machine
        status = {**pod_status(machine, worker.changed_at or machine.now), **worker.addresses}
        if worker.problem:
            shown = status if machine.has_sandbox else pod["status"]
            status = {**shown, "reason": "InvalidAnnotation", "message": worker.problem}
        pod = await self.client.update_status(self.resource, pod, status)
        machine.pod = pod
        self._written[key] = pod["metadata"]["resourceVersion"]
        worker.changed_at = None
        worker.addresses = {}
        self._addresses.end_promise(key)
        return pod

    async def _reject(self, pod: Object, node: Object) -> bool:
        """Fails a new pod that cannot run here. Returns whether it has."""
        if "startTime" in pod["status"] or is_finished(pod):
            return False
        refused = admission.unsupported(pod, node)
        if len(lasting_containers(pod["spec"])) > MOST_CONTAINERS:
            refused = TOO_MANY_CONTAINERS
        elif not refused and not is_deleting(pod) and not condition(pod, "PodScheduled"):
            # A pod that a scheduler placed has passed the same checks there.
            refused = admission.rejection(pod, node, self._neighbours(pod))
        if refused is None:
            return False
        failed = {
            "observedGeneration": pod["metadata"].get("generation", 0),
            "phase": "Failed",
            "reason": refused.reason,
            "message": f"Pod was rejected: {refused.message}",
            "startTime": timestamp(self.clock.now()),
        }
        await self.client.update_status(self.resource, pod, {**pod["status"], **failed})
        self.events.warning(pod, refused.reason, refused.message, host=node["metadata"]["name"])
        return True

    def _record_events(self, worker: PodWorker) -> None:
        pod = worker.machine.pod
        for notice, container in worker.machine.notices:
            path = f"spec.{_SPEC_FIELDS[container.role]}{{{container.name}}}" if container else ""
            self.events.record(pod, *notice, field_path=path, host=pod["spec"]["nodeName"])
        worker.machine.notices.clear()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        was_simulated = old is not None and SIMULATED in labels_of(old)
        is_simulated = new is not None and SIMULATED in labels_of(new)
        if was_simulated != is_simulated and (node := new or old):
            self._wake_node(node["metadata"]["name"])

    def _wake_node(self, name: str) -> None:
        for key in self._by_node.keys(name):
            self.wake(key)

    def _source_changed(self, resource: str, old: Object | None, new: Object | None) -> None:
        if obj := new or old:
            for key in self._by_source.keys(source_key(resource, *key_of(obj))):
                worker = self._workers.get(key)
                if worker and worker.follows_sources:
                    worker.sources_changed()
                    self.wake(key)

    def _scripts_changed(self) -> None:
        """At once, so that the test's next step, such as a jump of the clock, comes after it."""
        for key, worker in self._workers.items():
            if worker.scripts_changed():
                self.wake(key)


CONTROLLERS = (Fleet, Kubelet)
