import pytest

from tests.support.serving import served

GROUP = "/apis/metrics.k8s.io"


@pytest.mark.parametrize(("version", "expected"), [("1.36", ["v1beta1"]), ("1.37", ["v1", "v1beta1"])])
async def test_v1_comes_with_1_37(version, expected):
    async with served(kubernetes_version=version, nodes=1) as api:
        assert [each["version"] for each in (await api.get(GROUP))["versions"]] == expected
        for each in expected:
            node = await api.get(f"{GROUP}/{each}/nodes/node-1")
            assert (node["apiVersion"], node["usage"]) == (f"metrics.k8s.io/{each}", {"cpu": "0", "memory": "0"})
            schemas = (await api.get(f"/openapi/v3{GROUP}/{each}"))["components"]["schemas"]
            assert f"io.k8s.metrics.pkg.apis.metrics.{each}.PodMetrics" in schemas
