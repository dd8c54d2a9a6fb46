"""The simulated nodes themselves: how they are described, and what happens when one is down."""

import pytest

from apiserver.config import StartupError
from apiserver.testing import ApiError, ApiServer
from tests.node.support import container, pod, try_kubectl
from tests.support.workloads import workload

GPU = {"name": "gpu", "labels": {"zone": "b"}, "taints": ["gpu=yes:NoSchedule"], "capacity": {"example.test/gpu": 2}}


def renewal(server, name):
    return server.wait_for("leases", name, namespace="kube-node-lease")["spec"]["renewTime"]


@pytest.mark.apiserver(nodes=[{"capacity": {"cpu": 0.5}}, GPU], controllers="default")
def test_each_node_can_have_its_own_labels_taints_and_capacity(apiserver):
    gpu, plain = apiserver.list("nodes")
    assert (plain["metadata"]["name"], plain["status"]["allocatable"]["cpu"]) == ("node-1", "500m")
    assert gpu["metadata"]["labels"]["zone"] == "b"
    assert gpu["spec"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    wants = container(resources={"limits": {"example.test/gpu": "1"}})
    apiserver.apply(pod("p", wants, tolerations=[{"key": "gpu", "operator": "Exists"}]))
    assert apiserver.wait_for("pods", "p", "Ready")["spec"]["nodeName"] == "gpu"


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        ([{"label": {}}], "unknown field `label`"),
        ([{"name": "node-2"}, {}], "same name"),
        ([{"taints": ["a=b"]}], "effect"),
        ([{"capacity": {"cpu": "plenty"}}], "quantit"),
    ],
)
def test_a_description_that_makes_no_sense_is_refused(nodes, why):
    with pytest.raises(StartupError, match=why), ApiServer(nodes=nodes):
        pass


@pytest.mark.apiserver(nodes=2)
def test_a_node_that_is_down_neither_beats_nor_reports_until_it_is_back(apiserver):
    apiserver.apply(pod("old", nodeName="node-1"))
    apiserver.wait_for("pods", "old", "Ready")
    with apiserver.faults.node_down("node-1"):
        apiserver.delete("pods", "old")
        apiserver.apply([pod("new", nodeName="node-1"), pod("elsewhere", nodeName="node-2")])
        apiserver.wait_for("pods", "elsewhere", "Ready")
        before = {name: renewal(apiserver, name) for name in ("node-1", "node-2")}
        apiserver.advance_clock(3600)
        is_renewed = lambda lease: lease["spec"]["renewTime"][:13] > before["node-2"][:13]  # noqa: E731
        apiserver.wait_for("leases", "node-2", is_renewed, namespace="kube-node-lease")
        assert renewal(apiserver, "node-1") == before["node-1"]
        assert "startTime" not in apiserver.get("pods", "new")["status"]
        assert b"node-1 is down" in try_kubectl(apiserver, "logs", "old").stderr
    apiserver.wait_for("leases", "node-1", is_renewed, namespace="kube-node-lease")
    apiserver.wait_for("pods", "old", deleted=True)
    apiserver.wait_for("pods", "new", "Ready")


@pytest.mark.apiserver(nodes=1)
def test_only_a_simulated_node_can_be_taken_down(apiserver):
    with pytest.raises(ApiError, match="no simulated node 'node-9'"):
        apiserver.faults.node_down("node-9")


@pytest.mark.apiserver(nodes=2, controllers="default")
def test_a_deleted_node_does_not_come_back_with_a_restart(apiserver):
    apiserver.delete("nodes", "node-2")
    apiserver.faults.restart()
    assert [node["metadata"]["name"] for node in apiserver.list("nodes")] == ["node-1"]


@pytest.mark.apiserver(nodes=1, controllers="default")
def test_a_node_goes_down_only_after_the_pods_that_were_just_asked_for_have_started(apiserver):
    apiserver.apply(workload("Deployment", replicas=3))
    with apiserver.faults.node_down("node-1"):
        assert [each["status"]["phase"] for each in apiserver.list("pods")] == ["Running"] * 3
