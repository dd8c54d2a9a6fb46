"""The versions of resource.k8s.io, and the fields that its feature gates bring."""

import pytest

from tests.differential.servers import connect
from tests.support.devices import granted
from tests.support.scheduling import manifest, pod
from tests.support.serving import served

GROUP = "/apis/resource.k8s.io"
DRA = {"DynamicResourceAllocation": True}
CLAIMS = f"{GROUP}/v1/namespaces/default/resourceclaims"
SLICES = f"{GROUP}/v1/resourceslices"
PODS = "/api/v1/namespaces/default/pods"


def claim(name="c", **exactly):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", **exactly}}
    return {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}


@pytest.mark.parametrize(("version", "served_versions"), [("1.33", ["v1beta2"]), ("1.36", ["v1", "v1beta2"])])
async def test_v1beta2_is_served_on_request_and_shows_the_same_objects(version, served_versions):
    settings = {"feature_gates": DRA, "runtime_config": {"resource.k8s.io/v1beta2": True}}
    async with served(kubernetes_version=version, **settings) as api:
        assert [each["version"] for each in (await api.get(GROUP))["versions"]] == served_versions
        await api.post(f"{GROUP}/v1beta2/namespaces/default/resourceclaims", claim())
        for each in served_versions:
            [found] = (await api.get(f"{GROUP}/{each}/resourceclaims"))["items"]
            assert found["spec"] == claim(allocationMode="ExactCount", count=1)["spec"]


async def test_v1beta2_is_absent_by_default():
    async with served() as api:
        await api.get(f"{GROUP}/v1beta2/resourceclaims", expect=404)


def resource_slice(*devices, **spec):
    pool = {"name": "p", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.example.test", "pool": pool, "allNodes": True, "devices": list(devices), **spec}
    return {"metadata": {"name": "s"}, "spec": spec}


def causes(refusal):
    return [cause["field"] for cause in refusal["details"]["causes"]]


async def test_v1beta1_shows_requests_and_devices_in_its_own_shape():
    async with served(runtime_config={"resource.k8s.io/v1beta1": True}) as api:
        await api.post(CLAIMS, claim(count=2))
        [request] = (await api.get(CLAIMS.replace("v1", "v1beta1") + "/c"))["spec"]["devices"]["requests"]
        assert request == {"name": "gpu", "deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 2}
        capacity = {"capacity": {"memory": {"value": "1Gi"}}}
        await api.post(SLICES.replace("v1", "v1beta1"), resource_slice({"name": "d", "basic": capacity}))
        assert (await api.get(SLICES + "/s"))["spec"]["devices"] == [{"name": "d", **capacity}]


async def test_1_32_allocates_a_claim_of_v1beta1():
    settings = {"feature_gates": DRA, "runtime_config": {"resource.k8s.io/v1beta1": True}}
    async with served(kubernetes_version="1.32", nodes=1, controllers=("default",), **settings) as api:
        root = f"{GROUP}/v1beta1"
        await api.post(f"{root}/deviceclasses", {"metadata": {"name": "gpu"}})
        await api.post(f"{root}/resourceslices", resource_slice({"name": "d", "basic": {}}))
        spec = {"spec": {"devices": {"requests": [{"name": "gpu", "deviceClassName": "gpu"}]}}}
        await api.post(f"{root}/namespaces/default/resourceclaimtemplates", {"metadata": {"name": "t"}, "spec": spec})
        await api.post(PODS, pod("a", resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "t"}]))
        assert await api.server.supervisor.until_idle(60)
        [made] = (await api.get(f"{root}/resourceclaims"))["items"]
        assert granted(made) == [("gpu", "d")]
        assert (await api.get(PODS + "/a"))["status"]["phase"] == "Running"


@pytest.mark.parametrize(
    ("gate", "fields"),
    [
        ("DRADeviceTaints", {"taints": [{"key": "a", "effect": "NoSchedule", "timeAdded": "2024-01-01T00:00:00Z"}]}),
        ("DRAConsumableCapacity", {"allowMultipleAllocations": True}),
        ("DRAPartitionableDevices", {"consumesCounters": [{"counterSet": "a", "counters": {"b": {"value": "1"}}}]}),
        ("DRADeviceBindingConditions", {"bindingConditions": ["a"], "bindingFailureConditions": ["b"]}),
    ],
)
async def test_a_device_keeps_a_field_only_while_its_gate_is_on(gate, fields):
    for is_on in (True, False):
        async with served(kubernetes_version="1.36", feature_gates={gate: is_on}) as api:
            created = await api.post(SLICES, resource_slice({"name": "d", **fields}))
            assert created["spec"]["devices"] == [{"name": "d", **(fields if is_on else {})}]


async def test_counters_are_beside_their_devices_until_1_35_and_apart_from_then_on():
    counters = {"counters": {"memory": {"value": "1"}}}
    device = {"name": "d", "consumesCounters": [{"counterSet": "a", **counters}]}
    together = resource_slice(device, sharedCounters=[{"name": "a", **counters}])
    async with served(feature_gates={"DRAPartitionableDevices": True}) as api:
        refusal = await api.post(SLICES, resource_slice(device), expect=422)
        assert causes(refusal) == ["spec.devices[0].consumesCounters[0].counterSet"]
        await api.post(SLICES, together)
    async with served(kubernetes_version="1.36") as api:
        assert causes(await api.post(SLICES, together, expect=422)) == ["spec"]


@pytest.mark.apiserver(kubernetes_version="1.36")
def test_writing_a_claims_status_needs_the_rights_to_bind_and_to_speak_for_the_driver(apiserver):
    def grant(name, verb, subresource, **more):
        rule = {"apiGroups": ["resource.k8s.io"], "resources": [f"resourceclaims/{subresource}"], "verbs": [verb]}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
        subjects = [{"kind": "User", "name": "driver"}]
        apiserver.apply(manifest("rbac.authorization.k8s.io/v1", "ClusterRole", name, rules=[{**rule, **more}]))
        apiserver.apply(
            manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, roleRef=role, subjects=subjects)
        )

    def patch(**status):
        headers = {"Impersonate-User": "driver", "Content-Type": "application/merge-patch+json"}
        with connect(apiserver.kubeconfig) as admin:
            return admin.send("PATCH", CLAIMS + "/c/status", {"status": status}, headers)

    device = {"driver": "gpu.example.test", "pool": "p", "device": "d"}
    allocation = {"devices": {"results": [{"request": "gpu", **device}]}}
    apiserver.apply(manifest("resource.k8s.io/v1", "ResourceClaim", "c", spec=claim()["spec"]))
    grant("status", "patch", "status")
    grant("update", "update", "binding")
    assert "resourceclaims/binding" in patch(allocation=allocation).body["message"]
    grant("bind", "patch", "binding")
    assert patch(allocation=allocation).ok
    grant("another", "arbitrary-node:patch", "driver", resourceNames=["nic.example.test"])
    grant("on-its-node", "associated-node:patch", "driver")
    assert "resourceclaims/driver" in patch(devices=[device]).body["message"]
    grant("own", "arbitrary-node:patch", "driver", resourceNames=["gpu.example.test"])
    assert patch(devices=[device]).ok
