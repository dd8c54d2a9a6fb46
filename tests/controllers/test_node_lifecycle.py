import json

import pytest

from apiserver.controllers import pod_garbage_collector
from tests.support.scheduling import condition, event, place, plain_node, pod
from tests.support.waiting import until
from tests.support.workloads import kubectl, names_of, workload

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")
EVERY_CONTROLLER = pytest.mark.apiserver(nodes=3, controllers="all")
UNREACHABLE = {("unreachable", "NoSchedule"), ("unreachable", "NoExecute")}


def taints(server, name):
    found = server.get("nodes", name)["spec"].get("taints", ())
    return {(taint["key"].removeprefix("node.kubernetes.io/"), taint["effect"]) for taint in found}


def after(server, seconds):
    server.settle()
    server.advance_clock(seconds)
    server.settle()


def running(server, name, **spec):
    server.apply(pod(name, **spec))
    return server.wait_for("pods", name, "Ready")


def is_evicted(server, name):
    return "deletionTimestamp" in server.get("pods", name)["metadata"]


def report(server, name, **statuses):
    patch = {"status": {"conditions": [{"type": kind, "status": status} for kind, status in statuses.items()]}}
    kubectl(server, "patch", "node", name, "--subresource=status", "-p", json.dumps(patch))


def test_a_silent_node_loses_its_pods_step_by_step_and_recovers(apiserver):
    running(apiserver, "web", on="node-1")
    with apiserver.faults.node_down("node-1"):
        after(apiserver, 25)
        assert not taints(apiserver, "node-1")
        after(apiserver, 25)
        until(lambda: taints(apiserver, "node-1") == UNREACHABLE)
        assert condition(apiserver.get("nodes", "node-1"), "Ready")["reason"] == "NodeStatusUnknown"
        assert condition(apiserver.get("pods", "web"), "Ready")["status"] == "False"
        assert event(apiserver, "web", "NodeNotReady")["source"] == {"component": "node-controller"}
        after(apiserver, 270)
        assert not is_evicted(apiserver, "web")
        after(apiserver, 30)
        until(lambda: is_evicted(apiserver, "web"))
        assert condition(apiserver.get("pods", "web"), "DisruptionTarget")["reason"] == "DeletionByTaintManager"
    apiserver.wait_for("pods", "web", deleted=True)
    until(lambda: not taints(apiserver, "node-1"))


def test_one_long_jump_moves_a_workload_off_a_down_node_and_harms_no_other(apiserver):
    apiserver.apply([workload("Deployment", replicas=3), workload("DaemonSet", "agent")])
    apiserver.wait_for("deploy", "web", {"status": {"readyReplicas": 3}})
    apiserver.settle()
    with apiserver.faults.node_down("node-2"):
        after(apiserver, 86400)
        until(lambda: len(apiserver.list("pods", labels="app=web")) == 4)
        [evicted] = [each for each in apiserver.list("pods") if "deletionTimestamp" in each["metadata"]]
        assert (evicted["spec"]["nodeName"], evicted["metadata"]["labels"]["app"]) == ("node-2", "web")
        assert not taints(apiserver, "node-1") | taints(apiserver, "node-3")


def test_a_node_that_returns_in_time_keeps_its_pods(apiserver):
    running(apiserver, "web", on="node-1")
    with apiserver.faults.node_down("node-1"):
        after(apiserver, 100)
        apiserver.wait_for("pods", "web", "Ready=False")
    assert event(apiserver, "web", "TaintManagerEviction")["message"] == "Cancelling deletion of Pod default/web"
    after(apiserver, 1000)
    apiserver.wait_for("pods", "web", "Ready")


@pytest.mark.parametrize("down", [4, 3], ids=["all", "most"])
@pytest.mark.apiserver(nodes=4, controllers="default")
def test_nothing_is_evicted_when_most_of_a_small_cluster_seems_down(apiserver, down):
    running(apiserver, "web", on="node-1")
    for number in range(1, down + 1):
        apiserver.faults.node_down(f"node-{number}")
    after(apiserver, 3600)
    until(lambda: taints(apiserver, "node-1") == {("unreachable", "NoSchedule")})
    assert not is_evicted(apiserver, "web")


def test_a_test_s_own_verdict_stands_and_becomes_taints(apiserver):
    running(apiserver, "web", on="node-1")
    apiserver.patch("nodes", "node-2", {"spec": {"unschedulable": True}})
    report(apiserver, "node-2", DiskPressure="True")
    until(lambda: taints(apiserver, "node-2") == {("unschedulable", "NoSchedule"), ("disk-pressure", "NoSchedule")})
    report(apiserver, "node-1", Ready="False")
    after(apiserver, 200)
    until(lambda: taints(apiserver, "node-1") == {("not-ready", "NoSchedule"), ("not-ready", "NoExecute")})
    assert condition(apiserver.get("nodes", "node-1"), "Ready")["status"] == "False"
    assert condition(apiserver.get("pods", "web"), "Ready")["status"] == "True"


def test_nodes_and_pods_that_are_mere_data_are_left_alone(apiserver):
    made = apiserver.apply(plain_node("data"))
    apiserver.apply([pod("on-data", nodeName="data"), pod("on-nothing", nodeName="nothing")])
    after(apiserver, 86400)
    assert apiserver.get("nodes", "data") == made
    assert not is_evicted(apiserver, "on-data")
    assert not is_evicted(apiserver, "on-nothing")


@EVERY_CONTROLLER
def test_under_all_they_fare_as_in_a_real_cluster(apiserver):
    apiserver.apply([plain_node("data"), pod("on-data", nodeName="data"), pod("on-nothing", nodeName="nothing")])
    until(lambda: not taints(apiserver, "data"))
    after(apiserver, 86400)
    until(lambda: is_evicted(apiserver, "on-data"))
    assert taints(apiserver, "data") == UNREACHABLE
    assert condition(apiserver.get("nodes", "data"), "PIDPressure")["reason"] == "NodeStatusNeverUpdated"
    apiserver.wait_for("pods", "on-nothing", deleted=True)


def test_a_no_execute_taint_evicts_each_pod_when_its_toleration_ends(apiserver):
    tolerant = {"key": "trouble", "operator": "Exists", "effect": "NoExecute"}
    running(apiserver, "none", on="node-1")
    running(apiserver, "brief", on="node-1", tolerations=[{**tolerant, "tolerationSeconds": 600}])
    running(apiserver, "always", on="node-1", tolerations=[tolerant])
    apiserver.advance_clock(1000)
    apiserver.patch("nodes", "node-1", {"spec": {"taints": [{"key": "trouble", "effect": "NoExecute"}]}})
    apiserver.wait_for("pods", "none", deleted=True)
    after(apiserver, 500)
    assert names_of(apiserver.list("pods")) == ["always", "brief"]
    after(apiserver, 100)
    until(lambda: names_of(apiserver.list("pods")) == ["always"])


def test_the_pods_of_a_deleted_node_fail_after_a_quarantine(apiserver):
    held = pod("held", nodeName="data")
    held["metadata"]["finalizers"] = ["example.test/hold"]
    apiserver.apply([plain_node("data"), held])
    apiserver.delete("nodes", "data")
    after(apiserver, 10)
    assert not is_evicted(apiserver, "held")
    after(apiserver, 30)
    failed = apiserver.wait_for("pods", "held", {"metadata": {"deletionGracePeriodSeconds": 0}})
    assert (failed["status"]["phase"], condition(failed, "DisruptionTarget")["reason"]) == ("Failed", "DeletionByPodGC")


def test_a_node_that_is_out_of_service_lets_go_of_its_pods(apiserver):
    running(apiserver, "db", on="node-1")
    with apiserver.faults.node_down("node-1"):
        after(apiserver, 60)
        kubectl(apiserver, "taint", "node", "node-1", "node.kubernetes.io/out-of-service:NoExecute")
        apiserver.wait_for("pods", "db", deleted=True)


def test_the_oldest_finished_pods_go_when_there_are_too_many(apiserver, monkeypatch):
    monkeypatch.setattr(pod_garbage_collector, "MOST_FINISHED", 2)
    for name in ("old", "middle", "new"):
        place(apiserver, pod(name, behavior={"behavior": "succeed"}, restartPolicy="Never"))
        after(apiserver, 20)
    until(lambda: names_of(apiserver.list("pods")) == ["middle", "new"])
