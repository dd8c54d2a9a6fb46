"""What one accepted object makes the controllers, the scheduler and the kubelet do is bounded, and ends."""

import asyncio

import pytest

from apiserver import turns
from apiserver.controllers.cronjob.timetable import Timetable
from apiserver.controllers.deployment.status import StatusDraft
from tests.support.workloads import bare_pod, core, events_about

pytestmark = pytest.mark.apiserver(nodes=2, controllers="default,endpoints")
LARGEST = 2**31 - 1


def test_a_loop_of_the_servers_own_writes_lets_others_run(apiserver, monkeypatch):
    monkeypatch.setattr(turns, "_SLICE_SECONDS", -1)

    async def write_many():
        client = apiserver._client
        order = []
        asyncio.get_running_loop().call_soon(order.append, "other")
        for name in "abc":
            await client.create("configmaps", {"metadata": {"namespace": "default", "name": name}})
            order.append(name)
        return order

    order = apiserver._thread.run(write_many())
    assert order.index("other") < order.index("b")


def test_many_named_ports_get_their_numbers(apiserver):
    numbers = range(1, 1001)
    declared = [{"name": f"p{number}", "containerPort": number + 5000} for number in numbers]
    ports = [{"name": f"p{number}", "port": number, "targetPort": f"p{number}"} for number in numbers]
    apiserver.apply(bare_pod("web", containers=[{"name": "app", "image": "app", "ports": declared}]))
    apiserver.apply(core("Service", "web", spec={"selector": {"app": "web"}, "ports": ports}))
    endpoints = apiserver.wait_for("endpoints", "web", lambda it: it.get("subsets"))
    found = {port["name"]: port["port"] for port in endpoints["subsets"][0]["ports"]}
    assert found == {f"p{number}": number + 5000 for number in numbers}


@pytest.mark.apiserver(nodes=50)
def test_a_pod_with_too_many_rules_says_so(apiserver):
    def preferring(name, count):
        terms = [{"matchExpressions": [{"key": f"k{number}", "operator": "Exists"}]} for number in range(count)]
        wishes = [{"weight": 1, "preference": term} for term in terms]
        return bare_pod(name, affinity={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wishes}})

    apiserver.apply([preferring("over", 501), preferring("under", 450)])
    apiserver.wait_for("pods", "under", lambda it: "nodeName" in it["spec"])
    apiserver.settle(quiet=0)
    assert "nodeName" not in apiserver.get("pods", "over")["spec"]
    assert "on 50 nodes this scheduler takes at most 1000" in events_about(apiserver, "over")[0]["message"]


@pytest.mark.parametrize(("last", "jobs"), [("0001-01-01T00:00:01Z", 1), ("9999-12-31T23:59:59Z", 0)])
def test_a_cron_job_may_have_last_run_at_any_time(last, jobs):
    spec = {"schedule": "* * * * *", "timeZone": "America/New_York"}
    timetable = Timetable({"spec": spec, "status": {"lastScheduleTime": last}}, now=1_800_000_030)
    assert timetable.latest_due() == (1_800_000_000 if jobs else None)
    assert timetable.upcoming() > 1_800_000_030


def test_a_restart_count_stops_at_the_largest_number(apiserver):
    state = {"name": "app", "image": "app", "restartCount": LARGEST, "state": {"running": {}}}
    ready = {"type": "PodReadyToStartContainers", "status": "True"}
    apiserver.apply(bare_pod("old", nodeName="late", behavior={"behavior": "crash"}))
    status = {"startTime": "2020-01-01T00:00:00Z", "conditions": [ready], "containerStatuses": [state]}
    apiserver.patch("pods", "old", {"status": status})
    add_node(apiserver, "late")
    pod = apiserver.wait_for("pods", "old", lambda it: "waiting" in it["status"]["containerStatuses"][0]["state"])
    assert pod["status"]["containerStatuses"][0]["restartCount"] == LARGEST


def test_a_deployments_counts_stop_at_the_largest_number():
    deployment = {
        "metadata": {},
        "spec": {"replicas": LARGEST, "progressDeadlineSeconds": 600, "strategy": {}},
        "status": {},
    }
    replica_set = {"spec": {"replicas": LARGEST}, "status": {"replicas": LARGEST}}
    draft = StatusDraft(deployment, now=0)
    draft.count(replica_set, [replica_set])
    assert (draft.status["replicas"], draft.status["unavailableReplicas"]) == (LARGEST, LARGEST)


def test_a_pod_runs_on_a_node_whose_address_is_none(apiserver):
    addresses = [{"type": "InternalIP", "address": "unknown"}, {"type": "InternalIP", "address": "192.0.2.7"}]
    apiserver.patch("nodes", "node-1", {"status": {"addresses": addresses}})
    apiserver.apply(bare_pod("web", nodeName="node-1"))
    pod = apiserver.wait_for("pods", "web", lambda it: it["status"]["phase"] == "Running")
    assert pod["status"]["hostIP"] == "192.0.2.7"


def add_node(server, name):
    labels = server.get("nodes", "node-1")["metadata"]["labels"]
    server.apply({**core("Node", name), "metadata": {"name": name, "labels": labels}})
