"""The fields and rules that feature gates bring to workloads and autoscalers."""

import json

import pytest

from tests.controllers.test_autoscalers import QUEUE, autoscaler
from tests.support.api import causes
from tests.support.serving import served
from tests.support.workloads import job, workload

APPS = "/apis/apps/v1/namespaces/default"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
AUTOSCALERS = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
AUTOSCALERS_V1 = AUTOSCALERS.replace("v2", "v1")
BEHAVIOR = "autoscaling.alpha.kubernetes.io/behavior"
STARTED = {"startTime": "2030-01-01T00:00:00Z"}
SUSPENDED = {"conditions": [{"type": "Suspended", "status": "True"}]}


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet"])
@pytest.mark.parametrize(("version", "kept"), [("1.34", None), ("1.35", 2)])
async def test_terminating_replicas_are_kept_by_their_gate(kind, version, kept):
    async with served(kubernetes_version=version) as api:
        path = f"{APPS}/{kind.lower()}s"
        await api.post(path, workload(kind))
        patched = await api.patch(f"{path}/web/status", {"status": {"terminatingReplicas": 2}})
        assert patched["status"].get("terminatingReplicas") == kept
        await api.patch(f"{path}/web/status", {"status": {"terminatingReplicas": -1}}, expect=422 if kept else 200)


def stateful_set(**rolling):
    return workload("StatefulSet", updateStrategy={"rollingUpdate": rolling})


async def test_max_unavailable_is_defaulted_and_checked_only_with_its_gate():
    async with served(kubernetes_version="1.36") as api:
        created = await api.post(f"{APPS}/statefulsets", stateful_set(maxUnavailable=0))
        assert created["spec"]["updateStrategy"]["rollingUpdate"] == {"partition": 0}
    async with served(kubernetes_version="1.37") as api:
        for value in (0, "0%", -1, "101%", "many"):
            refusal = await api.post(f"{APPS}/statefulsets", stateful_set(maxUnavailable=value), expect=422)
            assert causes(refusal) == {"spec.updateStrategy.rollingUpdate.maxUnavailable": "Invalid"}
        created = await api.post(f"{APPS}/statefulsets", workload("StatefulSet"))
        assert created["spec"]["updateStrategy"]["rollingUpdate"] == {"partition": 0, "maxUnavailable": 1}
        assert "Warning" not in api.last.headers


@pytest.mark.parametrize(("version", "kept"), [("1.34", None), ("1.35", "50m")])
async def test_a_tolerance_is_kept_by_its_gate_in_both_versions_of_the_api(version, kept):
    async with served(kubernetes_version=version) as api:
        await api.post(AUTOSCALERS, autoscaler(behavior={"scaleUp": {"tolerance": "0.05"}}))
        old_form = await api.get(f"{AUTOSCALERS_V1}/scaler")
        assert json.loads(old_form["metadata"]["annotations"][BEHAVIOR])["ScaleUp"]["Tolerance"] == kept
        annotations = {BEHAVIOR: json.dumps({"ScaleDown": {"Tolerance": "50m"}})}
        await api.patch(f"{AUTOSCALERS_V1}/scaler", {"metadata": {"annotations": annotations}})
        assert (await api.get(f"{AUTOSCALERS}/scaler"))["spec"]["behavior"]["scaleDown"].get("tolerance") == kept
        negative = autoscaler(name="negative", behavior={"scaleUp": {"tolerance": "-1"}})
        await api.post(AUTOSCALERS, negative, expect=422 if kept else 201)


async def test_no_replicas_need_the_gate_and_a_metric_that_needs_no_pod():
    async with served(kubernetes_version="1.36") as api:
        refusal = await api.post(AUTOSCALERS, autoscaler(minReplicas=0, metrics=[QUEUE]), expect=422)
        assert causes(refusal) == {"spec.minReplicas": "Invalid"}
    async with served(kubernetes_version="1.37") as api:
        assert causes(await api.post(AUTOSCALERS, autoscaler(minReplicas=0), expect=422)) == {
            "spec.metrics": "Forbidden"
        }
        await api.post(AUTOSCALERS, autoscaler(minReplicas=0, metrics=[QUEUE]))


async def test_what_was_stored_with_a_gate_can_be_updated_without_it(tmp_path):
    made = autoscaler(minReplicas=0, metrics=[QUEUE], behavior={"scaleUp": {"tolerance": "50m"}})
    async with served(
        data_dir=tmp_path, feature_gates={"HPAScaleToZero": True, "HPAConfigurableTolerance": True}
    ) as api:
        await api.post(AUTOSCALERS, made)
    async with served(data_dir=tmp_path) as api:
        await api.patch(f"{AUTOSCALERS_V1}/scaler", {"spec": {"maxReplicas": 3}})
        spec = (await api.patch(f"{AUTOSCALERS}/scaler", {"spec": {"maxReplicas": 4}}))["spec"]
        assert (spec["minReplicas"], spec["behavior"]["scaleUp"]["tolerance"]) == (0, "50m")


@pytest.mark.parametrize(("version", "generation"), [("1.36", None), ("1.37", 3)])
async def test_an_autoscaler_has_a_generation_by_its_gate(version, generation):
    async with served(kubernetes_version=version) as api:
        await api.post(AUTOSCALERS, autoscaler())
        await api.patch(f"{AUTOSCALERS}/scaler", {"spec": {"maxReplicas": 3}})
        annotations = {BEHAVIOR: json.dumps({"ScaleDown": {"SelectPolicy": "Min"}})}
        patched = await api.patch(f"{AUTOSCALERS_V1}/scaler", {"metadata": {"annotations": annotations}})
        assert patched["metadata"].get("generation") == generation


@pytest.mark.parametrize(
    ("version", "suspend", "status", "changeable"),
    [
        ("1.35", True, {}, {"placement"}),
        ("1.35", True, STARTED | SUSPENDED, set()),
        ("1.36", True, {}, {"placement", "resources"}),
        ("1.36", True, STARTED | SUSPENDED, {"placement", "resources"}),
        ("1.36", True, STARTED, set()),
        ("1.36", True, SUSPENDED | {"active": 1}, set()),
        ("1.36", False, {}, set()),
    ],
)
async def test_what_can_change_in_a_jobs_template(version, suspend, status, changeable):
    changes = {
        "placement": {"nodeSelector": {"zone": "east"}, "tolerations": [{"operator": "Exists"}]},
        "resources": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]},
        "image": {"containers": [{"name": "app", "image": "example.test/app:2"}]},
    }
    async with served(kubernetes_version=version) as api:
        await api.post(JOBS, job(suspend=suspend))
        await api.patch(f"{JOBS}/work/status", {"status": status})
        for name, change in changes.items():
            patch = {"spec": {"template": {"spec": change}}}
            await api.patch(f"{JOBS}/work", patch, "strategic", expect=200 if name in changeable else 422)
