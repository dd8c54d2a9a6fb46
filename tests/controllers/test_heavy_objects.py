"""What one accepted object makes the controllers, the scheduler and the kubelet do is bounded, and ends."""

import asyncio

import pytest

from apiserver.meta import pacing
from tests.support.workloads import bare_pod, core, events_about

pytestmark = pytest.mark.apiserver(nodes=2, controllers="default,endpoints")


def test_a_loop_of_the_servers_own_writes_lets_others_run(apiserver, monkeypatch):
    monkeypatch.setattr(pacing, "_TURN_SECONDS", -1)

    async def write_many():
        client = apiserver._client
        order = []
        asyncio.get_running_loop().call_soon(order.append, "other")
        for name in "abc":
            await client.create("configmaps", {"metadata": {"namespace": "default", "name": name}})
            order.append(name)
        return order

    assert apiserver._thread.run(write_many()) == ["a", "other", "b", "c"]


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
