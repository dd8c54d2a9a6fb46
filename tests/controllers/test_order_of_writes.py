"""What a watcher of a real cluster always sees on the way, as the stories in tests/stories found it."""

from itertools import groupby

import pytest

from apiserver.client.objects import is_deleting
from apiserver.meta.conditions import condition
from apiserver.meta.options import DeleteOptions
from tests.controllers.support import RESOURCES
from tests.support.waiting import eventually
from tests.support.workloads import job, next_image, workload


def in_order(values):
    return [value for value, _ in groupby(values)]


def progress_of(changes):
    return in_order(condition(each, "Progressing").get("reason") for each in changes)


@pytest.mark.parametrize(
    ("owner", "count"),
    [
        (workload("ReplicaSet", replicas=7), "replicas"),
        (workload("StatefulSet", replicas=7, podManagementPolicy="Parallel"), "replicas"),
        (workload("DaemonSet"), "currentNumberScheduled"),
    ],
)
async def test_a_spec_is_observed_before_its_pods_are_counted(cluster, owner, count):
    changes = cluster.changes_of(RESOURCES[owner["kind"]])
    await cluster.settled(await cluster.create(owner))
    assert in_order(each["status"][count] for each in changes if "observedGeneration" in each["status"]) == [0, 7]


async def test_a_smaller_size_is_observed_before_the_pods_are_gone(cluster):
    made = await cluster.settled(await cluster.create(workload("ReplicaSet", replicas=3)))
    changes = cluster.changes_of("replicasets.apps")
    await cluster.change(made, replicas=1)
    assert in_order(each["status"]["replicas"] for each in changes if each["status"]["observedGeneration"] == 2) == [
        3,
        1,
    ]


async def test_a_new_replica_set_is_announced_before_the_old_one_shrinks(cluster):
    strategy = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 1}}
    made = await cluster.settled(await cluster.create(workload("Deployment", replicas=2, strategy=strategy)))
    changes = cluster.changes_of("deployments.apps", "replicasets.apps")
    await cluster.change(made, **next_image()["spec"])
    first = next(each for each in changes if condition(each, "Progressing").get("reason") == "NewReplicaSetCreated")
    assert first["status"]["observedGeneration"] == 1
    sets = [each for each in changes[: changes.index(first)] if each["kind"] == "ReplicaSet"]
    old = [each for each in sets if each["spec"]["template"]["spec"]["containers"][0]["image"].endswith(":1")]
    assert all(each["spec"]["replicas"] == 2 for each in old)


async def test_a_resumed_deployment_says_so_before_it_goes_on(cluster):
    made = await cluster.settled(await cluster.create(workload("Deployment")))
    await cluster.change(made, paused=True)
    changes = cluster.changes_of("deployments.apps")
    await cluster.change(made, paused=False)
    assert progress_of(changes) == ["DeploymentPaused", "DeploymentResumed", "NewReplicaSetAvailable"]


async def test_a_job_that_is_being_deleted_goes_on_counting_its_pods(cluster):
    made = await cluster.settled(await cluster.create(job(pod={"nodeName": "absent"})))
    await cluster.client.delete("jobs.batch", "work", "default", DeleteOptions(propagation="Foreground"))
    held = await cluster.settled(made)
    assert (is_deleting(held), held["status"].get("active"), held["status"]["terminating"]) == (True, None, 1)


async def test_recreate_waits_until_the_old_pods_have_gone(cluster):
    made = workload("Deployment", replicas=2, strategy={"type": "Recreate"}, pod={"nodeName": "absent"})
    await cluster.settled(await cluster.create(made))
    await cluster.change(made, **next_image()["spec"])
    pods = await cluster.client.select("pods", "default")
    for pod in pods:
        await cluster.client.update_status("pods", pod, {"phase": "Succeeded"})
    await cluster.at_rest()
    for pod in pods:
        assert await cluster.count("replicasets.apps") == 1
        await cluster.client.delete("pods", pod["metadata"]["name"], "default", DeleteOptions(grace_seconds=0))
        await cluster.at_rest()
    assert await cluster.count("replicasets.apps") == 2


async def test_a_job_past_its_deadline_fails_though_the_kubelet_is_busy_with_others(cluster):
    made = await cluster.settled(await cluster.create(job(pod={"nodeName": "absent"}, activeDeadlineSeconds=60)))
    cluster.clock.advance(61)
    assert condition(await cluster.settled(made), "FailureTarget")
    end = cluster.supervisor.begin("kubelet")
    (pod,) = await cluster.client.select("pods", "default")
    await cluster.client.update_status("pods", pod, {"phase": "Failed"})
    await eventually(lambda: "job-controller" not in cluster.supervisor.outstanding)
    assert not any("deadline" in name for name in cluster.supervisor.outstanding)
    end()
    assert condition(await cluster.settled(made), "Failed")
