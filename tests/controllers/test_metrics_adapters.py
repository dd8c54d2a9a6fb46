"""Autoscalers on custom and external metrics, which an adapter on loopback serves."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from apiserver.meta.conditions import condition, is_true
from tests.controllers.support import cluster_of
from tests.controllers.test_autoscalers import autoscaler
from tests.support.waiting import eventually
from tests.support.workloads import workload

API_SERVICES = "apiservices.apiregistration.k8s.io"
CUSTOM = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default"
EXTERNAL = "/apis/external.metrics.k8s.io/v1beta1/namespaces/default"
WEB = workload("Deployment", replicas=2)
AT_ONCE = {"scaleDown": {"stabilizationWindowSeconds": 0}}
TOTAL = {"type": "Value", "value": "10"}
AVERAGE = {"type": "AverageValue", "averageValue": "10"}


def metric(type_, target, **fields):
    source = {"metric": {"name": "load", "selector": {"matchLabels": {"queue": "a"}}}, "target": target, **fields}
    return {"type": type_, type_.lower(): source}


class Adapter:
    def __init__(self):
        self.items = []
        self.requests = []

    def gives(self, *values):
        self.items = [{"value": value} for value in values]

    async def answer(self, request):
        if "/namespaces/" not in request.path:
            return web.json_response({"resources": []})
        self.requests.append(request)
        return web.json_response({"items": self.items})


@asynccontextmanager
async def with_adapter(folder, **settings):
    adapter = Adapter()
    runner = web.ServerRunner(web.Server(adapter.answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    services = {"default/adapter": f"http://127.0.0.1:{runner.addresses[0][1]}"}
    try:
        async with cluster_of(folder, nodes=1, services=services, **settings) as cluster:
            await register(cluster, "v1beta2", "custom.metrics.k8s.io")
            await register(cluster, "v1beta1", "external.metrics.k8s.io")
            await cluster.settled(await cluster.create(WEB))
            yield cluster, adapter
    finally:
        await runner.cleanup()


async def register(cluster, version, group):
    name = f"{version}.{group}"
    spec = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 1}
    spec["service"] = {"namespace": "default", "name": "adapter"}
    await cluster.client.create(API_SERVICES, {"metadata": {"name": name}, "spec": spec})

    async def is_available():
        return is_true(await cluster.client.get(API_SERVICES, name), "Available")

    await eventually(is_available)


async def size_after_a_look(cluster):
    await cluster.at_rest()
    cluster.clock.advance(16)
    return (await cluster.settled(WEB))["spec"]["replicas"]


@pytest.mark.parametrize(
    ("given", "values", "path", "replicas", "current"),
    [
        (metric("External", TOTAL), ["5", "10"], f"{EXTERNAL}/load", 3, {"value": "15"}),
        (metric("External", TOTAL), ["10500m"], f"{EXTERNAL}/load", 2, {"value": "10500m"}),
        (metric("External", AVERAGE), ["31"], f"{EXTERNAL}/load", 4, {"averageValue": "15500m"}),
        (
            metric("Object", AVERAGE, describedObject={"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}),
            ["30"],
            f"{CUSTOM}/deployments.apps/web/load",
            3,
            {"averageValue": "15"},
        ),
        (
            metric("Object", TOTAL, describedObject={"apiVersion": "v1", "kind": "Namespace", "name": "other"}),
            ["20"],
            f"{CUSTOM}/metrics/load",
            4,
            {"value": "20"},
        ),
    ],
)
async def test_a_total_sets_the_replicas(tmp_path, given, values, path, replicas, current):
    async with with_adapter(tmp_path) as (cluster, adapter):
        adapter.gives(*values)
        status = (await cluster.settled(await cluster.create(autoscaler(metrics=[given]))))["status"]
        assert status["desiredReplicas"] == replicas
        assert status["currentMetrics"][0][given["type"].lower()]["current"] == current
        (request,) = adapter.requests
        assert (request.path, list(request.query.values())) == (path, ["queue=a"])
        assert request.headers["X-Remote-User"] == "system:serviceaccount:kube-system:horizontal-pod-autoscaler"


async def test_a_metric_of_pods_is_averaged(tmp_path):
    async with with_adapter(tmp_path) as (cluster, adapter):
        pods = await cluster.client.select("pods", "default")
        adapter.items = [{"describedObject": {"name": pod["metadata"]["name"]}, "value": "15"} for pod in pods]
        await cluster.settled(await cluster.create(autoscaler(metrics=[metric("Pods", AVERAGE)])))
        assert (await cluster.settled(WEB))["spec"]["replicas"] == 3
        (request,) = adapter.requests
        assert request.path == f"{CUSTOM}/pods/*/load"
        assert dict(request.query) == {"labelSelector": "app=web", "metricLabelSelector": "queue=a"}


async def test_an_answer_that_is_no_metric_changes_nothing(tmp_path):
    async with with_adapter(tmp_path) as (cluster, adapter):
        made = await cluster.create(autoscaler(metrics=[metric("External", TOTAL)]))
        for items in ([], None, "text", [{}], [{"value": "much"}], [{"value": "1e999999"}]):
            adapter.items = items
            assert await size_after_a_look(cluster) == 2
            assert condition(await cluster.settled(made), "ScalingActive")["reason"] == "FailedGetExternalMetric"


@pytest.mark.parametrize(("version", "replicas"), [("1.34", 2), ("1.35", 3)])
async def test_a_tolerance_is_heeded_by_its_gate(tmp_path, version, replicas):
    async with with_adapter(tmp_path, kubernetes_version=version) as (cluster, adapter):
        adapter.gives("21")
        await cluster.create(
            autoscaler(metrics=[metric("External", AVERAGE)], behavior={"scaleUp": {"tolerance": "0"}})
        )
        assert await size_after_a_look(cluster) == replicas


@pytest.mark.parametrize(("version", "mark", "after_a_pause"), [("1.34", None, 3), ("1.37", "True", 0)])
async def test_a_target_goes_to_zero_and_back(tmp_path, version, mark, after_a_pause):
    gates = {"HPAScaleToZero": True}
    async with with_adapter(tmp_path, kubernetes_version=version, feature_gates=gates) as (cluster, adapter):
        adapter.gives("0")
        made = await cluster.create(autoscaler(minReplicas=0, metrics=[metric("External", AVERAGE)], behavior=AT_ONCE))
        assert await size_after_a_look(cluster) == 0
        assert condition(await cluster.settled(made), "ScaledToZero").get("status") == mark
        adapter.gives("30")
        assert await size_after_a_look(cluster) == 3
        await cluster.change(WEB, replicas=0)
        assert await size_after_a_look(cluster) == after_a_pause


async def test_a_raised_minimum_wakes_a_target_that_the_autoscaler_put_to_sleep(tmp_path):
    async with with_adapter(tmp_path, kubernetes_version="1.37") as (cluster, adapter):
        adapter.gives("0")
        made = await cluster.create(autoscaler(minReplicas=0, metrics=[metric("External", AVERAGE)], behavior=AT_ONCE))
        assert await size_after_a_look(cluster) == 0
        status = (await cluster.change(made, minReplicas=6))["status"]
        assert (status["desiredReplicas"], status["observedGeneration"]) == (6, 2)
