import pytest

from tests.support.waiting import until
from tests.support.workloads import bare_pod, core, kubectl, names_of, run, workload

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def images(server):
    return sorted(pod["spec"]["containers"][0]["image"][-1] for pod in server.list("pods"))


@pytest.mark.parametrize(
    "manifest",
    [
        workload("Deployment", replicas=3),
        workload("Deployment", replicas=3, strategy={"type": "Recreate"}),
        workload("StatefulSet", replicas=3),
        workload("StatefulSet", replicas=3, podManagementPolicy="Parallel"),
        workload("DaemonSet"),
        workload("DaemonSet", updateStrategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_kubectl_rolls_a_workload_out_and_back(apiserver, manifest):
    target = f"{manifest['kind'].lower()}/web"

    def rolls_out_to(version):
        kubectl(apiserver, "rollout", "status", target)
        until(lambda: images(apiserver) == [version] * 3)

    apiserver.apply(manifest)
    rolls_out_to("1")
    kubectl(apiserver, "set", "image", target, "app=example.test/app:2")
    rolls_out_to("2")
    kubectl(apiserver, "rollout", "undo", target)
    rolls_out_to("1")
    assert kubectl(apiserver, "rollout", "history", target).split()[-4:] == ["2", "<none>", "3", "<none>"]
    kubectl(apiserver, "delete", target, "--cascade=foreground")
    assert apiserver.list("pods") == []


def test_a_bad_rollout_keeps_the_old_pods_and_times_out(apiserver):
    apiserver.apply(workload("Deployment", replicas=4))
    apiserver.wait_for("deploy", "web", {"status": {"availableReplicas": 4}})
    apiserver.apply(workload("Deployment", replicas=4, pod={"behavior": {"behavior": "image-pull-error"}}))
    apiserver.wait_for("deploy", "web", {"status": {"replicas": 5, "updatedReplicas": 2, "availableReplicas": 3}})
    apiserver.advance_clock(601)
    stuck = apiserver.wait_for("deploy", "web", "Progressing=False")["status"]
    assert (stuck["availableReplicas"], stuck["conditions"][1]["reason"]) == (3, "ProgressDeadlineExceeded")


def test_a_paused_deployment_scales_but_does_not_roll(apiserver):
    apiserver.apply(workload("Deployment"))
    apiserver.wait_for("deploy", "web", {"status": {"availableReplicas": 1}})
    kubectl(apiserver, "rollout", "pause", "deploy/web")
    kubectl(apiserver, "set", "image", "deploy/web", "app=example.test/app:2")
    kubectl(apiserver, "scale", "deploy/web", "--replicas=2")
    apiserver.wait_for("deploy", "web", {"status": {"availableReplicas": 2}})
    assert images(apiserver) == ["1", "1"]
    kubectl(apiserver, "rollout", "resume", "deploy/web")
    until(lambda: images(apiserver) == ["2", "2"])


def test_a_pod_is_available_only_after_min_ready_seconds(apiserver):
    apiserver.apply(workload("Deployment", minReadySeconds=300))
    assert "availableReplicas" not in apiserver.wait_for("deploy", "web", {"status": {"readyReplicas": 1}})["status"]
    apiserver.advance_clock(301)
    apiserver.wait_for("deploy", "web", {"status": {"availableReplicas": 1}})


def test_a_replica_set_adopts_and_releases_pods(apiserver):
    apiserver.apply([bare_pod("web")])
    apiserver.apply(workload("ReplicaSet"))
    apiserver.wait_for("pods", "web", lambda pod: pod["metadata"]["ownerReferences"])
    assert names_of(apiserver.list("pods")) == ["web"]
    apiserver.patch("pods", "web", {"metadata": {"labels": {"app": "other"}}})
    apiserver.wait_for("pods", "web", lambda pod: "ownerReferences" not in pod["metadata"])
    until(lambda: len(apiserver.list("pods")) == 2)


def test_a_refused_pod_shows_on_its_deployment(apiserver):
    apiserver.apply(workload("Deployment", pod={"priorityClassName": "missing"}))
    failure = apiserver.wait_for("deploy", "web", "ReplicaFailure")["status"]["conditions"][-1]
    assert "missing" in failure["message"]
    assert {event["reason"] for event in apiserver.list("events", fields="type=Warning")} == {"FailedCreate"}


def test_a_stateful_set_keeps_its_claims_unless_told_not_to(apiserver):
    claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
    apiserver.apply(workload("StatefulSet", replicas=3, volumeClaimTemplates=claims))
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 3}})
    apiserver.patch("sts", "web", {"spec": {"replicas": 2}})
    apiserver.wait_for("pods", "web-2", deleted=True)
    apiserver.patch("sts", "web", {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}})
    apiserver.patch("sts", "web", {"spec": {"replicas": 1}})
    apiserver.wait_for("pvc", "data-web-1", deleted=True)
    assert names_of(apiserver.list("pvc")) == ["data-web-0", "data-web-2"]
    until(lambda: len(apiserver.list("pv")) == 2)


def test_a_claim_takes_the_smallest_volume_that_fits_and_leaves_it_released(apiserver):
    for name, size in (("tiny", "1Mi"), ("small", "2Gi"), ("large", "9Gi")):
        spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": size}, "hostPath": {"path": "/data"}}
        apiserver.apply(core("PersistentVolume", name, spec=spec))
    apiserver.apply(core("PersistentVolumeClaim", "data", spec=CLAIM))
    assert apiserver.wait_for("pvc", "data", {"status": {"phase": "Bound"}})["spec"]["volumeName"] == "small"
    apiserver.delete("pvc", "data")
    apiserver.wait_for("pv", "small", {"status": {"phase": "Released"}})


def test_a_service_lists_its_ready_pods(apiserver):
    def ready():
        slices = apiserver.list("endpointslices", labels="kubernetes.io/service-name=web")
        return sorted(each["conditions"]["ready"] for found in slices for each in found["endpoints"] or ())

    apiserver.apply(core("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}))
    apiserver.apply(workload("StatefulSet", replicas=2))
    until(lambda: ready() == [True, True])
    apiserver.patch("pods", "web-1", {"metadata": {"annotations": {"apiserver.test/behavior": "unready"}}})
    until(lambda: ready() == [False, True])
    [subset] = apiserver.wait_for("endpoints", "web", lambda got: got["subsets"][0]["notReadyAddresses"])["subsets"]
    assert subset["addresses"][0]["ip"] == apiserver.get("pods", "web-0")["status"]["podIP"]
    apiserver.delete("services", "web")
    apiserver.wait_for("endpoints", "web", deleted=True)


def test_a_drain_honours_a_budget_and_moves_the_pods(apiserver):
    apiserver.apply([workload("Deployment", replicas=3), workload("DaemonSet", "agent")])
    kubectl(apiserver, "create", "pdb", "web", "--selector=app=web", "--max-unavailable=1")
    apiserver.wait_for("pdb", "web", {"status": {"disruptionsAllowed": 1, "expectedPods": 3, "currentHealthy": 3}})
    kubectl(apiserver, "drain", "node-1", "--ignore-daemonsets")
    kubectl(apiserver, "wait", "deploy/web", "--for=jsonpath={.status.readyReplicas}=3")
    assert [name[:5] for name in names_of(apiserver.list("pods", fields="spec.nodeName=node-1"))] == ["agent"]


def test_helm_waits_for_its_chart_and_the_namespace_goes_with_all_in_it(apiserver, tmp_path):
    run(apiserver, "helm", "create", "web", cwd=tmp_path)
    run(apiserver, "helm", "install", "web", "./web", "--wait", "-n", "shop", "--create-namespace", cwd=tmp_path)
    assert [pod["status"]["phase"] for pod in apiserver.list("pods", "shop")] == ["Running"]
    kubectl(apiserver, "delete", "namespace", "shop")
    assert apiserver.list("pods") == apiserver.list("secrets") == []
