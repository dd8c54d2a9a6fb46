"""Work that can never settle is paced, and is never called at rest."""

import base64
import json

import pytest

from apiserver.controllers.namespace import NamespaceController
from tests.support.waiting import eventually
from tests.support.workloads import core, job, workload

REJECTED = {"os": {"name": "windows"}}


def patching(path, value):
    async def answer(request):
        patch = json.dumps([{"op": "add", "path": path, "value": value}])
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}

    return answer


def is_paced(cluster):
    return any("do not last" in name for name in cluster.supervisor.outstanding)


async def paced(cluster):
    await eventually(lambda: is_paced(cluster))
    assert not await cluster.supervisor.until_idle()


async def growth_in_minutes(cluster, resource, minutes):
    await paced(cluster)
    before = await cluster.count(resource)
    for _ in range(minutes):
        cluster.clock.advance(60)
        await paced(cluster)
    return await cluster.count(resource) - before


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
async def test_rejected_pods_are_paced(cluster, kind):
    await cluster.create(workload(kind, replicas=3, pod=REJECTED))
    await paced(cluster)


async def test_a_paced_owner_goes_on_and_comes_to_rest_when_the_cause_has_gone(cluster):
    taint = {"key": "closed", "effect": "NoExecute"}
    await cluster.client.patch("nodes", "node-1", "", {"spec": {"taints": [taint]}})
    await cluster.create(workload("ReplicaSet", replicas=3, pod={"nodeName": "node-1"}))
    await paced(cluster)
    await cluster.client.patch("nodes", "node-1", "", {"spec": {"taints": None}})
    cluster.clock.advance(1)
    await cluster.at_rest()
    assert await cluster.count("pods", fields="status.phase=Running") == 3


async def test_a_selector_that_holds_the_hash_all_but_stops_growing(cluster):
    deployment = workload("Deployment")
    deployment["spec"]["selector"]["matchLabels"]["pod-template-hash"] = "copied"
    deployment["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "copied"
    await cluster.create(deployment)
    assert 3 < await growth_in_minutes(cluster, "replicasets.apps", 20) < 12


async def test_a_template_that_a_webhook_changes_all_but_stops_growing(cluster):
    await cluster.add_webhook("CREATE", "replicasets", patching("/spec/template/spec/hostname", "changed"))
    await cluster.create(workload("Deployment"))
    assert 3 < await growth_in_minutes(cluster, "replicasets.apps", 20) < 12


@pytest.mark.parametrize("owner", [workload("ReplicaSet"), job()], ids=lambda owner: owner["kind"])
async def test_pods_that_a_webhook_relabels_all_but_stop_growing(cluster, owner):
    await cluster.add_webhook("CREATE", "pods", patching("/metadata/labels", {"app": "other"}))
    await cluster.create(owner)
    assert 3 < await growth_in_minutes(cluster, "pods", 20) < 12


async def test_daemon_pods_that_never_look_updated_are_paced(cluster):
    await cluster.add_webhook("CREATE", "pods", patching("/metadata/labels/controller-revision-hash", "other"))
    await cluster.create(workload("DaemonSet"))
    await paced(cluster)


async def test_a_revision_that_a_webhook_changes_is_made_once(cluster):
    await cluster.add_webhook("CREATE", "controllerrevisions", patching("/data/spec/template/spec/hostname", "changed"))
    await cluster.create(workload("StatefulSet"))
    await cluster.at_rest()
    assert await cluster.count("controllerrevisions.apps") == 1


async def test_pods_that_a_user_deletes_are_replaced_at_once(cluster):
    await cluster.create(workload("ReplicaSet"))
    for _ in range(20):
        assert await cluster.supervisor.until_idle(20)
        (pod,) = await cluster.client.select("pods", "default")
        await cluster.client.delete("pods", pod["metadata"]["name"], "default")


async def test_a_lasting_refusal_is_at_rest(cluster):
    await cluster.create(workload("ReplicaSet", pod={"priorityClassName": "missing"}))
    await cluster.wait_for_count(1, "events", fields="reason=FailedCreate")
    await cluster.at_rest()


async def test_a_stuck_namespace_waits_for_a_change(cluster, monkeypatch):
    await cluster.create(core("Namespace", "stuck"))
    await cluster.create({"kind": "ConfigMap", "metadata": {"name": "held", "finalizers": ["a.test/hold"]}}, "stuck")
    await cluster.client.delete("namespaces", "stuck")
    await cluster.at_rest()
    passes = []
    reconcile = NamespaceController.reconcile
    monkeypatch.setattr(NamespaceController, "reconcile", lambda *given: passes.append(1) or reconcile(*given))
    cluster.clock.advance(600)
    await cluster.at_rest()
    assert not passes
    await cluster.client.patch("configmaps", "held", "stuck", {"metadata": {"finalizers": None}})

    async def is_gone():
        return await cluster.client.get("namespaces", "stuck") is None

    await eventually(is_gone)
