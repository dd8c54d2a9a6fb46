"""Endpoints, EndpointSlices and load balancers' addresses. The expected values are a real cluster's."""

import pytest

from apiserver.controllers.endpoints.slices import Group, distribute
from tests.support.waiting import until
from tests.support.workloads import bare_pod, core

pytestmark = pytest.mark.apiserver(controllers="endpoints,load-balancer")


def running(name, address, *, node="a", ready=True, **spec):
    pod = bare_pod(name, nodeName=node, **spec)
    pod["metadata"]["labels"] = {"app": "web"}
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {
        **pod,
        "status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": conditions},
    }


def service(name="web", **spec):
    return core("Service", name, spec={"selector": {"app": "web"}, "ports": [{"port": 80}], **spec})


def node(name, zone, cpu="4"):
    status = {"allocatable": {"cpu": cpu}, "conditions": [{"type": "Ready", "status": "True"}]}
    return {
        **core("Node", name, status=status),
        "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": zone}},
    }


def listed(server, count):
    def found():
        slices = server.list("endpointslices", labels="kubernetes.io/service-name=web")
        endpoints = {
            each["addresses"][0]: {**each, "ports": s["ports"]} for s in slices for each in s["endpoints"] or ()
        }
        return len(endpoints) == count and [endpoints]

    return until(found)[0]


def test_a_pod_without_the_named_port_is_no_endpoint_of_it(apiserver):
    with_port = [{"name": "app", "image": "app", "ports": [{"name": "http", "containerPort": 8080}]}]
    apiserver.apply([running("a", "10.9.0.4", containers=with_port), running("b", "10.9.0.5")])
    apiserver.apply(service(ports=[{"port": 80, "targetPort": "http"}]))
    (subset,) = apiserver.wait_for("endpoints", "web")["subsets"]
    assert [each["ip"] for each in subset["addresses"]] == ["10.9.0.4"]
    assert subset["ports"] == [{"port": 8080, "protocol": "TCP"}]
    assert {address: each["ports"] for address, each in listed(apiserver, 2).items()} == {
        "10.9.0.4": [{"name": "", "port": 8080, "protocol": "TCP"}],
        "10.9.0.5": None,
    }


def test_only_ready_endpoints_carry_hints(apiserver):
    apiserver.apply([node("a", "east"), running("a", "10.9.0.4"), running("b", "10.9.0.5", ready=False)])
    apiserver.apply(service(trafficDistribution="PreferSameNode"))
    endpoints = listed(apiserver, 2)
    assert endpoints["10.9.0.4"]["hints"] == {"forZones": [{"name": "east"}], "forNodes": [{"name": "a"}]}
    assert endpoints["10.9.0.5"]["zone"] == "east" and "hints" not in endpoints["10.9.0.5"]


def test_balanced_hints_lend_endpoints_to_a_zone_that_lacks_them(apiserver):
    apiserver.apply([node("a", "east"), node("b", "west"), *(running(f"p{n}", f"10.9.0.{n}") for n in range(1, 5))])
    balanced = service()
    balanced["metadata"]["annotations"] = {"service.kubernetes.io/topology-mode": "Auto"}
    apiserver.apply(balanced)
    zones = [each["hints"]["forZones"][0]["name"] for each in listed(apiserver, 4).values()]
    assert sorted(zones) == ["east", "east", "west", "west"]


def test_the_endpoints_of_a_service_without_a_selector_are_mirrored(apiserver):
    subset = {"addresses": [{"ip": "10.1.2.3"}, {"ip": "fd00::1"}], "notReadyAddresses": [{"ip": "10.1.2.4"}]}
    apiserver.apply(core("Service", "web", spec={"ports": [{"port": 80}]}))
    apiserver.apply(core("Endpoints", "web", subsets=[{**subset, "ports": [{"port": 80}]}]))
    ready = {address: each["conditions"]["ready"] for address, each in listed(apiserver, 3).items()}
    assert ready == {"10.1.2.3": True, "10.1.2.4": False, "fd00::1": True}
    apiserver.delete("endpoints", "web")
    until(lambda: not apiserver.list("endpointslices"))


def test_a_deleted_service_leaves_nothing(apiserver):
    apiserver.apply([running("a", "10.9.0.4"), service()])
    listed(apiserver, 1)
    apiserver.wait_for("endpoints", "web")
    apiserver.delete("svc", "web")
    until(lambda: not apiserver.list("endpointslices") and not apiserver.list("endpoints"))


def test_a_change_rewrites_one_slice():
    def endpoints(numbers):
        return [{"addresses": [f"10.0.0.{number}"]} for number in numbers]

    existing = [{"endpoints": endpoints([1, 2, 3])}, {"endpoints": endpoints([4, 5, 6])}]
    result = distribute(Group("IPv4", [], endpoints([7, 1, 2, 3, 5, 6])), existing, 3)
    assert result == [(existing[0], endpoints([1, 2, 3])), (existing[1], endpoints([5, 6, 7]))]
    assert distribute(Group("IPv4", [], endpoints(range(1, 8))), existing, 3)[2] == (None, endpoints([7]))


def address_of(server, resource, name):
    found = server.wait_for(resource, name, lambda obj: obj["status"]["loadBalancer"]["ingress"])
    return found["status"]["loadBalancer"]["ingress"][0]


def test_load_balancers_get_addresses_but_never_over_anothers(apiserver):
    apiserver.apply([service("a", type="LoadBalancer"), service("b", type="LoadBalancer")])
    assert [address_of(apiserver, "svc", name)["ip"] for name in "ab"] == ["192.0.2.2", "192.0.2.3"]
    apiserver.patch("svc", "a", {"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example.test"}]}}})
    apiserver.apply(service("own", type="LoadBalancer", loadBalancerClass="example.test/own"))
    apiserver.apply(service("c", type="LoadBalancer"))
    assert address_of(apiserver, "svc", "c")["ip"] == "192.0.2.2"
    assert address_of(apiserver, "svc", "a") == {"hostname": "lb.example.test"}
    assert apiserver.get("svc", "own")["status"]["loadBalancer"] == {}


def test_an_ingress_gets_an_address(apiserver):
    spec = {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}
    apiserver.apply({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a"}, "spec": spec})
    assert address_of(apiserver, "ingresses", "a") == {"ip": "192.0.2.1"}
