"""The expected values are what kube-controller-manager 1.34 gives."""

import random

import pytest

from apiserver.controllers.deployment import sizes
from tests.support.waiting import until
from tests.support.workloads import conditions_of, events_about, kubectl, next_image, reasons_about, template, workload

on_nodes = pytest.mark.apiserver(nodes=3, controllers="default")
PREFIX = "deployment.kubernetes.io/"
BROKEN = {"spec": {"template": {"metadata": {"annotations": {"apiserver.test/behavior": "image-pull-error"}}}}}
AVAILABLE = ("Available", "True", "MinimumReplicasAvailable")
COMPLETE = ("Progressing", "True", "NewReplicaSetAvailable")


def rolled_out(server):
    def is_done(deployment):
        status = deployment["status"]
        is_seen = status["observedGeneration"] == deployment["metadata"]["generation"]
        return is_seen and COMPLETE in conditions_of(deployment) and status["replicas"] == status["updatedReplicas"]

    return server.wait_for("deploy", "web", is_done)


def replica_sets(server):
    return sorted(server.list("rs"), key=lambda each: int(each["metadata"]["annotations"][PREFIX + "revision"]))


@on_nodes
@pytest.mark.parametrize(
    ("strategy", "steps"),
    [
        ("RollingUpdate", ["up 0 2", "up 0 1", "down 2 1", "up 1 2", "down 1 0"]),
        ("Recreate", ["up 0 2", "down 2 0", "up 0 2"]),
    ],
)
def test_a_rollout_tells_each_step_and_raises_the_generation_once(apiserver, strategy, steps):
    def told():
        messages = (event["message"].split() for event in events_about(apiserver, "web"))
        return [f"{words[1]} {words[-3]} {words[-1]}" for words in messages]

    apiserver.apply(workload("Deployment", replicas=2, strategy={"type": strategy}))
    assert rolled_out(apiserver)["metadata"]["generation"] == 1
    apiserver.patch("deploy", "web", next_image())
    done = rolled_out(apiserver)
    assert (done["metadata"]["generation"], done["metadata"]["annotations"]) == (2, {PREFIX + "revision": "2"})
    assert conditions_of(done) == [AVAILABLE, COMPLETE]
    until(lambda: told() == steps)
    old = replica_sets(apiserver)[0]["metadata"]["name"]
    until(lambda: reasons_about(apiserver, old) == {"SuccessfulCreate", "SuccessfulDelete"})
    assert {event["source"]["component"] for event in events_about(apiserver, old)} == {"replicaset-controller"}


@on_nodes
def test_recreate_waits_until_the_old_pods_are_gone(apiserver):
    apiserver.apply(workload("Deployment", strategy={"type": "Recreate"}, pod={"nodeName": "no-kubelet"}))
    [pod] = until(lambda: apiserver.list("pods"))
    apiserver.patch("deploy", "web", next_image())
    apiserver.wait_for(
        "deploy", "web", lambda it: it["status"]["observedGeneration"] == 2 and "replicas" not in it["status"]
    )
    assert len(apiserver.list("rs")) == 1
    apiserver.delete("pods", pod["metadata"]["name"], grace_seconds=0)
    until(lambda: len(apiserver.list("rs")) == 2)


@on_nodes
def test_scaling_in_a_stuck_rollout_keeps_the_proportions(apiserver):
    apiserver.apply(
        workload("Deployment", replicas=5, strategy={"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 1}})
    )
    rolled_out(apiserver)
    apiserver.patch("deploy", "web", BROKEN)
    apiserver.wait_for("deploy", "web", {"status": {"replicas": 7, "updatedReplicas": 3, "availableReplicas": 4}})
    apiserver.patch("deploy", "web", {"spec": {"replicas": 10}})
    apiserver.wait_for("deploy", "web", {"status": {"replicas": 12}})
    assert [each["spec"]["replicas"] for each in replica_sets(apiserver)] == [7, 5]


@on_nodes
def test_an_undo_renumbers_the_old_set(apiserver):
    apiserver.apply(workload("Deployment"))
    rolled_out(apiserver)
    apiserver.patch("deploy", "web", {**BROKEN, "metadata": {"annotations": {"team": "a"}}})
    apiserver.wait_for("deploy", "web", {"status": {"replicas": 2}})
    kubectl(apiserver, "rollout", "undo", "deploy/web")
    rolled_out(apiserver)
    broken, restored = (each["metadata"]["annotations"] for each in replica_sets(apiserver))
    assert (broken[PREFIX + "revision"], broken["team"]) == ("2", "a")
    assert (restored[PREFIX + "revision"], restored[PREFIX + "revision-history"]) == ("3", "1")


@on_nodes
def test_a_set_with_the_same_template_is_adopted_whatever_its_hash(apiserver):
    found = workload("ReplicaSet", template=template())
    found["metadata"] |= {"name": "web-5d4f", "labels": {"app": "web"}, "annotations": {PREFIX + "revision": "7"}}
    found["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = "5d4f"
    apiserver.apply([found, workload("Deployment")])
    assert rolled_out(apiserver)["metadata"]["annotations"][PREFIX + "revision"] == "7"
    assert len(apiserver.list("rs")) == 1


@on_nodes
def test_no_history_is_kept_beyond_the_limit(apiserver):
    apiserver.apply(workload("Deployment", revisionHistoryLimit=0))
    rolled_out(apiserver)
    apiserver.patch("deploy", "web", next_image())
    until(lambda: [each["metadata"]["annotations"][PREFIX + "revision"] for each in apiserver.list("rs")] == ["2"])


@on_nodes
def test_time_spent_paused_does_not_count_towards_the_deadline(apiserver):
    apiserver.apply(workload("Deployment", paused=True, pod={"behavior": {"behavior": "unready"}}))
    paused = apiserver.wait_for("deploy", "web", "Progressing=Unknown")
    assert [each[0] for each in conditions_of(paused)] == ["Progressing", "Available"]
    assert apiserver.list("rs") == []
    apiserver.advance_clock(1000)
    apiserver.patch("deploy", "web", {"spec": {"paused": False}})
    resumed = apiserver.wait_for("deploy", "web", {"status": {"updatedReplicas": 1}})
    assert ("Progressing", "True", "ReplicaSetUpdated") in conditions_of(resumed)


@on_nodes
def test_without_a_deadline_there_is_no_progressing_condition(apiserver):
    apiserver.apply(workload("Deployment", progressDeadlineSeconds=2**31 - 1))
    assert conditions_of(apiserver.wait_for("deploy", "web", "Available")) == [AVAILABLE]


def sized(replicas, available):
    return {"metadata": {}, "spec": {"replicas": replicas}, "status": {"availableReplicas": available}}


@pytest.mark.parametrize("seed", range(3))
def test_a_rolling_update_ends_and_keeps_within_its_margins(seed):
    chance = random.Random(seed)
    for _ in range(100):
        wanted = chance.randint(1, 30)
        margins = {name: chance.choice([0, 1, 3, "1%", "25%", "100%"]) for name in ("maxSurge", "maxUnavailable")}
        deployment = {"spec": {"replicas": wanted, "strategy": {"rollingUpdate": margins}}}
        old, new, available = wanted, 0, 0
        for _ in range(20 * wanted + 20):
            # An old set's status lags, and still shows the pods that it has been told to drop.
            before = [sized(old, wanted)]
            new = sizes.next_new_size(deployment, sized(new, available), before)
            assert new + old <= wanted + sizes.max_surge(deployment)
            [old] = sizes.next_old_sizes(deployment, sized(new, available), before)
            assert available + old >= wanted - sizes.max_unavailable(deployment)
            available = chance.randint(available, new)
        assert (old, new) == (0, wanted)


@on_nodes
def test_a_deployment_with_the_longest_name_gets_its_pods(apiserver):
    deployment = workload("Deployment")
    deployment["metadata"]["name"] = "w" * 253
    apiserver.apply(deployment)
    apiserver.wait_for("deploy", "w" * 253, {"status": {"readyReplicas": 1}})


@on_nodes
def test_a_jump_past_a_pods_slow_start_and_the_deadline_is_never_reported_as_a_timeout(apiserver):
    apiserver.script(labels="app=web", ready_seconds=300)
    since = apiserver.apply(workload("Deployment", replicas=3))["metadata"]["resourceVersion"]
    apiserver.settle()
    apiserver.advance_clock(1000)
    rolled_out(apiserver)
    path = f"/apis/apps/v1/deployments?watch=true&timeoutSeconds=1&resourceVersion={since}"
    history = kubectl(apiserver, "get", "--raw", path)
    assert "NewReplicaSetAvailable" in history
    assert "ProgressDeadlineExceeded" not in history
