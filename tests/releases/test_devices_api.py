"""The versions of resource.k8s.io, and the fields that its feature gates bring."""

import pytest

from tests.support.serving import served

GROUP = "/apis/resource.k8s.io"
DRA = {"DynamicResourceAllocation": True}


def claim(name="c", **exactly):
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu", **exactly}}
    return {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}}


@pytest.mark.parametrize(("version", "served_versions"), [("1.33", ["v1beta2"]), ("1.36", ["v1", "v1beta2"])])
async def test_v1beta2_is_served_on_request_and_shows_the_same_objects(version, served_versions):
    settings = {"feature_gates": DRA, "runtime_config": {"resource.k8s.io/v1beta2": True}}
    async with served(kubernetes_version=version, **settings) as api:
        assert [each["version"] for each in (await api.get(GROUP))["versions"]] == served_versions
        await api.post(f"{GROUP}/v1beta2/namespaces/default/resourceclaims", claim())
        for each in served_versions:
            [found] = (await api.get(f"{GROUP}/{each}/resourceclaims"))["items"]
            assert found["spec"] == claim(allocationMode="ExactCount", count=1)["spec"]


async def test_v1beta2_is_absent_by_default():
    async with served() as api:
        await api.get(f"{GROUP}/v1beta2/resourceclaims", expect=404)
