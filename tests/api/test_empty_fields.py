"""Mostly an empty list or map is the same as none. These are the places where it is not."""

import pytest

from tests.support.api import causes
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.widgets import DEFINITIONS, definition, served_version

POLICIES = "/apis/networking.k8s.io/v1/namespaces/{ns}/networkpolicies"
WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
AUTOSCALERS = "/apis/autoscaling/v2/namespaces/{ns}/horizontalpodautoscalers"
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


async def test_sending_an_empty_list_again_raises_a_network_policys_generation(api):
    policy = {"metadata": {"name": "web"}, "spec": {"podSelector": {}, "egress": []}}
    assert "egress" not in (await api.post(POLICIES, policy))["spec"]
    assert (await api.put(f"{POLICIES}/web", policy))["metadata"]["generation"] == 2
    assert (await api.patch(f"{POLICIES}/web", {"spec": {"egress": []}}))["metadata"]["generation"] == 3
    assert (await api.patch(f"{POLICIES}/web", {"spec": {"egress": None}}))["metadata"]["generation"] == 3


async def test_an_empty_bundle_raises_a_webhook_configurations_generation(api):
    webhook = {"name": "a.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    webhook["clientConfig"] = {"url": "https://example.test"}
    stored = await api.post(WEBHOOKS, {"metadata": {"name": "{ns}"}, "webhooks": [webhook]})
    stored["webhooks"][0]["clientConfig"]["caBundle"] = ""
    assert (await api.put(WEBHOOKS + "/{ns}", stored))["metadata"]["generation"] == 2
    await api.delete(WEBHOOKS + "/{ns}")


@pytest.mark.parametrize(("resource", "field"), [("configmaps", "binaryData"), ("secrets", "data")])
async def test_an_empty_map_is_a_change_to_an_immutable_object(api, resource, field):
    path = f"/api/v1/namespaces/{{ns}}/{resource}"
    stored = await api.post(path, {"metadata": {"name": "one"}, "immutable": True})
    assert causes(await api.put(f"{path}/one", {**stored, field: {}}, expect=422)) == {field: "Forbidden"}
    await api.put(f"{path}/one", stored)


async def test_elsewhere_an_empty_map_changes_nothing(api):
    stored = await api.post(CONFIGMAPS, configmap("one"))
    assert await api.put(f"{CONFIGMAPS}/one", {**stored, "binaryData": {}}) == stored


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"resources": {"claims": []}}, "spec.resources.claims"),
        (
            {"os": {"name": "windows"}, "securityContext": {"supplementalGroups": []}},
            "spec.securityContext.supplementalGroups",
        ),
        (
            {
                "volumes": [
                    {"name": "a", "ephemeral": {"volumeClaimTemplate": {"metadata": {"finalizers": []}, "spec": CLAIM}}}
                ]
            },
            "spec.volumes[0].ephemeral.volumeClaimTemplate.metadata.finalizers",
        ),
    ],
)
async def test_what_a_pod_may_not_have_it_may_not_have_empty(api, spec, field):
    assert causes(await api.post(PODS, pod("one", **spec), expect=422)) == {field: "Forbidden"}


async def test_empty_scaling_policies_get_no_default(api):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2, "behavior": {"scaleUp": {"policies": []}}}
    refusal = await api.post(AUTOSCALERS, {"metadata": {"name": "web"}, "spec": spec}, expect=422)
    assert causes(refusal) == {"spec.behavior.scaleUp.policies": "Required"}


async def test_an_empty_keyword_counts_at_the_root_of_a_schema_with_a_status(api):
    version = served_version(subresources={"status": {}})
    version["schema"]["openAPIV3Schema"]["allOf"] = []
    refusal = await api.post(DEFINITIONS, definition(version), expect=422)
    assert causes(refusal) == {"spec.validation.openAPIV3Schema": "Invalid"}
