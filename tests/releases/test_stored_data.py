"""A store that one version of Kubernetes wrote, opened as another."""

import pytest

from apiserver.catalog.release import PATCHES
from apiserver.config import StartupError
from tests.support.serving import served

VERSIONS = [f"1.{minor}" for minor in PATCHES]
CORE = "/api/v1/namespaces/default"
APPS = "/apis/apps/v1/namespaces/default"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def pod(name, **spec):
    metadata = {"name": name, "labels": {"app": name}}
    return {"metadata": metadata, "spec": {"containers": [{"name": "app", "image": "app:1"}], **spec}}


def workload(name, pod_spec=None, **spec):
    template = {**pod(name, **pod_spec or {}), "metadata": {"labels": {"app": name}}}
    return {
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }


WORKLOADS = {
    f"{APPS}/deployments": workload("web"),
    f"{APPS}/daemonsets": workload("agent"),
    f"{APPS}/statefulsets": workload("db", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}]),
    JOBS: workload("work", {"restartPolicy": "Never"}, manualSelector=True, suspend=True),
}


def cluster(version, folder):
    return served(kubernetes_version=version, data_dir=folder, nodes=1, controllers=("all",), full_cluster=True)


async def at_rest(api):
    """What would be different if something had been replaced or rolled out."""
    assert await api.server.supervisor.until_idle(60)
    paths = [*WORKLOADS, f"{APPS}/replicasets", f"{APPS}/controllerrevisions", f"{CORE}/pods", f"{CORE}/services"]
    objects = [obj for path in paths for obj in (await api.get(path))["items"]]
    return {
        (obj["metadata"]["uid"], obj["metadata"].get("generation"), obj.get("status", {}).get("phase")): obj[
            "metadata"
        ]["name"]
        for obj in objects
    }


async def test_workloads_stay_as_they_are_through_every_upgrade(tmp_path):
    async with cluster(VERSIONS[0], tmp_path) as api:
        for path, obj in WORKLOADS.items():
            await api.post(path, obj)
        before = await at_rest(api)
    assert [phase for *_, phase in before].count("Running") == 3
    for version in VERSIONS[1:]:
        async with cluster(version, tmp_path) as api:
            # A client that writes back what it has read changes nothing, not even an immutable template.
            for path, obj in WORKLOADS.items():
                own_path = f"{path}/{obj['metadata']['name']}"
                read = await api.get(own_path)
                del read["metadata"]["resourceVersion"]
                await api.put(own_path, read)
            assert await at_rest(api) == before, version


async def test_a_service_keeps_its_address_once_addresses_are_objects(tmp_path):
    service = {"metadata": {"name": "a"}, "spec": {"ports": [{"port": 1}], "clusterIP": "10.0.0.77"}}
    async with served(kubernetes_version="1.32", data_dir=tmp_path) as api:
        await api.post(f"{CORE}/services", service)
    async with served(kubernetes_version="1.33", data_dir=tmp_path) as api:
        assert (await api.get("/apis/networking.k8s.io/v1/ipaddresses/10.0.0.77"))["spec"]["parentRef"]["name"] == "a"
        await api.post(f"{CORE}/services", {**service, "metadata": {"name": "b"}}, expect=422)


async def test_what_an_earlier_version_let_in_can_still_be_updated(tmp_path):
    async with served(kubernetes_version="1.33", data_dir=tmp_path) as api:
        await api.post(f"{APPS}/statefulsets", workload("db", {"dnsPolicy": "Nonsense"}))
    async with served(data_dir=tmp_path) as api:
        await api.post(f"{APPS}/statefulsets", workload("other", {"dnsPolicy": "Nonsense"}), expect=422)
        assert (await api.patch(f"{APPS}/statefulsets/db", {"spec": {"replicas": 2}}))["spec"]["replicas"] == 2
        await api.patch(f"{APPS}/statefulsets/db", {"spec": {"template": {"spec": {"dnsPolicy": "Worse"}}}}, expect=422)


async def test_default_roles_gain_what_a_later_version_grants_unless_they_opt_out(tmp_path):
    own_rule = {"verbs": ["get"], "apiGroups": ["example.com"], "resources": ["widgets"]}
    opt_out = {"metadata": {"annotations": {"rbac.authorization.kubernetes.io/autoupdate": "false"}}}
    edit, view = (f"{RBAC}/clusterroles/system:aggregate-to-{name}" for name in ("edit", "view"))
    binding = f"{RBAC}/clusterrolebindings/system:discovery"

    async def groups(api, role):
        return {group for rule in (await api.get(role))["rules"] for group in rule["apiGroups"]}

    async with served(kubernetes_version="1.33", data_dir=tmp_path) as api:
        assert "resource.k8s.io" not in await groups(api, edit)
        await api.patch(edit, [{"op": "add", "path": "/rules/-", "value": own_rule}], "json")
        await api.patch(view, opt_out)
        await api.patch(binding, {"subjects": [{"kind": "User", "name": "alice"}]})
    async with served(data_dir=tmp_path) as api:
        assert {"resource.k8s.io", "example.com"} <= await groups(api, edit)
        assert "resource.k8s.io" not in await groups(api, view)
        assert [each["name"] for each in (await api.get(binding))["subjects"]] == ["alice", "system:authenticated"]
        await api.get(f"{RBAC}/clusterroles/system:controller:resource-claim-controller")


async def test_nothing_is_lost_while_a_gate_or_an_api_is_off(tmp_path):
    classes = "/apis/resource.k8s.io/v1/deviceclasses"
    api_service = "/apis/apiregistration.k8s.io/v1/apiservices/v1.resource.k8s.io"
    async with served(data_dir=tmp_path) as api:
        await api.post(f"{CORE}/pods", pod("a", hostUsers=False))
        await api.post(classes, {"metadata": {"name": "gpu"}, "spec": {}})
    without = {"feature_gates": {"UserNamespacesSupport": False}, "runtime_config": {"resource.k8s.io/v1": False}}
    async with served(data_dir=tmp_path, **without) as api:
        new_image = {"spec": {"containers": [{"name": "app", "image": "app:2"}]}}
        assert (await api.patch(f"{CORE}/pods/a", new_image, "strategic"))["spec"]["hostUsers"] is False
        await api.get(classes, expect=404)
        assert await api.server.supervisor.until_idle(60)
        await api.get(api_service, expect=404)
    async with served(data_dir=tmp_path) as api:
        await api.get(f"{classes}/gpu")
        await api.get(api_service)


@pytest.mark.parametrize(("written_as", "opened_as"), [("1.33", "1.32"), ("1.34", "1.33"), ("1.37", "1.34")])
async def test_a_store_is_refused_as_an_earlier_version_and_still_opens_as_its_own(tmp_path, written_as, opened_as):
    async with served(kubernetes_version=written_as, data_dir=tmp_path) as api:
        await api.post(f"{CORE}/pods", pod("a"))
    with pytest.raises(StartupError, match=f"written as Kubernetes {written_as}.*choose {written_as} or later"):
        async with served(kubernetes_version=opened_as, data_dir=tmp_path):
            pass
    async with served(kubernetes_version=written_as, data_dir=tmp_path) as api:
        await api.get(f"{CORE}/pods/a")


async def test_reading_a_store_as_a_later_version_does_not_upgrade_it(tmp_path):
    async with served(kubernetes_version="1.32", data_dir=tmp_path) as api:
        await api.post(f"{APPS}/deployments", workload("web"))
    for version, read_only, has_null_time in (("1.37", True, False), ("1.32", False, True)):
        async with served(kubernetes_version=version, data_dir=tmp_path, read_only=read_only) as api:
            template = (await api.get(f"{APPS}/deployments/web"))["spec"]["template"]
            assert ("creationTimestamp" in template["metadata"]) == has_null_time
