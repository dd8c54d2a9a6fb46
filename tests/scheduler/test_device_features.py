"""What later versions of Kubernetes add to dynamic resource allocation, and to a binding."""

import pytest

from apiserver.testing import ApiError
from tests.support.devices import DRIVER, VERSION, asking, claim, gpu, granted, publish, user
from tests.support.scheduling import ZONE, condition, event, manifest, node_of, place, pod, refused
from tests.support.workloads import core, names_of

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default", kubernetes_version="1.37")
WORN = {"key": "example.test/worn", "effect": "NoExecute"}


def placed(server, name, **asked):
    """The node and the results of a pod with a claim of its own."""
    server.apply(claim(name, asking(**asked)))
    node = place(server, user(name, name))
    return node, server.get("resourceclaims", name)["status"]["allocation"]["devices"]["results"]


def is_refused(server, name, phrase="cannot allocate all claims", **asked):
    server.apply([claim(name, asking(**asked)), user(name, name)])
    return refused(server, name, phrase)


def rule(name, effect, **selector):
    return manifest(
        VERSION, "DeviceTaintRule", name, spec={"deviceSelector": selector, "taint": {**WORN, "effect": effect}}
    )


def progress(server, name):
    server.settle()
    return condition(server.get("devicetaintrules", name), "EvictionInProgress")


def test_a_tainted_device_goes_only_to_a_request_that_tolerates_it(apiserver):
    publish(apiserver, {**gpu(0), "taints": [WORN]}, gpu(1), {**gpu(2), "taints": [{**WORN, "effect": "None"}]})
    apiserver.apply(rule("hold", "NoSchedule", device="gpu-1"))
    assert placed(apiserver, "first")[1][0]["device"] == "gpu-2"
    assert is_refused(apiserver, "second")
    tolerations = [{**WORN, "operator": "Exists"}]
    [result] = placed(apiserver, "tolerant", tolerations=tolerations)[1]
    assert (result["device"], result["tolerations"]) == ("gpu-0", tolerations)
    assert progress(apiserver, "hold")["reason"] == "OtherEffect"
    apiserver.delete("devicetaintrules", "hold")
    assert node_of(apiserver, "second") == "node-2"


def test_a_rule_evicts_each_pod_when_its_toleration_ends(apiserver):
    publish(apiserver, *map(gpu, range(4)))
    placed(apiserver, "plain")
    placed(apiserver, "any-effect", tolerations=[{"operator": "Exists"}])
    placed(apiserver, "a-while", tolerations=[{**WORN, "tolerationSeconds": 600}])
    placed(apiserver, "for-good", tolerations=[WORN])
    apiserver.apply(rule("worn", "None", driver=DRIVER))
    assert "4 allocated devices selected. 3 pods would be evicted" in progress(apiserver, "worn")["message"]
    apiserver.advance_clock(1000)

    apiserver.patch("devicetaintrules", "worn", {"spec": {"taint": {"effect": "NoExecute"}}})
    assert progress(apiserver, "worn")["message"].startswith("1 pod needs to be evicted in 1 namespace. 2 pods evicted")
    assert names_of(apiserver.list("pods")) == ["a-while", "for-good"]
    assert event(apiserver, "plain", "DeviceTaintManagerEviction")
    apiserver.advance_clock(601)
    assert progress(apiserver, "worn")["reason"] == "Completed"
    assert names_of(apiserver.list("pods")) == ["for-good"]


def test_a_taint_that_its_driver_takes_back_in_time_evicts_nobody(apiserver):
    publish(apiserver, gpu(0), gpu(1))
    placed(apiserver, "patient", tolerations=[{**WORN, "tolerationSeconds": 600}])
    placed(apiserver, "plain")
    publish(apiserver, *({**gpu(number), "taints": [WORN]} for number in range(2)))
    apiserver.settle()
    publish(apiserver, gpu(0), gpu(1))
    apiserver.advance_clock(601)
    apiserver.settle()
    assert names_of(apiserver.list("pods")) == ["patient"]


def test_partitions_share_their_counters_once_the_pool_is_complete(apiserver):
    def part(number, memory, node):
        counters = [{"counterSet": "card", "counters": {"memory": {"value": memory}}}]
        return {**gpu(number, memory=memory), "consumesCounters": counters, "nodeName": node}

    pool = {"driver": DRIVER, "pool": {"name": "cards", "generation": 1, "resourceSliceCount": 2}}
    parts = [part(0, "40Gi", "node-1"), part(1, "80Gi", "node-1"), part(2, "40Gi", "node-3")]
    publish(apiserver)
    apiserver.apply(
        manifest(VERSION, "ResourceSlice", "parts", spec={**pool, "perDeviceNodeSelection": True, "devices": parts})
    )
    assert is_refused(apiserver, "first")
    counters = [{"name": "card", "counters": {"memory": {"value": "80Gi"}}}]
    apiserver.apply(
        manifest(VERSION, "ResourceSlice", "card", spec={**pool, "allNodes": True, "sharedCounters": counters})
    )
    assert node_of(apiserver, "first") == "node-1"
    assert placed(apiserver, "second")[0] == "node-3"
    assert is_refused(apiserver, "third")


def test_a_device_is_shared_until_its_capacity_is_consumed(apiserver):
    policy = {"default": "10Gi", "validRange": {"min": "10Gi", "step": "10Gi"}}
    capacity = {"memory": {"value": "40Gi", "requestPolicy": policy}}
    publish(apiserver, {"name": "gpu-0", "allowMultipleAllocations": True, "capacity": capacity})
    [first] = placed(apiserver, "first", capacity={"requests": {"memory": "15Gi"}})[1]
    [second] = placed(apiserver, "second", expression="device.allowMultipleAllocations")[1]
    assert [each["consumedCapacity"]["memory"] for each in (first, second)] == ["20Gi", "10Gi"]
    assert first["shareID"] != second["shareID"]
    assert is_refused(apiserver, "third", capacity={"requests": {"memory": "11Gi"}})
    apiserver.delete("pods", "second")
    assert node_of(apiserver, "third") == "node-2"


def test_a_pod_is_bound_when_its_device_reports_the_binding_conditions(apiserver):
    def report(kind):
        reported = {"type": kind, "status": "True", "reason": "Test", "lastTransitionTime": "2024-01-01T00:00:00Z"}
        status = {"devices": [{"driver": DRIVER, "pool": "node-2", "device": "gpu-0", "conditions": [reported]}]}
        apiserver.patch("resourceclaims", "c", {"status": status})

    def waiting_since():
        apiserver.settle()
        found = apiserver.get("pods", "a")
        assert (found["spec"].get("nodeName"), found["status"]["nominatedNodeName"]) == (None, "node-2")
        status = apiserver.get("resourceclaims", "c")["status"]
        assert "devices" not in status
        return status["allocation"]["allocationTimestamp"]

    publish(apiserver, {**gpu(0), "bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]})
    apiserver.apply([claim("c", asking()), user("a", "c")])
    first = waiting_since()
    apiserver.advance_clock(300)
    assert waiting_since() == first
    report("Failed")
    second = waiting_since()
    apiserver.advance_clock(601)
    assert first < second < waiting_since()
    report("Attached")
    assert node_of(apiserver, "a") == "node-2"
    assert "nominatedNodeName" not in apiserver.get("pods", "a")["status"]
    with pytest.raises(ApiError, match="already bound"):
        apiserver.patch("pods", "a", {"status": {"nominatedNodeName": "node-1"}})


def wanting(name, resource, count):
    return pod(name, containers=[{"name": "app", "image": "app", "resources": {"limits": {resource: count}}}])


def test_a_class_provides_an_extended_resource(apiserver):
    publish(apiserver, *map(gpu, range(3)))
    apiserver.apply(wanting("a", "example.test/gpu", 2))
    refused(apiserver, "a", "3 Insufficient example.test/gpu")
    apiserver.patch("deviceclasses", "gpu", {"spec": {"extendedResourceName": "example.test/gpu"}})
    running = apiserver.wait_for("pods", "a", lambda got: got["status"]["phase"] == "Running")
    made = running["status"]["extendedResourceClaimStatus"]
    [mapping] = made["requestMappings"]
    assert mapping == {
        "containerName": "app",
        "resourceName": "example.test/gpu",
        "requestName": "container-0-request-0",
    }
    assert [device for _, device in granted(apiserver.get("resourceclaims", made["resourceClaimName"]))] == [
        "gpu-0",
        "gpu-1",
    ]

    apiserver.apply(wanting("b", "deviceclass.resource.kubernetes.io/gpu", 2))
    refused(apiserver, "b", "3 cannot allocate all claims")
    apiserver.delete("pods", "a")
    assert node_of(apiserver, "b") == "node-2"
    apiserver.settle()
    assert len(apiserver.list("resourceclaims")) == 1


def test_a_quota_counts_a_device_once_however_it_is_asked_for(apiserver):
    name = "requests.example.test/gpu"
    publish(apiserver, *map(gpu, range(4)))
    apiserver.patch("deviceclasses", "gpu", {"spec": {"extendedResourceName": "example.test/gpu"}})
    apiserver.apply(core("ResourceQuota", "q", spec={"hard": {name: "3"}}))
    apiserver.settle()
    apiserver.apply(claim("c", asking()))
    place(apiserver, wanting("a", "example.test/gpu", 2))
    apiserver.advance_clock(400)
    apiserver.settle()
    assert apiserver.get("resourcequotas", "q")["status"]["used"] == {name: "3"}
    with pytest.raises(ApiError, match="exceeded quota"):
        apiserver.apply(claim("more", asking()))


def test_the_node_with_the_first_choice_wins(apiserver):
    publish(apiserver, gpu(0), node="node-1")
    publish(apiserver, gpu(0), gpu(1), node="node-3")
    request = {"name": "gpu", "firstAvailable": [{"name": "two", **asking(count=2)}, {"name": "one", **asking()}]}
    apiserver.apply(manifest(VERSION, "ResourceClaim", "c", spec={"devices": {"requests": [request]}}))
    assert place(apiserver, user("a", "c")) == "node-3"


@pytest.mark.parametrize(
    "expected",
    [
        pytest.param("far", id="on"),
        pytest.param("own", marks=pytest.mark.apiserver(feature_gates={"PodTopologyLabelsAdmission": False}), id="off"),
    ],
)
def test_a_pod_gets_the_zone_of_its_node(apiserver, expected):
    apiserver.patch("nodes", "node-1", {"metadata": {"labels": {ZONE: "far"}}})
    for made in (pod("bound", on="node-1"), pod("direct", nodeName="node-1")):
        made["metadata"]["labels"][ZONE] = "own"
        place(apiserver, made)
    assert [each["metadata"]["labels"][ZONE] for each in apiserver.list("pods")] == [expected] * 2
