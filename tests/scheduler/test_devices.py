import pytest

from apiserver.scheduler.devices import search, searches
from tests.support.devices import DRIVER, LARGE, VERSION, asking, claim, gpu, granted, publish, user
from tests.support.scheduling import event, manifest, node_of, place, pod, refused
from tests.support.waiting import until

pytestmark = pytest.mark.apiserver(nodes=3, controllers="default")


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


def test_a_node_that_lacks_one_kind_of_device_does_not_hide_the_node_that_has_it(apiserver):
    for node in ("node-1", "node-3"):
        publish(apiserver, *map(gpu, range(32)), node=node)
    publish(apiserver, *map(gpu, range(32)), gpu(99, memory="1Gi"))
    both = claim("both", asking(LARGE, count=8))
    both["spec"]["devices"]["requests"].append({"name": "small", "exactly": asking(f"!({LARGE})")})
    apiserver.apply(both)
    assert place(apiserver, user("a", "both")) == "node-2"


def test_a_search_that_takes_several_rounds_is_finished(apiserver, monkeypatch):
    monkeypatch.setattr(searches, "_DEAD_ENDS_IN_A_ROUND", 1)
    publish(apiserver, *(gpu(number, numa=min(number, 6)) for number in range(8)))
    apiserver.apply(claim("pair", asking(count=2), constraints=[{"matchAttribute": f"{DRIVER}/numa"}]))
    monkeypatch.setattr(search, "may_be_met", lambda _: True)
    assert place(apiserver, user("a", "pair")) == "node-2"


def test_a_search_without_end_is_given_up_and_holds_up_no_other_pod(apiserver, monkeypatch):
    monkeypatch.setattr(searches, "_MOST_DEAD_ENDS", 2000)
    monkeypatch.setattr(search, "may_be_met", lambda _: True)
    publish(apiserver, *(gpu(number, numa=number) for number in range(30)))
    hard = claim("hard", asking(count=15))
    hard["spec"]["devices"]["requests"].append({"name": "pair", "exactly": asking(count=2)})
    hard["spec"]["devices"]["constraints"] = [{"matchAttribute": f"{DRIVER}/numa", "requests": ["pair"]}]
    apiserver.apply([hard, user("hard", "hard")])
    assert place(apiserver, pod("other"))
    refused(apiserver, "hard", "1 timed out trying to allocate devices")


def test_a_pod_with_a_claim_preempts_on_the_node_that_has_its_device(apiserver):
    publish(apiserver, gpu(0))
    for node in ("node-1", "node-2", "node-3"):
        place(apiserver, pod(node, cpu="30", on=node))
    apiserver.apply([manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=9), claim("c", asking())])
    assert place(apiserver, user("high", "c", cpu="30", priorityClassName="high")) == "node-2"
    assert len(apiserver.list("pods")) == 3


def test_a_claim_that_no_devices_could_meet_is_an_error(apiserver):
    publish(apiserver, gpu(0))
    apiserver.apply([claim("many", asking(count=33)), user("many", "many")])
    apiserver.apply(
        [claim("apart", asking(), constraints=[{"distinctAttribute": f"{DRIVER}/numa"}]), user("apart", "apart")]
    )
    assert (
        refused(apiserver, "many", "claim default/many: number of requested devices 33")["reason"] == "SchedulerError"
    )
    assert refused(apiserver, "apart", "DRAConsumableCapacity feature is disabled")["reason"] == "SchedulerError"
