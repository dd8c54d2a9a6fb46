import pytest

from apiserver.scheduler.allocator import Allocator, Device, SearchTooLongError
from tests.support.scheduling import event, manifest, node_of, place, pod, refused
from tests.support.waiting import until

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")
VERSION = "resource.k8s.io/v1"
DRIVER = "gpu.example.test"
POOL = {"name": "pool", "generation": 1, "resourceSliceCount": 1}
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('10Gi')) > 0"


def gpu(number, numa=0, memory="80Gi"):
    attributes = {"numa": {"int": numa}, "firmware": {"version": "1.2.3"}}
    return {"name": f"gpu-{number}", "attributes": attributes, "capacity": {"memory": {"value": memory}}}


def publish(server, *devices, node="node-2"):
    selector = {"cel": {"expression": f"device.driver == '{DRIVER}'"}}
    spec = {"driver": DRIVER, "nodeName": node, "pool": {**POOL, "name": node}, "devices": list(devices)}
    server.apply(manifest(VERSION, "DeviceClass", "gpu", spec={"selectors": [selector]}))
    server.apply(manifest(VERSION, "ResourceSlice", node, spec=spec))


def asking(expression="true", **more):
    return {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": expression}}], **more}


def claim(name, asked, **devices):
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": asked}], **devices}}
    return manifest(VERSION, "ResourceClaim", name, spec=spec)


def user(name, claim_name, **spec):
    return pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": claim_name}], **spec)


def granted(found):
    return [(each["request"], each["device"]) for each in found["status"]["allocation"]["devices"]["results"]]


def test_selected_devices_that_match_are_shared_and_then_released(apiserver):
    publish(apiserver, gpu(0, numa=0), gpu(1, numa=1, memory="8Gi"), gpu(2, numa=1), gpu(3, numa=1))
    recent = f"device.attributes['{DRIVER}'].firmware.isGreaterThan(semver('1.0.0'))"
    asked = asking(f"{LARGE} && {recent} && !('x' in device.attributes['other.example.test'])", count=2)
    apiserver.apply(claim("pair", asked, constraints=[{"matchAttribute": f"{DRIVER}/numa"}]))
    assert [place(apiserver, user(name, "pair")) for name in "ab"] == ["node-2", "node-2"]
    found = apiserver.get("resourceclaims", "pair")
    assert granted(found) == [("gpu", "gpu-2"), ("gpu", "gpu-3")]
    assert [each["name"] for each in found["status"]["reservedFor"]] == ["a", "b"]

    apiserver.apply(user("far", "pair", on="node-1"))
    refused(apiserver, "far", "1 resourceclaim not available on the node")
    for name in ("far", "a", "b"):
        apiserver.delete("pods", name)
    apiserver.wait_for("resourceclaims", "pair", lambda got: not got["status"] and "finalizers" not in got["metadata"])


def test_pods_get_claims_from_a_template_and_take_turns_with_a_device(apiserver):
    publish(apiserver, gpu(0))
    wants = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    apiserver.apply(pod("first", resourceClaims=wants, restartPolicy="Never"))
    assert event(apiserver, "first", "FailedResourceClaimCreation")["type"] == "Warning"
    assert "conditions" not in apiserver.get("pods", "first")["status"]

    ways = [{"name": "many", **asking(count=4)}, {"name": "few", **asking()}]
    spec = {"spec": {"devices": {"requests": [{"name": "gpu", "firstAvailable": ways}]}}}
    apiserver.apply(manifest(VERSION, "ResourceClaimTemplate", "one", spec=spec))
    assert node_of(apiserver, "first") == "node-2"
    [made] = apiserver.list("resourceclaims")
    assert (made["metadata"]["generateName"], granted(made)) == ("first-gpu-", [("gpu/few", "gpu-0")])

    apiserver.apply(pod("second", resourceClaims=wants))
    refused(apiserver, "second", "3 cannot allocate all claims. still not schedulable")
    apiserver.patch("pods", "first", {"metadata": {"annotations": {"apiserver.test/behavior": "succeed"}}})
    assert node_of(apiserver, "second") == "node-2"
    until(lambda: len(apiserver.list("resourceclaims")) == 1)


def test_a_claim_for_all_devices_waits_for_a_node_where_none_is_taken(apiserver):
    publish(apiserver, gpu(0), gpu(1))
    apiserver.apply([claim("one", asking()), claim("all", asking(allocationMode="All"))])
    place(apiserver, user("one", "one"))
    apiserver.apply(user("all", "all"))
    refused(apiserver, "all", "cannot allocate all claims")
    publish(apiserver, gpu(5), gpu(6), node="node-3")
    assert node_of(apiserver, "all") == "node-3"
    assert granted(apiserver.get("resourceclaims", "all")) == [("gpu", "gpu-5"), ("gpu", "gpu-6")]


def test_a_missing_class_and_a_failing_selector_are_named(apiserver):
    apiserver.apply([claim("odd", asking(f"device.attributes['{DRIVER}'].absent")), user("odd", "odd")])
    assert refused(apiserver, "odd", "device class gpu does not exist")["reason"] == "Unschedulable"
    publish(apiserver, gpu(0))
    assert refused(apiserver, "odd", "CEL runtime error: no such key: absent")["reason"] == "SchedulerError"


def allocate(requests, described):
    exact = [{"name": name, "exactly": {"allocationMode": "ExactCount", **asked}} for name, asked in requests.items()]
    wanted = {"metadata": {"namespace": "default", "name": "c"}, "spec": {"devices": {"requests": exact}}}
    devices = [Device(each["name"], {"driver": DRIVER, "pool": POOL}, each, {}) for each in described]
    return Allocator([wanted], {"gpu": {"spec": {}}}, lambda _: False).allocate(devices, "node")


def test_an_early_request_gives_back_the_device_that_a_later_one_needs():
    [allocation] = allocate({"any": asking(count=1), "large": asking(LARGE, count=1)}, [gpu(0), gpu(1, memory="1Gi")])
    assert granted({"status": {"allocation": allocation}}) == [("any", "gpu-1"), ("large", "gpu-0")]
    assert "nodeSelector" not in allocation


def test_a_search_without_end_is_cut_off():
    with pytest.raises(SearchTooLongError):
        allocate({"half": asking(count=15), "none": asking("false", count=1)}, map(gpu, range(30)))
