"""What a version of Kubernetes, its gates and its runtime config decide, whatever the kind."""

import json

import pytest

from apiserver.catalog.builtin import DATA
from apiserver.catalog.gates import all_gates
from apiserver.catalog.release import PATCHES, release_for
from apiserver.config import Config, StartupError
from tests.support.serving import served

PODS = "/api/v1/namespaces/default/pods"
VERSIONS = [f"1.{minor}" for minor in PATCHES]


def pod(**container):
    return {"metadata": {"name": "a"}, "spec": {"containers": [{"name": "app", "image": "app", **container}]}}


@pytest.mark.parametrize("version", VERSIONS)
async def test_each_version_names_itself_and_runs_a_pod(version):
    async with served(kubernetes_version=version, nodes=1, controllers=("all",)) as api:
        told = await api.get("/version")
        assert f"{told['major']}.{told['minor']}" == version
        assert (await api.get("/api/v1/nodes/node-1"))["status"]["nodeInfo"]["kubeletVersion"] == told["gitVersion"]
        assert (await api.get("/openapi/v3/api/v1"))["info"]["version"] == version
        await api.post(PODS, pod())
        await api.post(
            "/api/v1/namespaces/default/services", {"metadata": {"name": "a"}, "spec": {"ports": [{"port": 1}]}}
        )
        assert await api.server.supervisor.until_idle(60)
        assert (await api.get(PODS + "/a"))["status"]["phase"] == "Running"


@pytest.mark.parametrize("version", ["1.31", "1.38", "2.34", "34", "latest", ""])
def test_another_version_is_refused_with_the_range(version):
    with pytest.raises(StartupError, match=r"must be from 1\.32 to 1\.37"):
        release_for(Config(kubernetes_version=version))


@pytest.mark.parametrize("version", ["1.36", "v1.36", "1.36.0", "1.36.x"])
def test_a_patch_release_may_be_named(version):
    assert release_for(Config(kubernetes_version=version)).minor == 36


async def test_a_field_is_unknown_before_its_version_and_dropped_while_its_gate_is_off():
    body = pod(volumeMounts=[], livenessProbe={"httpGet": {"port": 80, "protocol": "HTTP2"}})
    async with served(kubernetes_version="1.36") as older, served(kubernetes_version="1.37") as newer:
        refusal = await older.post(PODS, body, fieldValidation="Strict", expect=400)
        assert 'unknown field "spec.containers[0].livenessProbe.httpGet.protocol"' in refusal["message"]
        created = await newer.post(PODS, body, fieldValidation="Strict")
        assert "protocol" not in created["spec"]["containers"][0]["livenessProbe"]["httpGet"]


async def test_a_version_serves_only_its_own_resources():
    async with served(kubernetes_version="1.32") as api:
        await api.get("/apis/resource.k8s.io/v1/deviceclasses", expect=404)
        await api.get("/apis/apiregistration.k8s.io/v1/apiservices/v1.resource.k8s.io", expect=404)
        names = [each["name"] for each in (await api.get("/apis/networking.k8s.io/v1"))["resources"]]
        assert "ingresses" in names
        assert "servicecidrs" not in names


@pytest.mark.parametrize(
    ("settings", "jobs", "cron_jobs"),
    [
        ({"batch/v1": False}, 404, 404),
        ({"batch/v1/cronjobs": False}, 200, 404),
        ({"batch/v1": False, "batch/v1/jobs": True}, 200, 404),
    ],
)
async def test_the_most_specific_runtime_config_counts(settings, jobs, cron_jobs):
    async with served(runtime_config=settings, nodes=1, controllers=("all",)) as api:
        await api.get("/apis/batch/v1/jobs", expect=jobs)
        await api.get("/apis/batch/v1/cronjobs", expect=cron_jobs)


@pytest.mark.parametrize(
    ("version", "gates", "message"),
    [
        ("1.34", {"Nonsense": True}, "unrecognized feature gate: Nonsense"),
        ("1.33", {"HostnameOverride": False}, "unrecognized feature gate: HostnameOverride"),
        ("1.35", {"PodIndexLabel": True}, "unrecognized feature gate: PodIndexLabel"),
        ("1.34", {"JobSuccessPolicy": False}, "feature is locked to true"),
        ("1.37", {"EmptyDirVolumeMode": True}, "EmptyDirVolumeMode=true is not supported"),
    ],
)
def test_a_gate_that_cannot_be_set_is_refused(version, gates, message):
    with pytest.raises(StartupError, match=message):
        release_for(Config(kubernetes_version=version, feature_gates=gates))


def test_every_gate_of_a_field_has_a_row():
    types = [json.loads(file.read_text()) for file in (DATA / "types").iterdir()]
    fields = [facts for package in types for struct in package.values() for facts in struct["fields"].values()]
    assert {facts["gate"] for facts in fields if "gate" in facts} <= all_gates().keys()
