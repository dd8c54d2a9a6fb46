import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.node.support import container, pod, try_kubectl
from tests.support.workloads import kubectl

pytestmark = pytest.mark.apiserver(nodes=2, controllers="default")
NODE = "/api/v1/nodes/node-1/proxy"


def scrape(server):
    families = text_string_to_metric_families(kubectl(server, "get", "--raw", f"{NODE}/metrics/resource"))
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.timestamp for sample in samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_a_node_tells_its_health_and_its_pods(apiserver):
    apiserver.apply([pod("here", nodeName="node-1"), pod("there", nodeName="node-2")])
    apiserver.wait_for("pods", "here", "Ready")
    assert kubectl(apiserver, "get", "--raw", f"{NODE}/healthz") == "ok"
    (found,) = json.loads(kubectl(apiserver, "get", "--raw", "/api/v1/nodes/node-1:10250/proxy/pods/"))["items"]
    assert (found["metadata"]["name"], found["status"]["phase"]) == ("here", "Running")


def test_cpu_seconds_rise_with_the_usage_and_never_fall(apiserver):
    apiserver.apply(pod("p", container("a"), container("b"), nodeName="node-1"))
    apiserver.set_usage(container="*", cpu="250m", memory="1Mi")
    apiserver.advance_clock(1000)
    first = scrape(apiserver)
    assert first["container_cpu_usage_seconds_total", "a", "default", "p"] == pytest.approx(250, abs=15)
    assert first["pod_cpu_usage_seconds_total", "default", "p"] == pytest.approx(500, abs=30)
    assert first["pod_memory_working_set_bytes", "default", "p"] == first["node_memory_working_set_bytes",] == 2 << 20
    apiserver.delete("pods", "p")
    apiserver.wait_for("pods", "p", deleted=True)
    assert scrape(apiserver) == {
        ("node_cpu_usage_seconds_total",): first["node_cpu_usage_seconds_total",],
        ("node_memory_working_set_bytes",): 0,
        ("resource_scrape_error",): 0,
    }


def test_other_routes_and_a_node_that_is_down_are_refused(apiserver):
    assert b"answers only /healthz" in try_kubectl(apiserver, "get", "--raw", f"{NODE}/stats/summary").stderr
    assert b"MethodNotAllowed" in try_kubectl(apiserver, "delete", "--raw", f"{NODE}/pods").stderr
    with apiserver.faults.node_down("node-1"):
        assert b"node-1 is down" in try_kubectl(apiserver, "get", "--raw", f"{NODE}/healthz").stderr
