"""What the controllers of workloads do with the fields that feature gates bring."""

import pytest

from apiserver.client.objects import is_deleting
from tests.controllers.support import cluster_of
from tests.support.workloads import job, names_of, next_image, workload

UNREADY = {"metadata": {"annotations": {"apiserver.test/behavior": "unready"}}}


@pytest.mark.parametrize(("version", "count"), [("1.34", None), ("1.35", 2)])
async def test_terminating_pods_are_counted_until_they_have_ended(tmp_path, version, count):
    async with cluster_of(tmp_path, nodes=1, kubernetes_version=version) as cluster:
        deployment = await cluster.create(workload("Deployment", replicas=3, pod={"nodeName": "absent"}))
        await cluster.at_rest()
        status = (await cluster.change(deployment, replicas=1))["status"]
        assert (status["replicas"], status.get("terminatingReplicas")) == (1, count)
        for pod in filter(is_deleting, await cluster.client.select("pods", "default")):
            await cluster.client.update_status("pods", pod, {"phase": "Failed"})
        assert (await cluster.settled(deployment))["status"].get("terminatingReplicas") == (count and 0)


async def unready_pods(cluster):
    pods = await cluster.client.select("pods", "default")
    return names_of(pod for pod in pods if pod["metadata"].get("annotations"))


@pytest.mark.parametrize(
    ("version", "rolling", "replaced"),
    [
        ("1.36", {"maxUnavailable": 3}, ["web-4"]),
        ("1.37", {"maxUnavailable": 3}, ["web-2", "web-3", "web-4"]),
        ("1.37", {"maxUnavailable": "50%"}, ["web-3", "web-4"]),
        ("1.37", {"maxUnavailable": "1%"}, ["web-4"]),
        ("1.37", {"maxUnavailable": 3, "partition": 3}, ["web-3", "web-4"]),
    ],
)
async def test_a_stateful_set_replaces_as_many_pods_as_may_be_unavailable(tmp_path, version, rolling, replaced):
    made = workload(
        "StatefulSet", replicas=5, podManagementPolicy="Parallel", updateStrategy={"rollingUpdate": rolling}
    )
    async with cluster_of(tmp_path, nodes=1, kubernetes_version=version) as cluster:
        await cluster.settled(await cluster.create(made))
        await cluster.change(made, template=UNREADY)
        assert await unready_pods(cluster) == replaced


async def test_an_ordered_stateful_set_deletes_several_pods_and_creates_one_at_a_time(tmp_path):
    made = workload("StatefulSet", replicas=4, updateStrategy={"rollingUpdate": {"maxUnavailable": 2}})
    async with cluster_of(tmp_path, nodes=1, kubernetes_version="1.37") as cluster:
        await cluster.settled(await cluster.create(made))
        await cluster.change(made, template=UNREADY)
        assert (await unready_pods(cluster), await cluster.count("pods")) == (["web-2"], 3)


@pytest.mark.parametrize(("version", "updated"), [("1.34", 0), ("1.37", 2)])
async def test_an_outdated_pod_that_is_never_ready_holds_a_rollout_up_before_1_37(tmp_path, version, updated):
    made = workload(
        "StatefulSet", replicas=2, podManagementPolicy="Parallel", pod={"behavior": {"behavior": "unready"}}
    )
    gates = {"MaxUnavailableStatefulSet": True}
    async with cluster_of(tmp_path, nodes=1, kubernetes_version=version, feature_gates=gates) as cluster:
        await cluster.settled(await cluster.create(made))
        assert (await cluster.change(made, **next_image()["spec"]))["status"].get("updatedReplicas", 0) == updated


@pytest.mark.parametrize(("version", "keeps_start"), [("1.35", True), ("1.36", False)])
async def test_a_suspended_job_loses_its_start_time_by_the_gate(tmp_path, version, keeps_start):
    async with cluster_of(tmp_path, nodes=1, kubernetes_version=version) as cluster:
        made = await cluster.settled(await cluster.create(job(pod={"behavior": {"behavior": "run"}})))
        assert ("startTime" in (await cluster.change(made, suspend=True))["status"]) == keeps_start
        assert "startTime" in (await cluster.change(made, suspend=False))["status"]


async def test_a_resumed_job_makes_its_pods_from_the_changed_template(tmp_path):
    container = {"name": "app", "image": "example.test/app:1", "resources": {"requests": {"cpu": "2"}}}
    change = {"spec": {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": "node-2"}}}
    async with cluster_of(tmp_path, nodes=2, kubernetes_version="1.36") as cluster:
        made = await cluster.settled(await cluster.create(job(pod={"behavior": {"behavior": "run"}})))
        await cluster.change(made, suspend=True)
        await cluster.change(made, suspend=False, template=change)
        (pod,) = await cluster.client.select("pods", "default")
        assert (pod["spec"]["nodeName"], pod["spec"]["containers"][0]["resources"]) == (
            "node-2",
            container["resources"],
        )
