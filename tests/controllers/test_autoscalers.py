import json
import subprocess

import pytest

from apiserver.controllers.horizontal_pod_autoscaler.behavior import ScalingHistory
from apiserver.controllers.horizontal_pod_autoscaler.proposals import (
    MetricError,
    Target,
    propose_for_resource,
    tolerance_in,
)
from apiserver.meta.quantity import amount
from tests.support.programs import program
from tests.support.waiting import until
from tests.support.workloads import bare_pod, conditions_of, events_about, kubectl, reasons_about, workload

on_nodes = pytest.mark.apiserver(nodes=2, controllers="default")
APP = {"name": "app", "image": "example.test/app:1", "resources": {"requests": {"cpu": "100m"}}}
HALF = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}
QUEUE = {"type": "External", "external": {"metric": {"name": "queue"}, "target": {"type": "Value", "value": "1"}}}


def autoscaler(kind="Deployment", api_version="apps/v1", name="scaler", **spec):
    target = {"apiVersion": api_version, "kind": kind, "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 10, "metrics": [HALF], **spec}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name}, "spec": spec}


def deploy(server, replicas, container=APP):
    server.apply(workload("Deployment", replicas=replicas, pod={"containers": [container]}))
    has_pods(server, replicas)


def has_pods(server, count):
    server.wait_for(
        "deploy", "web", {"spec": {"replicas": count}, "status": {"replicas": count, "readyReplicas": count}}
    )


def shows(server, *condition):
    return server.wait_for("hpa", "scaler", lambda it: condition in conditions_of(it))


@on_nodes
def test_a_deployment_follows_its_load_up_at_once_and_down_after_five_minutes(apiserver):
    deploy(apiserver, 1)
    apiserver.set_usage(labels="app=web", cpu="400m")
    apiserver.apply(autoscaler(maxReplicas=6))
    status = shows(apiserver, "ScalingLimited", "True", "ScaleUpLimit")["status"]
    assert status["currentMetrics"][0]["resource"]["current"] == {"averageUtilization": 400, "averageValue": "400m"}
    has_pods(apiserver, 4)
    apiserver.advance_clock(15)
    has_pods(apiserver, 6)
    shows(apiserver, "ScalingLimited", "True", "TooManyReplicas")
    apiserver.set_usage(labels="app=web", cpu="10m")
    shows(apiserver, "AbleToScale", "True", "ScaleDownStabilized")
    assert "cpu: 10%/50%" in kubectl(apiserver, "get", "hpa")
    apiserver.advance_clock(301)
    has_pods(apiserver, 2)
    told = "New size: 2; reason: All metrics below target"
    until(lambda: told in [event["message"] for event in events_about(apiserver, "scaler")])


@on_nodes
def test_a_custom_resource_is_scaled_through_its_scale(apiserver):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".spec.pods"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema, "subresources": {"scale": scale}}
    spec = {"group": "example.test", "scope": "Namespaced", "names": {"plural": "farms", "kind": "Farm"}}
    kind = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    farm = {"apiVersion": "example.test/v1", "kind": "Farm", "metadata": {"name": "web"}, "spec": {"size": 1}}
    apiserver.apply(
        [{**kind, "metadata": {"name": "farms.example.test"}, "spec": {**spec, "versions": [version]}}, farm]
    )
    apiserver.apply([bare_pod("web", containers=[APP]), autoscaler("Farm", "example.test/v1")])
    shows(apiserver, "ScalingActive", "False", "InvalidSelector")
    apiserver.patch("farms", "web", {"spec": {"pods": "app=web"}})
    apiserver.wait_for("pods", "web", "Ready")
    apiserver.set_usage(name="w*", cpu=0.15)
    apiserver.wait_for("farms", "web", {"spec": {"size": 3}})


@on_nodes
def test_an_autoscaler_says_why_it_cannot_work(apiserver):
    apiserver.apply(autoscaler())
    shows(apiserver, "AbleToScale", "False", "FailedGetScale")
    deploy(apiserver, 1, {**APP, "resources": {}})
    apiserver.advance_clock(15)
    failed = shows(apiserver, "ScalingActive", "False", "FailedGetResourceMetric")
    assert "missing request for cpu" in failed["status"]["conditions"][1]["message"]
    apiserver.apply(autoscaler(metrics=[QUEUE]))
    shows(apiserver, "ScalingActive", "False", "FailedGetExternalMetric")
    until(lambda: {"FailedGetExternalMetric", "FailedComputeMetricsReplicas"} <= reasons_about(apiserver, "scaler"))
    apiserver.apply(autoscaler(name="rival"))
    apiserver.wait_for("hpa", "rival", lambda it: ("ScalingActive", "False", "AmbiguousSelector") in conditions_of(it))
    apiserver.patch("deploy", "web", {"spec": {"replicas": 0}})
    apiserver.advance_clock(15)
    shows(apiserver, "ScalingActive", "False", "ScalingDisabled")


@on_nodes
def test_kubectl_top_shows_what_was_set(apiserver):
    containers = [APP, {**APP, "name": "proxy"}]
    apiserver.set_usage(labels="app=web", cpu="400m", memory="64Mi")
    apiserver.set_usage(container="proxy", cpu="50m")
    apiserver.apply([bare_pod("web", containers=containers, nodeName="node-1"), bare_pod("idle", nodeName="node-2")])
    apiserver.apply(bare_pod("waiting", nodeSelector={"no": "where"}))
    for name in ("web", "idle"):
        apiserver.wait_for("pods", name, "Ready")

    def top(*arguments):
        return [line.split() for line in kubectl(apiserver, "top", *arguments, "--no-headers").splitlines()]

    assert top("pods") == [["idle", "0m", "0Mi"], ["web", "450m", "64Mi"]]
    assert top("pod", "web", "--containers") == [["web", "app", "400m", "64Mi"], ["web", "proxy", "50m", "0Mi"]]
    assert [row[:2] for row in top("nodes")] == [["node-1", "450m"], ["node-2", "0m"]]
    assert kubectl(apiserver, "get", "podmetrics", "-l", "app=web").split()[-4:] == ["web", "450m", "64Mi", "15s"]
    assert "PodMetrics" in kubectl(apiserver, "explain", "podmetrics")


@on_nodes
def test_usage_is_set_over_debug_and_bad_input_is_refused(apiserver):
    def post(body):
        command = [
            program("kubectl"),
            "--kubeconfig",
            apiserver.kubeconfig,
            "create",
            "--raw",
            "/debug/usage",
            "-f",
            "-",
        ]
        return subprocess.run(command, input=json.dumps(body), capture_output=True, text=True, timeout=60)

    apiserver.apply(bare_pod("web"))
    apiserver.wait_for("pods", "web", "Ready")
    assert json.loads(post({"labels": "app=web", "memory": "1Gi"}).stdout)["items"][0]["memory"] == "1Gi"
    assert "1024Mi" in kubectl(apiserver, "top", "pods")
    for bad in ({"cpu": "much"}, {"cpu": "-1"}, {"labels": "app=web"}, {"labels": "a b", "cpu": 1}, {"gpu": 1}, []):
        assert "does not describe a usage" in post(bad).stderr
    kubectl(apiserver, "delete", "--raw", "/debug/usage")
    assert "1024Mi" not in kubectl(apiserver, "top", "pods")


def test_there_are_no_metrics_without_nodes(apiserver):
    assert "metrics.k8s.io" not in kubectl(apiserver, "api-versions")
    with pytest.raises(ValueError, match="nodes"):
        apiserver.set_usage(cpu="1")


def propose(metric, pods, **behavior):
    return propose_for_resource(metric, Target(pods, len(pods), len(pods), 0, tolerance_in(behavior)))


def measured(cpu, phase="Running", ready="True"):
    status = {"phase": phase, "startTime": "2030-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": ready}]}
    pod = {"metadata": {"name": "web"}, "spec": {"containers": [APP]}, "status": status}
    return pod, {"app": {"cpu": amount(cpu)}} if cpu else {}


@pytest.mark.parametrize(
    ("pods", "wanted"),
    [
        pytest.param([measured("100m")] * 2, 4, id="twice the target"),
        pytest.param([measured("54m")] * 4, 4, id="within the tolerance"),
        pytest.param([measured("10m")] * 4, 1, id="far below"),
        pytest.param([measured("100m"), measured("900m", ready="False")], 2, id="a starting pod counts as idle"),
        pytest.param([measured("80m"), measured("", phase="Pending")], 2, id="a pending pod would take the load"),
        pytest.param([*[measured("0")] * 3, measured("")], 2, id="an unmeasured pod counts as busy"),
        pytest.param([measured("100m"), measured("", phase="Failed")], 2, id="a failed pod is left out"),
    ],
)
def test_what_a_metric_proposes(pods, wanted):
    assert propose(HALF, pods).replicas == wanted


@pytest.mark.parametrize(("cpu", "wanted"), [("50m", 10), ("52m", 11), ("30m", 10), ("20m", 4)])
def test_each_direction_has_its_own_tolerance(cpu, wanted):
    behavior = {"scaleUp": {"tolerance": "10m"}, "scaleDown": {"tolerance": "500m"}}
    assert propose(HALF, [measured(cpu)] * 10, **behavior).replicas == wanted


def test_an_average_value_needs_no_request_but_a_measured_pod():
    target = {"type": "AverageValue", "averageValue": "20m"}
    metric = {"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "app", "target": target}}
    assert propose(metric, [measured("50m")] * 2).replicas == 5
    with pytest.raises(MetricError, match="did not receive metrics"):
        propose(metric, [measured("")])


def rules(*policies, select="Max", window=0):
    listed = [{"type": type_, "value": value, "periodSeconds": 60} for type_, value in policies]
    return {"policies": listed, "selectPolicy": select, "stabilizationWindowSeconds": window}


@pytest.mark.parametrize(
    ("given", "proposed", "sizes"),
    [
        (rules(("Pods", 2)), 99, [12, 12, 14, 14]),
        (rules(("Pods", 2), ("Percent", 50)), 99, [15, 15, 23, 23]),
        (rules(("Pods", 2), ("Percent", 50), select="Min"), 99, [12, 12, 14, 14]),
        (rules(("Pods", 99), window=45), 99, [10, 30, 30, 30]),
        (rules(("Percent", 25)), 1, [7, 7, 5, 5]),
        (rules(("Pods", 99), window=100), 1, [10, 10, 10, 2]),
        (rules(("Pods", 99), select="Disabled"), 1, [10, 10, 10, 10]),
    ],
)
def test_behavior_limits_the_sizes_of_each_half_minute(given, proposed, sizes):
    spec = {"minReplicas": 2, "maxReplicas": 30, "behavior": {"scaleUp": given, "scaleDown": given}}
    history = ScalingHistory(10, 0)
    seen = [10]
    for now in (30, 60, 90, 120):
        seen.append(history.decide(spec, seen[-1], proposed, now).replicas)
        history.note_change(seen[-1] - seen[-2], now)
    assert seen[1:] == sizes
