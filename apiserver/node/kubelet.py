"""The kubelet of every simulated node: gives each pod a worker, writes its status, and finishes its deletion."""

from functools import partial

from apiserver.apis.shared.pod.spec import is_finished, lasting_containers
from apiserver.client.indexes import by_node
from apiserver.client.objects import is_deleting, key_of, labels_of, needs_final_delete
from apiserver.client.protocols import Key
from apiserver.client.writes import remove
from apiserver.context import Context
from apiserver.controller import Controller
from apiserver.meta import Object
from apiserver.meta.conditions import condition
from apiserver.meta.well_known import CLAIMS, SIMULATED
from apiserver.node import admission
from apiserver.node.addresses import Addresses, host_addresses
from apiserver.node.fleet import Fleet
from apiserver.node.plans import ANNOTATIONS, unknown_annotations
from apiserver.node.pod_states import PodState
from apiserver.node.reports import Refused
from apiserver.node.running_pods import running_pods
from apiserver.node.sources import (
    ACCOUNTS,
    CERTIFICATE_REQUESTS,
    CONFIGMAPS,
    SECRETS,
    TRUST_BUNDLES,
    Sources,
    by_source,
    source_key,
)
from apiserver.node.states import Role
from apiserver.node.status import Snapshot, pod_status
from apiserver.node.streams import PodStreams
from apiserver.node.worker import PodWorker

_SPEC_FIELDS = {
    Role.INIT: "initContainers",
    Role.SIDECAR: "initContainers",
    Role.REGULAR: "containers",
    Role.EPHEMERAL: "ephemeralContainers",
}
_DEFAULT_SCHEDULER = "default-scheduler"
# For a resize that waits for other pods to give up room.
_RETRY_SECONDS = 2


class Kubelet(Controller):
    resource = "pods"
    component = "kubelet"
    field_manager = "kubelet"

    def __init__(self, context: Context) -> None:
        self._machines = context.machines
        pods = running_pods(context)
        self._workers = pods.workers
        self._runtime = pods.runtime
        self._runtime_controllers = pods.runtime.controllers(context)
        # The resourceVersion of this kubelet's last write to each pod. The watch event of that write needs no work.
        self._written: dict[Key, str] = {}
        # The versions that each pod's last pass wrote, and that the informer has yet to bring.
        self._unheard: dict[Key, list[str]] = {}
        # The pods that need a sync although their object has not changed, as after a report of the runtime.
        self._woken: set[Key] = set()
        # Workers whose pods have gone, and whose tasks are still ending.
        self._closing: set[PodWorker] = set()
        super().__init__(context)
        self._by_node = self.informer.index(by_node)
        self._by_source = self.informer.index(by_source)
        self._addresses = Addresses(self.informer)
        self.sources = Sources(context, self.client)
        self._nodes = self.watch("nodes", self._node_changed)
        for resource in filter(context.release.serves, (CONFIGMAPS, SECRETS, CLAIMS, ACCOUNTS, TRUST_BUNDLES)):
            self.watch(resource, partial(self._source_changed, resource))
        if context.release.serves(CERTIFICATE_REQUESTS):
            self.watch(CERTIFICATE_REQUESTS, self._certificate_request_changed)
        self.subscriptions.append(self._machines.subscribe_to_scripts(self._scripts_changed))
        self.subscriptions.append(self._machines.subscribe_to_outages(self._wake_node))

    def start(self) -> None:
        for controller in self._runtime_controllers:
            controller.start()
        for key, worker in self._workers.items():
            worker.owner = self
            self._addresses.promise(key, worker.pod_addresses)
        for key, worker in self._workers.items():
            # A ConfigMap or a Secret may have changed while no kubelet was running.
            worker.sources_changed()
            self.wake(key)
        self._machines.kubelet = PodStreams(self._machines, self._workers, self._nodes)
        super().start()

    async def stop(self) -> None:
        self._machines.kubelet = None
        await super().stop()
        for controller in self._runtime_controllers:
            await controller.stop()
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
        if pod and "nodeName" in pod["spec"] and not (new and self._hear_own_write(new)):
            self.queue.add(key_of(pod))

    def _hear_own_write(self, pod: Object) -> bool:
        """Returns whether this version was written by a pass that has ended and has left nothing to do."""
        key = key_of(pod)
        version = pod["metadata"]["resourceVersion"]
        worker = self._workers.get(key)
        if worker is None or key not in self._written or version not in self._unheard.get(key, ()):
            return False
        if version == self._written[key]:
            del self._unheard[key]
            # One copy serves both the informer and the worker.
            worker.machine.pod = pod
        return worker.machine.pending_resize is None

    def rejection(self, pod: Object) -> Refused | None:
        node = self._nodes.get(pod["spec"]["nodeName"])
        if node is None:
            return None
        refused = admission.unsupported(pod, node)
        # This server's scheduler has made the same checks.
        is_checked = pod["spec"].get("schedulerName") == _DEFAULT_SCHEDULER and condition(pod, "PodScheduled")
        if refused or is_checked or is_deleting(pod):
            return refused
        return admission.rejection(pod, node, self._neighbours(pod))

    def allocate_addresses(self, pod: Object) -> Object | None:
        node = self._nodes.get(pod["spec"]["nodeName"])
        addresses = self._addresses.allocate(pod, node) if node else None
        if addresses:
            self._addresses.promise(key_of(pod), addresses)
        return addresses

    async def forget(self, key: Key) -> None:
        self._written.pop(key, None)
        self._unheard.pop(key, None)
        self._woken.discard(key)
        self._addresses.end_promise(key)
        if worker := self._workers.pop(key, None):
            self._stop_without_object(worker)

    async def reconcile(self, obj: Object) -> None:
        key = key_of(obj)
        node_name = obj["spec"].get("nodeName", "")
        node = self._simulated_node(node_name)
        worker = self._workers.get(key)
        if worker and (node is None or worker.machine.pod["metadata"]["uid"] != obj["metadata"]["uid"]):
            await self.forget(key)
            worker = None
        if node is None or self._machines.is_down(node_name):
            if worker:
                worker.count_as_outstanding()
            return
        if worker is None:
            if is_finished(obj) and "containerStatuses" not in obj["status"]:
                # It never ran here, so it has neither containers nor logs.
                await self._finish_deletion(obj)
                return
            worker = PodWorker(obj, self, self._runtime, {} if "hostIP" in obj["status"] else host_addresses(node))
            self._workers[key] = worker
            worker.start()
        if self._is_own_write(worker, obj):
            worker.machine.pod = obj
        else:
            self._woken.discard(key)
            self._written.pop(key, None)
            self._unheard.pop(key, None)
            self._advance(worker, obj, node)
            self._record_events(worker)
            obj = await self._write_statuses(worker, obj)
        if (due := worker.due) is not None:
            self.queue.requeue_at(key, due)
        if worker.machine.state is PodState.REJECTED:
            await self.forget(key)
        if worker.machine.is_finished and is_finished(obj):
            await self._finish_deletion(obj)

    def _stop_without_object(self, worker: PodWorker) -> None:
        """A pod that was deleted by force has no grace period, but its containers still get SIGTERM before SIGKILL."""
        pod = worker.machine.pod
        if not worker.machine.is_finished and self._simulated_node(pod["spec"]["nodeName"]):
            with worker.changing() as machine:
                machine.stop(grace_seconds=0)
            self._record_events(worker)
            if (due := worker.due) is not None:
                # No pod has this key, so the queue passes it to `forget` again. The old key is free for a new pod.
                worker.key = (pod["metadata"]["namespace"], f"{pod['metadata']['name']}/{pod['metadata']['uid']}")
                self._workers[worker.key] = worker
                self._addresses.promise(worker.key, worker.pod["status"])
                self.queue.requeue_at(worker.key, due)
                return
        worker.close()
        self._closing = {each for each in (*self._closing, worker) if each.has_tasks}

    async def _finish_deletion(self, pod: Object) -> None:
        if needs_final_delete(pod):
            await remove(self.client, self.resource, pod, grace_seconds=0)

    def _simulated_node(self, name: str) -> Object | None:
        node = self._nodes.get(name)
        return node if node is not None and SIMULATED in labels_of(node) else None

    def _is_own_write(self, worker: PodWorker, pod: Object) -> bool:
        key = key_of(pod)
        if key in self._woken or self._written.get(key) != pod["metadata"]["resourceVersion"]:
            return False
        due = worker.due
        return worker.machine.pending_resize is None and (due is None or due > self.clock.now())

    def _advance(self, worker: PodWorker, pod: Object, node: Object) -> None:
        with worker.changing() as machine:
            worker.update(pod, self._pending_resize(worker, pod, node))
            if is_finished(pod):
                # Another writer may have set the final phase.
                machine.stop(grace_seconds=0)
            if worker.problem:
                worker.warn_once("Failed", worker.problem)
            for annotation in unknown_annotations(pod):
                message = f"the annotation {annotation} has no effect: the known ones are {', '.join(ANNOTATIONS)}"
                worker.warn_once("UnknownAnnotation", message)

    def _pending_resize(self, worker: PodWorker, pod: Object, node: Object) -> Refused | None:
        granted = [each.spec.get("resources", {}) for each in (*worker.machine.init, *worker.machine.regular)]
        wanted = [each.get("resources", {}) for each in lasting_containers(pod["spec"])]
        if granted == wanted and worker.machine.resources == pod["spec"].get("resources", {}):
            return None
        pending = admission.pending_resize(pod, node, self._neighbours(pod))
        if pending and pending.reason == "Deferred":
            self.queue.requeue_after(key_of(pod), _RETRY_SECONDS)
        return pending

    def _neighbours(self, pod: Object) -> list[Object]:
        """The other pods that take up room on its node."""
        others = self._by_node.objects(pod["spec"]["nodeName"])
        return [each for each in others if each is not pod and key_of(each) in self._workers and not is_finished(each)]

    async def _write_statuses(self, worker: PodWorker, pod: Object) -> Object:
        """Writes the intermediate statuses that a watcher must see, and then the current one."""
        key = key_of(pod)
        written = None
        while worker.snapshots and not is_finished(pod):
            written = worker.snapshots[0]
            pod = await self._write_status(worker, pod, written)
            worker.snapshots.popleft()
        if is_finished(pod):
            worker.snapshots.clear()
        elif not worker.machine.is_starting:
            present = worker.snapshot()
            if present != written:
                pod = await self._write_status(worker, pod, present)
            worker.changed_at = None
        self._written[key] = pod["metadata"]["resourceVersion"]
        return pod

    async def _write_status(self, worker: PodWorker, pod: Object, snapshot: Snapshot) -> Object:
        machine = worker.machine
        if machine.state is PodState.ADMITTING:
            status = pod["status"]
        else:
            pod_addresses = worker.pod_addresses if snapshot.has_address else {}
            status = {**pod_status(pod, snapshot), **worker.host_addresses, **pod_addresses}
        if worker.problem and not machine.is_finished:
            status = {**status, "reason": "InvalidAnnotation", "message": worker.problem}
        if (release := self.context.release).minor < 33:
            # This version's API keeps status fields whose gate is off, but a kubelet would not report them.
            release.disabled_fields(self.client.resource(self.resource)).drop({"status": status}, pod)
        stored = await self.client.update_status(self.resource, pod, status)
        if stored is not pod:
            self._unheard.setdefault(key_of(pod), []).append(stored["metadata"]["resourceVersion"])
        machine.pod = pod = stored
        if "hostIP" in pod["status"]:
            worker.host_addresses = {}
        if worker.pod_addresses and "podIP" in pod["status"]:
            worker.pod_addresses = {}
            self._addresses.end_promise(key_of(pod))
        return pod

    def _record_events(self, worker: PodWorker) -> None:
        pod = worker.machine.pod
        unrecorded = worker.machine.notices.unrecorded
        for (notice, container), times in unrecorded.items():
            path = f"spec.{_SPEC_FIELDS[container.role]}{{{container.name}}}" if container else ""
            for _ in range(min(times, 10)):
                self.events.record(pod, *notice, field_path=path, host=pod["spec"]["nodeName"])
        unrecorded.clear()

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
                if worker and worker.sources_changed():
                    self.wake(key)

    def _certificate_request_changed(self, old: Object | None, new: Object | None) -> None:
        request = new or old
        if request and (worker := self._workers.get((request["metadata"]["namespace"], request["spec"]["podName"]))):
            worker.certificates_changed()

    def _scripts_changed(self) -> None:
        """Applies them without queueing, so that the test's next step, such as `advance_clock`, comes after that."""
        for key, worker in self._workers.items():
            if worker.scripts_changed():
                self.wake(key)


CONTROLLERS = (Fleet, Kubelet)
