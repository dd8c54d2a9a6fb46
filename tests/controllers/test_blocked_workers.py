"""A webhook that hangs for some workloads holds only those, and a slow one is called for many pods at once."""

import asyncio

import pytest

from apiserver.client import workqueue
from apiserver.meta.options import DeleteOptions
from tests.support.waiting import eventually
from tests.support.workloads import core, job, workload

SEVEN_PODS = [
    workload("ReplicaSet", replicas=7),
    workload("StatefulSet", replicas=7, podManagementPolicy="Parallel"),
    workload("DaemonSet"),
    job(parallelism=7),
]


class Gate:
    """A webhook that holds the requests for which `holds` is true, until it is told to let them through."""

    def __init__(self, holds=lambda request: True):
        self._holds = holds
        self.held = []

    async def __call__(self, request):
        if self._holds(request):
            self.held.append(asyncio.Event())
            await self.held[-1].wait()
        return {"allowed": True}

    def open(self):
        while self.held:
            self.held.pop().set()


def is_slow(request):
    obj = request.get("object") or request["oldObject"]
    return obj["metadata"].get("labels", {}).get("app", "").startswith("slow")


async def test_many_blocked_workloads_hold_no_other(cluster):
    gate = Gate(is_slow)
    await cluster.add_webhook("CREATE", "pods", gate)
    for number in range(30):
        await cluster.create(workload("Deployment", f"slow-{number}", replicas=5))
    await eventually(lambda: len(gate.held) == 30)
    await cluster.create(workload("Deployment"))
    await cluster.wait_for_count(1, "pods", fields="status.phase=Running")
    assert len(gate.held) == 30


@pytest.mark.parametrize("owner", SEVEN_PODS, ids=lambda owner: owner["kind"])
async def test_pods_are_created_in_batches_that_double(cluster, owner):
    gate = Gate()
    await cluster.add_webhook("CREATE", "pods", gate)
    await cluster.create(owner)
    for size in (1, 2, 4):
        await eventually(lambda: len(gate.held) == size)  # noqa: B023
        assert await cluster.count("pods") == size - 1
        gate.open()
    await cluster.wait_for_count(7, "pods")


async def test_the_garbage_collector_passes_a_large_workload_that_is_blocked(cluster):
    gate = Gate(is_slow)
    await cluster.add_webhook("DELETE", "pods", gate)
    await cluster.create(workload("ReplicaSet", "slow", replicas=20))
    await cluster.create(workload("ReplicaSet"))
    await cluster.at_rest()
    await cluster.client.delete("replicasets.apps", "slow", "default", DeleteOptions(propagation="Background"))
    await eventually(lambda: len(gate.held) >= workqueue.MOST_WORKERS_OF_FAMILY)
    await cluster.client.delete("replicasets.apps", "web", "default", DeleteOptions(propagation="Background"))
    await cluster.wait_for_count(0, "pods", labels="app=web")
    assert len(gate.held) == workqueue.MOST_WORKERS_OF_FAMILY
    await cluster.remove_webhook()
    gate.open()
    await cluster.wait_for_count(0, "pods")


async def test_a_blocked_namespace_holds_no_other(cluster):
    gate = Gate(lambda request: request["namespace"] == "slow")
    await cluster.add_webhook("DELETE", "configmaps", gate)
    for name in ("slow", "other"):
        await cluster.create(core("Namespace", name))
        await cluster.create(core("ConfigMap", "settings"), name)
        await cluster.client.delete("namespaces", name)
        await eventually(lambda: gate.held)

    async def is_gone():
        return await cluster.client.get("namespaces", "other") is None

    await eventually(is_gone)
    assert len(gate.held) == 1


async def test_blocked_events_hold_no_others_and_keep_their_order(cluster):
    gate = Gate(lambda request: request["object"]["involvedObject"]["name"] == "slow")
    await cluster.add_webhook("CREATE", "events", gate)
    await cluster.create(workload("ReplicaSet", "slow", replicas=3))
    await eventually(lambda: gate.held)
    await cluster.create(workload("ReplicaSet"))
    await cluster.wait_for_count(1, "events", fields="involvedObject.name=web")
    assert len(gate.held) == 1
    await cluster.remove_webhook()
    gate.open()
    await cluster.at_rest()
    events = await cluster.client.select("events", "default", fields="involvedObject.name=slow")
    versions = [int(event["metadata"]["resourceVersion"]) for event in events]
    assert len(versions) == 3
    assert versions == sorted(versions)
