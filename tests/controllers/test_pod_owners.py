"""ReplicaSets, StatefulSets and DaemonSets. The expected values are what kube-controller-manager 1.34 gives."""

import pytest

from tests.support.waiting import until
from tests.support.workloads import (
    bare_pod,
    conditions_of,
    core,
    events_about,
    job,
    names_of,
    next_image,
    reasons_about,
    template,
    workload,
)

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")
UNREADY = {"behavior": {"behavior": "unready"}}
CLAIMS = [
    {
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
]
MILLION = 10**6


def behave(server, pod, behavior):
    server.patch("pods", pod, {"metadata": {"annotations": {"apiserver.test/behavior": behavior}}})


def messages(server, reason):
    return [event["message"] for event in events_about(server, "web") if event["reason"] == reason]


def uids(server):
    return {pod["metadata"]["uid"] for pod in server.list("pods")}


def test_a_replica_set_drops_the_unready_and_then_the_cheapest(apiserver):
    apiserver.apply(workload("ReplicaSet", replicas=4))
    apiserver.wait_for("rs", "web", {"status": {"readyReplicas": 4}})
    pods = names_of(apiserver.list("pods"))
    for name, cost in zip(pods, ("5", "100", "-3", "999"), strict=True):
        apiserver.patch(
            "pods", name, {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}}
        )
    behave(apiserver, pods[3], "unready")
    apiserver.wait_for("rs", "web", {"status": {"readyReplicas": 3}})
    apiserver.patch("rs", "web", {"spec": {"replicas": 1}})
    until(lambda: messages(apiserver, "SuccessfulDelete") == [f"Deleted pod: {pods[each]}" for each in (3, 2, 0)])


def test_a_replication_controller_reports_a_refusal_until_it_ends(apiserver):
    spec = {"replicas": 2, "template": template(priorityClassName="missing")}
    apiserver.apply(core("ReplicationController", "web", spec=spec))
    assert conditions_of(apiserver.wait_for("rc", "web", "ReplicaFailure")) == [
        ("ReplicaFailure", "True", "FailedCreate")
    ]
    apiserver.patch("rc", "web", {"spec": {"template": {"spec": {"priorityClassName": None}}}})
    assert conditions_of(apiserver.wait_for("rc", "web", {"status": {"availableReplicas": 2}})) == []
    until(lambda: reasons_about(apiserver, "web") == {"FailedCreate", "SuccessfulCreate"})
    assert {event["source"]["component"] for event in events_about(apiserver, "web")} == {"replication-controller"}


def test_a_replication_controller_follows_a_changed_selector(apiserver):
    apiserver.apply([bare_pod("other"), core("ReplicationController", "web", spec={"template": template()})])
    apiserver.wait_for("rc", "web", {"status": {"readyReplicas": 1}})
    apiserver.patch("rc", "web", {"spec": {"selector": {"app": "other"}, "template": template("other")}})
    until(
        lambda: (
            [pod["metadata"]["name"] for pod in apiserver.list("pods") if "ownerReferences" in pod["metadata"]]
            == ["other"]
        )
    )


@pytest.mark.parametrize(
    "manifest",
    [
        workload("ReplicaSet", replicas=MILLION),
        workload("StatefulSet", replicas=MILLION, podManagementPolicy="Parallel"),
        job("web", parallelism=MILLION, completions=MILLION),
        job("web", parallelism=10**5, completions=2**31 - 1, completionMode="Indexed"),
    ],
    ids=["ReplicaSet", "StatefulSet", "Job", "Indexed Job"],
)
@pytest.mark.apiserver(nodes=0, controllers="replicaset,statefulset,job,garbage-collector")
def test_an_owner_of_a_million_pods_can_be_watched_and_deleted(apiserver, manifest):
    apiserver.apply(manifest)
    until(lambda: apiserver.list("pods"))
    apiserver.delete(manifest["kind"], "web", propagation="Background")
    until(lambda: not apiserver.list("pods"))


def test_a_stateful_set_waits_for_each_pod_and_leaves_strangers_alone(apiserver):
    stranger = bare_pod("web")
    apiserver.apply([stranger, workload("StatefulSet", replicas=3, pod=UNREADY)])
    apiserver.wait_for("pods", "web-0", {"status": {"phase": "Running"}})
    assert names_of(apiserver.list("pods")) == ["web", "web-0"]
    behave(apiserver, "web-0", "run")
    apiserver.wait_for("pods", "web-1", {"status": {"phase": "Running"}})
    assert names_of(apiserver.list("pods")) == ["web", "web-0", "web-1"]
    assert "ownerReferences" not in apiserver.get("pods", "web")["metadata"]
    until(lambda: messages(apiserver, "SuccessfulCreate")[:1] == ["create Pod web-0 in StatefulSet web successful"])


def test_a_stateful_set_scales_down_from_the_top(apiserver):
    apiserver.apply(workload("StatefulSet", replicas=3, ordinals={"start": 8}))
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 3}})
    apiserver.patch("sts", "web", {"spec": {"replicas": 0}})
    until(lambda: [text.split()[2] for text in messages(apiserver, "SuccessfulDelete")] == ["web-10", "web-9", "web-8"])


def test_pods_below_the_partition_keep_the_old_revision(apiserver):
    apiserver.apply(workload("StatefulSet", replicas=3, updateStrategy={"rollingUpdate": {"partition": 2}}))
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 3}})
    apiserver.patch("sts", "web", next_image())
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 3, "updatedReplicas": 1, "currentReplicas": 2}})
    before = uids(apiserver)
    apiserver.delete("pods", "web-0")
    again = apiserver.wait_for("pods", "web-0", lambda pod: pod["metadata"]["uid"] not in before)
    assert again["spec"]["containers"][0]["image"].endswith(":1")
    apiserver.patch("sts", "web", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
    status = apiserver.wait_for("sts", "web", {"status": {"updatedReplicas": 3, "currentReplicas": 3}})["status"]
    assert status["currentRevision"] == status["updateRevision"]


def test_on_delete_replaces_nothing_and_never_moves_the_current_revision(apiserver):
    apiserver.apply(workload("StatefulSet", updateStrategy={"type": "OnDelete"}))
    first = apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 1}})["status"]["currentRevision"]
    apiserver.patch("sts", "web", next_image())
    assert "updatedReplicas" not in apiserver.wait_for("sts", "web", {"status": {"observedGeneration": 2}})["status"]
    apiserver.delete("pods", "web-0")
    done = apiserver.wait_for("sts", "web", {"status": {"updatedReplicas": 1, "readyReplicas": 1}})
    assert done["status"]["currentRevision"] == first


def test_a_stateful_set_owns_its_claims_while_its_policy_says_so(apiserver):
    policy = "persistentVolumeClaimRetentionPolicy"
    apiserver.apply(workload("StatefulSet", volumeClaimTemplates=CLAIMS, **{policy: {"whenDeleted": "Delete"}}))
    apiserver.wait_for("pvc", "data-web-0", lambda claim: claim["metadata"]["ownerReferences"][0]["name"] == "web")
    apiserver.patch("sts", "web", {"spec": {policy: {"whenDeleted": "Retain"}}})
    apiserver.wait_for("pvc", "data-web-0", lambda claim: "ownerReferences" not in claim["metadata"])


def test_a_pending_pod_gets_a_new_claim_for_a_deleted_one(apiserver):
    apiserver.apply(workload("StatefulSet", volumeClaimTemplates=CLAIMS, pod={"nodeSelector": {"no": "where"}}))
    apiserver.wait_for("pods", "web-0")
    uid = apiserver.get("pvc", "data-web-0")["metadata"]["uid"]
    apiserver.delete("pvc", "data-web-0")
    apiserver.wait_for("pvc", "data-web-0", lambda claim: claim["metadata"]["uid"] != uid)


def test_a_stateful_set_that_is_made_again_takes_its_orphans_as_they_are(apiserver):
    apiserver.apply(workload("StatefulSet", replicas=2))
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 2}})
    before = uids(apiserver)
    apiserver.delete("sts", "web", propagation="Orphan")
    apiserver.wait_for("sts", "web", deleted=True)
    apiserver.apply(workload("StatefulSet", replicas=2))
    apiserver.wait_for("sts", "web", {"status": {"readyReplicas": 2, "updatedReplicas": 2}})
    assert uids(apiserver) == before


def test_a_daemon_set_follows_the_labels_and_taints_of_nodes(apiserver):
    def nodes():
        return sorted(pod["spec"].get("nodeName", "") for pod in apiserver.list("pods"))

    apiserver.apply(workload("DaemonSet", pod={"nodeSelector": {"color": "blue"}}))
    for node in ("node-1", "node-2"):
        apiserver.patch("nodes", node, {"metadata": {"labels": {"color": "blue"}}})
    until(lambda: nodes() == ["node-1", "node-2"])
    apiserver.patch("nodes", "node-1", {"spec": {"taints": [{"key": "busy", "effect": "NoSchedule"}]}})
    apiserver.wait_for("ds", "web", {"status": {"desiredNumberScheduled": 1, "numberMisscheduled": 1}})
    apiserver.patch("nodes", "node-2", {"metadata": {"labels": {"color": "green"}}})
    until(lambda: nodes() == ["node-1"])


def test_a_failed_daemon_is_replaced(apiserver):
    room = {"cpu": "1", "memory": "1Gi", "pods": "9"}
    status = {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    apiserver.apply(core("Node", "by-hand", status=status))
    apiserver.apply(
        workload(
            "DaemonSet",
            pod={"nodeName": "by-hand", "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0},
        )
    )
    [name] = until(lambda: names_of(apiserver.list("pods")))
    apiserver.patch("pods", name, {"status": {"phase": "Failed"}})
    until(lambda: set(names_of(apiserver.list("pods"))) - {name})
    until(lambda: reasons_about(apiserver, "web") == {"SuccessfulCreate", "FailedDaemonPod", "SuccessfulDelete"})


@pytest.mark.parametrize(
    ("limits", "stuck", "pods", "kept"),
    [
        ({"maxUnavailable": 1}, {"numberAvailable": 2, "updatedNumberScheduled": 1}, 3, 2),
        ({"maxUnavailable": 0, "maxSurge": 1}, {"numberAvailable": 3}, 4, 3),
        ({"maxUnavailable": 0, "maxSurge": 3}, {"numberAvailable": 3}, 6, 3),
    ],
)
def test_a_bad_daemon_reaches_no_further_and_its_undo_restarts_no_other(apiserver, limits, stuck, pods, kept):
    apiserver.apply(workload("DaemonSet", updateStrategy={"rollingUpdate": limits}))
    apiserver.wait_for("ds", "web", {"status": {"numberAvailable": 3}})
    before = uids(apiserver)
    apiserver.patch("ds", "web", {"spec": {"template": template(**UNREADY)}})
    apiserver.wait_for("ds", "web", {"status": {"observedGeneration": 2, **stuck}})
    until(lambda: len(uids(apiserver)) == pods)
    apiserver.settle()
    assert apiserver.get("ds", "web")["status"].items() >= stuck.items()
    apiserver.patch("ds", "web", {"spec": {"template": {"metadata": {"annotations": None}}}})
    apiserver.wait_for(
        "ds", "web", {"status": {"observedGeneration": 3, "numberAvailable": 3, "updatedNumberScheduled": 3}}
    )
    until(lambda: len(uids(apiserver)) == 3)
    assert len(before & uids(apiserver)) == kept
    assert sorted(each["revision"] for each in apiserver.list("controllerrevisions")) == [2, 3]


async def test_a_large_rollout_does_not_write_a_status_for_each_pod(cluster):
    changes = cluster.changes_of("replicasets.apps")
    made = await cluster.settled(await cluster.create(workload("ReplicaSet", replicas=200)))
    assert made["status"]["readyReplicas"] == 200
    assert len(changes) < 40
