import pytest

from tests.support.waiting import until
from tests.support.workloads import bare_pod, core, kubectl, workload

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
WEB = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}


def sized(cpu):
    return [{"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}]


def why_pending(server, name):
    return server.wait_for("pods", name, "PodScheduled=False")["status"]["conditions"][0]["message"]


def test_pods_run_with_addresses_of_their_own_and_go_when_deleted(apiserver):
    apiserver.apply([bare_pod(f"p{number}") for number in range(6)])
    pods = [apiserver.wait_for("pods", f"p{number}", "Ready") for number in range(6)]
    assert len({pod["status"]["podIP"] for pod in pods}) == 6
    assert sorted(pod["spec"]["nodeName"][-1] for pod in pods) == list("112233")
    kubectl(apiserver, "delete", "pods", "--all")
    assert apiserver.list("pods") == []


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"containers": sized("33")}, "3 Insufficient cpu"),
        ({"nodeSelector": {"disk": "ssd"}}, "3 node(s) didn't match Pod's node affinity/selector"),
        ({"affinity": {"podAffinity": {REQUIRED: [WEB]}}}, "3 node(s) didn't match pod affinity rules"),
        (
            {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "b"}}]},
            'persistentvolumeclaim "b" not found',
        ),
    ],
)
def test_a_pod_that_fits_nowhere_says_why(apiserver, spec, why):
    apiserver.apply(bare_pod("lone", **spec))
    assert why_pending(apiserver, "lone").startswith(f"0/3 nodes are available: {why}.")


def test_a_waiting_pod_takes_the_room_that_another_leaves(apiserver):
    pinned = {"containers": sized("20"), "nodeSelector": {HOSTNAME: "node-2"}}
    apiserver.apply(bare_pod("first", **pinned))
    apiserver.wait_for("pods", "first", "Ready")
    apiserver.apply(bare_pod("second", **pinned))
    assert "1 Insufficient cpu" in why_pending(apiserver, "second")
    apiserver.delete("pods", "first")
    assert apiserver.wait_for("pods", "second", "Ready")["spec"]["nodeName"] == "node-2"


def test_taints_keep_off_the_pods_that_do_not_tolerate_them(apiserver):
    kubectl(apiserver, "taint", "nodes", "--all", "gpu=yes:NoSchedule")
    apiserver.apply([bare_pod("plain"), bare_pod("hardy", tolerations=[{"key": "gpu", "operator": "Exists"}])])
    apiserver.wait_for("pods", "hardy", "Ready")
    assert "3 node(s) had untolerated taint(s)" in why_pending(apiserver, "plain")


def test_anti_affinity_spreads_pods_and_a_new_node_takes_the_one_left_over(apiserver):
    apiserver.apply(workload("Deployment", replicas=4, pod={"affinity": {"podAntiAffinity": {REQUIRED: [WEB]}}}))
    apiserver.wait_for("deploy", "web", {"status": {"readyReplicas": 3, "replicas": 4}})
    node = core("Node", "extra")
    node["metadata"]["labels"] = {"apiserver.test/simulated": "true", HOSTNAME: "extra"}
    apiserver.apply(node)
    apiserver.wait_for("deploy", "web", {"status": {"readyReplicas": 4}})
    assert len({pod["spec"]["nodeName"] for pod in apiserver.list("pods")}) == 4
    apiserver.delete("nodes", "extra")
    until(lambda: not apiserver.list("pods", fields="spec.nodeName=extra"))
