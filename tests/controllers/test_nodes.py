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


@pytest.mark.parametrize(
    ("behavior", "policy", "shown"),
    [
        ("crash", "Always", "0/1 CrashLoopBackOff"),
        ("crash", "Never", "0/1 Error"),
        ("succeed", "OnFailure", "0/1 Completed"),
        ("unready", "Always", "0/1 Running"),
        ("image-pull-error", "Always", "0/1 ImagePullBackOff"),
        ("explode", "Always", "0/1 InvalidAnnotation"),
    ],
)
def test_an_annotation_makes_a_pod_misbehave(apiserver, behavior, policy, shown):
    apiserver.apply(bare_pod("odd", behavior={"behavior": behavior}, restartPolicy=policy))
    until(lambda: kubectl(apiserver, "get", "pod", "odd", "--no-headers").split()[1:3] == shown.split())


def test_a_pod_crashes_after_its_time_and_restarts_ever_more_slowly(apiserver):
    def restarts(count):
        apiserver.wait_for("pods", "odd", lambda pod: pod["status"]["containerStatuses"][0]["restartCount"] == count)

    apiserver.apply(bare_pod("odd", behavior={"behavior": "crash", "run-seconds": "100"}))
    apiserver.wait_for("pods", "odd", "Ready")
    apiserver.advance_clock(100)
    restarts(1)
    apiserver.advance_clock(10 + 20 + 40)
    restarts(4)


def test_a_test_sets_what_the_logs_say(apiserver):
    apiserver.apply([bare_pod("quiet"), bare_pod("loud", behavior={"logs": "one\ntwo\n"})])
    apiserver.wait_for("pods", "quiet", "Ready")
    assert kubectl(apiserver, "logs", "quiet") == ""
    assert kubectl(apiserver, "logs", "loud", "--tail=1") == "two\n"
    apiserver.set_logs("quiet", "hello\n")
    assert kubectl(apiserver, "logs", "quiet") == "hello\n"
