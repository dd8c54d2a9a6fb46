"""LimitRanges, ResourceQuotas, Leases, the classes that pods name, and the kinds that are only stored."""

import pytest

from tests.support.api import TABLE, causes

LIMITS, QUOTAS = "/api/v1/namespaces/{ns}/limitranges", "/api/v1/namespaces/{ns}/resourcequotas"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/{ns}/leases"
PRIORITIES, RUNTIMES = "/apis/scheduling.k8s.io/v1/priorityclasses", "/apis/node.k8s.io/v1/runtimeclasses"
FLOWS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
LEVELS = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"


def named(name="{ns}", **content):
    return {"metadata": {"name": name}, **content}


def limits(kind="Container", **bounds):
    return named(spec={"limits": [{"type": kind, **bounds}]})


def selecting(scope, operator):
    return named(spec={"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator}]}})


def flow(name="{ns}", **spec):
    return named(name, spec={"priorityLevelConfiguration": {"name": "low"}, **spec})


def flow_rule(**rule):
    return flow(rules=[{"subjects": [{"kind": "User", "user": {"name": "nobody"}}], **rule}])


def queued(**queuing):
    return named(spec={"type": "Limited", "limited": {"limitResponse": {"type": "Queue", "queuing": queuing}}})


def api_service(name="v1.{ns}.test", **spec):
    return named(
        name, spec={"group": "{ns}.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, **spec}
    )


REFUSALS = [
    (LIMITS, limits("Pod", min={"cpu": "2"}, max={"cpu": "1"}), "spec.limits[0].min[cpu]", "Invalid"),
    (LIMITS, limits("Pod", default={"cpu": "1"}), "spec.limits[0].default", "Forbidden"),
    (LIMITS, limits("PersistentVolumeClaim"), "spec.limits[0].limits", "Required"),
    (LIMITS, limits("Node"), "spec.limits[0].type", "Invalid"),
    (LIMITS, limits(maxLimitRequestRatio={"cpu": "0.5"}), "spec.limits[0].maxLimitRequestRatio[cpu]", "Invalid"),
    (
        LIMITS,
        limits(max={"a.io/gpu": "2"}, defaultRequest={"a.io/gpu": "1"}),
        "spec.limits[0].defaultRequest[a.io/gpu]",
        "Invalid",
    ),
    (QUOTAS, named(spec={"hard": {"pods": "1.5"}}), "spec.hard[pods]", "Invalid"),
    (QUOTAS, named(spec={"hard": {"storage": "1"}}), "spec.hard[storage]", "Invalid"),
    (QUOTAS, named(spec={"hard": {"cpu": "1"}, "scopes": ["BestEffort"]}), "spec.scopes", "Invalid"),
    (QUOTAS, named(spec={"scopes": ["Terminating", "NotTerminating"]}), "spec.scopes", "Invalid"),
    (QUOTAS, selecting("PriorityClass", "In"), "spec.scopeSelector.matchExpressions.values", "Required"),
    (LEASES, named(spec={"leaseDurationSeconds": 0}), "spec.leaseDurationSeconds", "Invalid"),
    (PRIORITIES, named(value=1_000_000_001), "value", "Forbidden"),
    (PRIORITIES, named("system-mine", value=1), "metadata.name", "Forbidden"),
    (RUNTIMES, named(handler="a.b"), "handler", "Invalid"),
    (
        RUNTIMES,
        named(handler="a", scheduling={"tolerations": [{"key": "a"}] * 2}),
        "scheduling.tolerations[1]",
        "Duplicate",
    ),
    (FLOWS, flow(matchingPrecedence=1), "spec.matchingPrecedence", "Invalid"),
    (FLOWS, flow("catch-all"), "spec", "Invalid"),
    (FLOWS, flow_rule(), "spec.rules[0]", "Required"),
    (
        FLOWS,
        flow_rule(nonResourceRules=[{"verbs": ["get"], "nonResourceURLs": ["/a*"]}]),
        "spec.rules[0].nonResourceRules[0].nonResourceURLs[0]",
        "Invalid",
    ),
    (LEVELS, named(spec={"type": "Exempt"}), "spec.type", "Invalid"),
    (LEVELS, queued(queues=512, handSize=8), "spec.limited.limitResponse.queuing.handSize", "Invalid"),
    (API_SERVICES, api_service("v2.{ns}.test"), "metadata.name", "Invalid"),
    (API_SERVICES, api_service(insecureSkipTLSVerify=True), "spec.insecureSkipTLSVerify", "Invalid"),
]


async def test_invalid_objects_are_refused(api):
    for path, body, field, reason in REFUSALS:
        assert causes(await api.post(path, body, dryRun="All", expect=422)) == {field: reason}, body


@pytest.mark.parametrize(
    ("path", "body", "change", "field"),
    [
        (PRIORITIES, named(value=1), {"value": 2}, "value"),
        (PRIORITIES, named(value=1), {"preemptionPolicy": "Never"}, "preemptionPolicy"),
        (RUNTIMES, named(handler="a"), {"handler": "b"}, "handler"),
        (QUOTAS, named(), {"spec": {"scopes": ["BestEffort"]}}, "spec.scopes"),
    ],
)
async def test_some_fields_never_change(api, path, body, change, field):
    await api.post(path, body)
    refusal = await api.patch(path + "/{ns}", change, expect=422)
    await api.delete(path + "/{ns}")
    assert causes(refusal).keys() == {field}


async def test_a_containers_defaults_come_from_its_bounds(api):
    created = await api.post(LIMITS, limits(max={"cpu": "2"}, min={"cpu": "100u", "memory": "1Mi"}))
    [limit] = created["spec"]["limits"]
    assert (limit["default"], limit["defaultRequest"]) == ({"cpu": "2"}, {"cpu": "2", "memory": "1Mi"})
    assert limit["min"]["cpu"] == "1m"


async def test_a_quota_shows_its_use(api):
    hard = {"requests.cpu": "2", "limits.cpu": "1", "pods": "3"}
    await api.post(QUOTAS, named(spec={"hard": hard}))
    await api.patch(QUOTAS + "/{ns}/status", {"status": {"hard": hard, "used": {"pods": "1"}}})
    [row] = (await api.get(QUOTAS, headers=TABLE))["rows"]
    assert row["cells"][1:3] == ["pods: 1/3, requests.cpu: 0/2", "limits.cpu: 0/1"]


async def test_a_lease_is_created_by_a_put_and_updated_only_at_a_known_version(api):
    lease = named(spec={"holderIdentity": "a", "preferredHolder": "b"})
    assert (await api.put(LEASES + "/{ns}", lease, expect=201))["spec"] == {"holderIdentity": "a"}
    assert causes(await api.put(LEASES + "/{ns}", lease, expect=422)) == {"metadata.resourceVersion": "Invalid"}


async def test_the_system_priority_classes_exist_and_cannot_be_deleted(api):
    assert (await api.get(PRIORITIES + "/system-node-critical"))["value"] == 2_000_001_000
    await api.delete(PRIORITIES + "/system-cluster-critical", dryRun="All", expect=403)


@pytest.mark.parametrize(
    ("path", "body", "cells"),
    [
        (FLOWS, flow(), ["low", 1000, "<none>"]),
        (LEVELS, queued(), ["Limited", 30, 64, 8, 50]),
        (API_SERVICES, api_service(), ["Local", "True"]),
        (API_SERVICES, api_service(service={"namespace": "a", "name": "b"}), ["a/b", "Unknown"]),
    ],
)
async def test_tables_show_the_defaults(api, path, body, cells):
    [row] = (await api.post(path, body, dryRun="All", headers=TABLE))["rows"]
    assert row["cells"][1 : len(cells) + 1] == cells


async def test_component_statuses_tell_of_the_store(api):
    rows = (await api.get("/api/v1/componentstatuses", headers=TABLE))["rows"]
    assert ["etcd-0", "Healthy", "ok", ""] in [row["cells"] for row in rows]
    assert "deprecated" in api.last.headers["Warning"]
