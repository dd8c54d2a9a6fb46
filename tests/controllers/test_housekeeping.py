import pytest

from apiserver.config import StartupError
from apiserver.testing import ApiServer
from tests.support.etcd import running_etcd
from tests.support.serving import served
from tests.support.waiting import eventually, until
from tests.support.workloads import bare_pod, core, kubectl, workload

pytestmark = pytest.mark.apiserver(controllers="default")


def owned(name, *owners, finalizers=()):
    references = [
        {"apiVersion": "v1", "kind": "ConfigMap", "blockOwnerDeletion": True}
        | {key: owner["metadata"][key] for key in ("name", "uid")}
        for owner in owners
    ]
    return {
        **core("ConfigMap", name),
        "metadata": {"name": name, "ownerReferences": references, "finalizers": finalizers},
    }


def test_a_dependent_goes_with_its_last_owner(apiserver):
    first, second = apiserver.apply([core("ConfigMap", "first"), core("ConfigMap", "second")])
    apiserver.apply(owned("grandchild", apiserver.apply(owned("child", first, second))))
    apiserver.delete("cm", "first")
    apiserver.wait_for("cm", "child", lambda child: len(child["metadata"]["ownerReferences"]) == 1)
    apiserver.delete("cm", "second")
    until(lambda: not apiserver.list("cm"))


def test_an_event_outlives_its_owner(apiserver):
    child = owned("child", apiserver.apply(core("ConfigMap", "owner")))
    apiserver.apply([{**child, "kind": "Event", "involvedObject": {"namespace": "default"}}, child])
    apiserver.delete("cm", "owner")
    apiserver.wait_for("cm", "child", deleted=True)
    apiserver.settle()
    assert apiserver.get("events", "child")


def test_an_owner_deleted_in_the_foreground_waits_for_its_dependents(apiserver):
    apiserver.apply(owned("child", apiserver.apply(core("ConfigMap", "owner")), finalizers=["example.test/hold"]))
    apiserver.delete("cm", "owner", propagation="Foreground")
    apiserver.wait_for("cm", "child", lambda child: child["metadata"]["deletionTimestamp"])
    assert apiserver.get("cm", "owner")["metadata"]["finalizers"] == ["foregroundDeletion"]
    apiserver.patch("cm", "child", {"metadata": {"finalizers": None}})
    apiserver.wait_for("cm", "owner", deleted=True)


def test_orphans_stay(apiserver):
    apiserver.apply(owned("child", apiserver.apply(core("ConfigMap", "owner"))))
    apiserver.delete("cm", "owner", propagation="Orphan")
    apiserver.wait_for("cm", "owner", deleted=True)
    assert "ownerReferences" not in apiserver.get("cm", "child")["metadata"]


def test_a_namespace_gets_an_account_and_finishes_deleting_once_nothing_holds_it(apiserver):
    apiserver.apply(core("Namespace", "shop"))
    apiserver.wait_for("sa", "default", namespace="shop")
    held = owned("held", finalizers=["example.test/hold"])
    apiserver.apply({**held, "metadata": {**held["metadata"], "namespace": "shop"}})
    apiserver.delete("ns", "shop")
    apiserver.wait_for("ns", "shop", "NamespaceFinalizersRemaining")
    apiserver.patch("cm", "held", {"metadata": {"finalizers": None}}, "shop")
    apiserver.wait_for("ns", "shop", deleted=True)
    assert apiserver.list("sa", "shop") == []


def test_a_labelled_role_adds_to_view_edit_and_admin(apiserver):
    kubectl(apiserver, "create", "clusterrole", "nodes", "--verb=get", "--resource=nodes")
    kubectl(apiserver, "label", "clusterrole", "nodes", "rbac.authorization.k8s.io/aggregate-to-view=true")
    apiserver.wait_for("clusterroles", "admin", lambda role: any(r["resources"] == ["nodes"] for r in role["rules"]))


def test_a_claim_lasts_as_long_as_a_pod_uses_it(apiserver):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    apiserver.apply(
        [core("PersistentVolumeClaim", "data", spec=spec), bare_pod("user", nodeName="a", volumes=[volume])]
    )
    apiserver.delete("pvc", "data")
    assert apiserver.get("pvc", "data")["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]
    apiserver.delete("pods", "user", grace_seconds=0)
    apiserver.wait_for("pvc", "data", deleted=True)


@pytest.mark.apiserver(controllers="all,-replicaset")
def test_a_controller_can_be_left_out(apiserver):
    apiserver.apply(workload("Deployment"))
    apiserver.wait_for("deploy", "web", "Available=False")
    assert [each["status"] for each in apiserver.list("replicasets")] == [{"replicas": 0}]


def test_an_unknown_controller_is_refused_with_the_choices():
    with pytest.raises(StartupError, match=r"no controller 'cron'.*garbage-collector"), ApiServer(controllers="cron"):
        pass


async def test_of_two_servers_one_runs_the_controllers_until_it_stops(tmp_path):
    async def holder(api):
        lease = await api.get("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/apiserver-controllers")
        return lease["spec"]["holderIdentity"]

    with running_etcd(tmp_path) as etcd:
        settings = {"etcd": etcd.config(), "controllers": ("default",), "nodes": 1}
        leading = served(**settings)
        first = await holder(await leading.__aenter__())
        async with served(**settings) as api:
            assert await holder(api) == first
            await leading.__aexit__(None, None, None)
            await api.post("/apis/apps/v1/namespaces/default/deployments", workload("Deployment"))

            async def runs():
                return (await api.get("/api/v1/pods", fieldSelector="status.phase=Running"))["items"]

            assert len(await eventually(runs)) == 1
            assert await holder(api) not in ("", first)


async def test_a_deposed_leader_writes_no_more(tmp_path):
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/apiserver-controllers"
    with running_etcd(tmp_path) as etcd:
        async with served(etcd=etcd.config(), controllers=("default",)) as api:
            await api.patch(lease, {"spec": {"holderIdentity": "another", "leaseDurationSeconds": 3600}})
            await api.post("/api/v1/namespaces", core("Namespace", "shop"))
            await eventually(lambda: api.server.context.supervisor.is_idle)
            assert (await api.get("/api/v1/namespaces/shop/serviceaccounts"))["items"] == []
            await api.patch(lease, {"spec": {"holderIdentity": ""}})

            async def accounts():
                return (await api.get("/api/v1/namespaces/shop/serviceaccounts"))["items"]

            assert len(await eventually(accounts)) == 1


def warnings_about(server, name):
    return until(lambda: [each["reason"] for each in server.list("events", fields=f"involvedObject.name={name}")])


def test_a_cluster_wide_object_with_a_namespaced_owner_is_never_collected(apiserver):
    owner = apiserver.apply(core("ConfigMap", "owner"))
    apiserver.apply([{**owned("wide", owner), "kind": "Node"}, owned("child", owner)])
    assert warnings_about(apiserver, "wide") == ["OwnerRefInvalidNamespace"]
    apiserver.delete("cm", "owner")
    apiserver.wait_for("cm", "child", deleted=True)
    assert apiserver.get("nodes", "wide")["metadata"]["ownerReferences"]


def test_an_owner_in_another_namespace_counts_as_gone(apiserver):
    owner = apiserver.apply({**core("ConfigMap", "owner"), "metadata": {"name": "owner", "namespace": "kube-system"}})
    apiserver.apply(owned("child", owner))
    apiserver.wait_for("cm", "child", deleted=True)
    assert warnings_about(apiserver, "child") == ["OwnerRefInvalidNamespace"]


def test_more_dependents_than_one_burst_are_all_orphaned(apiserver):
    owner = apiserver.apply(core("ConfigMap", "owner"))
    apiserver.apply([owned(f"child-{number}", owner) for number in range(150)])
    apiserver.delete("cm", "owner", propagation="Orphan")
    apiserver.wait_for("cm", "owner", deleted=True)
    assert ["ownerReferences" in each["metadata"] for each in apiserver.list("cm", "default")] == [False] * 150


def test_no_condition_of_a_namespace_tells_of_the_pods_that_hold_it(apiserver):
    held = bare_pod("held")
    held["metadata"] |= {"namespace": "shop", "finalizers": ["example.test/hold"]}
    apiserver.apply([core("Namespace", "shop"), held])
    apiserver.delete("ns", "shop")
    apiserver.wait_for("ns", "shop", "NamespaceContentRemaining=False")
    apiserver.patch("pods", "held", {"metadata": {"finalizers": None}}, "shop")
    apiserver.wait_for("ns", "shop", deleted=True)
