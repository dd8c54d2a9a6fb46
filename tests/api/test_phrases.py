"""The short phrases by which programs tell one refusal from another."""

import asyncio

import pytest

from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.waiting import eventually
from tests.support.widgets import WIDGETS, define, served_version, struct, widget
from tests.support.workloads import workload

SERVICES = "/api/v1/namespaces/{ns}/services"
STATEFULSETS = "/apis/apps/v1/namespaces/{ns}/statefulsets"
QUOTAS = "/api/v1/namespaces/{ns}/resourcequotas"


def service(name, **spec):
    return {"metadata": {"name": name}, "spec": {"ports": [{"port": 80}], **spec}}


async def test_a_change_to_what_is_fixed(api):
    name = (await api.post(STATEFULSETS, workload("StatefulSet")))["metadata"]["name"]
    refusal = await api.patch(f"{STATEFULSETS}/{name}", {"spec": {"serviceName": "other"}}, expect=422)
    assert "updates to statefulset spec for fields other than" in refusal["message"]
    await api.post(PODS, pod("one"))
    refusal = await api.patch(f"{PODS}/one", {"spec": {"hostname": "other"}}, expect=422)
    assert "pod updates may not change fields other than" in refusal["message"]
    await api.post(CONFIGMAPS, {**configmap("one", size="1"), "immutable": True})
    refusal = await api.patch(f"{CONFIGMAPS}/one", {"data": {"size": "2"}}, expect=422)
    assert "field is immutable" in refusal["message"]


async def test_an_address_or_a_port_that_cannot_be_had(api):
    refusal = await api.post(SERVICES, service("one", clusterIP="192.0.2.1"), expect=422)
    assert "failed to allocate IP 192.0.2.1" in refusal["message"]
    assert "does not match the current range" in refusal["message"]
    taken = (await api.post(SERVICES, service("one", type="NodePort")))["spec"]
    refusal = await api.post(SERVICES, service("two", type="NodePort", ports=taken["ports"]), expect=422)
    assert "provided port is already allocated" in refusal["message"]
    refusal = await api.post(SERVICES, service("two", clusterIP=taken["clusterIP"]), expect=422)
    assert "provided IP is already allocated" in refusal["message"]


async def test_an_object_that_is_not_where_the_request_points(api):
    stored = await api.post(CONFIGMAPS, configmap("one"))
    refusal = await api.put(f"{CONFIGMAPS}/two", stored, expect=400)
    assert "does not match the name on the URL" in refusal["message"]
    refusal = await api.post("/api/v1/namespaces/default/configmaps", stored, expect=400)
    assert "does not match the namespace sent on the request" in refusal["message"]


async def test_a_stale_write(api):
    stored = await api.post(CONFIGMAPS, configmap("one"))
    await api.patch(f"{CONFIGMAPS}/one", {"data": {"size": "2"}})
    assert "the object has been modified" in (await api.put(f"{CONFIGMAPS}/one", stored, expect=409))["message"]


@pytest.mark.parametrize(
    ("schema", "value", "phrase"),
    [
        ({"type": "integer", "minimum": 1}, 0, "spec.value in body should be greater than or equal to 1"),
        ({"type": "integer"}, "a", 'spec.value in body must be of type integer: "string"'),
        ({"type": "string", "pattern": "^[a-z]+$"}, "A", "spec.value in body should match '^[a-z]+$'"),
        ({"type": "string", "minLength": 2}, "a", "spec.value in body should be at least 2 chars long"),
        ({"type": "string", "format": "date"}, "a", 'spec.value in body must be of type date: "a"'),
        ({"type": "object", "minProperties": 1}, {}, "spec.value in body should have at least 1 properties"),
        ({"type": "string", "enum": ["on"]}, "x", 'spec.value: Unsupported value: "x": supported values: "on"'),
    ],
)
async def test_a_value_that_a_schema_refuses(api, schema, value, phrase):
    await define(api, served_version(struct(value=schema)))
    assert phrase in (await api.post(WIDGETS, widget(value=value), expect=422))["message"]


async def test_creates_that_race_for_a_quota(api):
    hard = {"count/configmaps": "3"}
    await api.post(QUOTAS, {"metadata": {"name": "few"}, "spec": {"hard": hard}})
    await api.patch(f"{QUOTAS}/few/status", {"status": {"hard": hard, "used": {"count/configmaps": "0"}}})

    async def create(name, **query):
        return await api.http.post(api.fill(CONFIGMAPS), json=configmap(name), params=query)

    async def is_enforced():
        await create("first")
        used = (await api.get(f"{QUOTAS}/few"))["status"]["used"]["count/configmaps"]
        await api.delete(f"{CONFIGMAPS}/first")
        return used == "1"

    await eventually(is_enforced)
    answers = await asyncio.gather(*(create(f"c{index}") for index in range(10)))
    refusals = [answer.json()["message"] for answer in answers if not answer.is_success]
    assert len(refusals) == 8
    assert all("exceeded quota: few" in message for message in refusals)


@pytest.mark.parametrize(
    ("spec", "found", "field", "go_type"),
    [
        ({"containers": 1}, "number", "PodSpec.spec.containers", "[]v1.Container"),
        ({"containers": ["a"]}, "string", "PodSpec.spec.containers", "v1.Container"),
        ({"containers": [{"args": [1]}]}, "number", "Container.spec.containers.args", "string"),
        ({"nodeSelector": []}, "array", "PodSpec.spec.nodeSelector", "map[string]string"),
        ({"nodeSelector": {"a.b": True}}, "bool", "PodSpec.spec.nodeSelector", "string"),
        ({"hostPID": {}}, "object", "PodSpec.spec.hostPID", "bool"),
        ({"priority": 2**31}, "number 2147483648", "PodSpec.spec.priority", "int32"),
        ({"activeDeadlineSeconds": 1.5}, "number 1.5", "PodSpec.spec.activeDeadlineSeconds", "int64"),
    ],
)
async def test_a_value_of_the_wrong_type(api, spec, found, field, go_type):
    phrase = f"json: cannot unmarshal {found} into Go struct field {field} of type {go_type}"
    refusal = await api.post(PODS, pod("one", **spec), expect=400)
    assert f'Pod in version "v1" cannot be handled as a Pod: {phrase}' in refusal["message"]
    await api.post(PODS, pod("one"))
    assert phrase in (await api.patch(f"{PODS}/one", {"spec": spec}, expect=422))["message"]
