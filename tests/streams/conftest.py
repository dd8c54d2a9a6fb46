import aiohttp
import pytest

from tests.support.kubelets import SPDY_ONLY, cluster_with_kubelets


@pytest.fixture
async def cluster(tmp_path):
    async with cluster_with_kubelets(tmp_path) as made:
        yield made


@pytest.fixture(params=["near", "far"])
def pod_name(request):
    return request.param


@pytest.fixture(params=[{}, SPDY_ONLY], ids=["websocket", "spdy"])
def transport(request):
    """The environment that makes kubectl use it."""
    return request.param


@pytest.fixture
async def websocket(cluster):
    """Opens one to a path below the namespace's pods."""
    async with aiohttp.ClientSession(cluster.server.url, headers=cluster.headers) as session:

        def connect(path, *protocols):
            return session.ws_connect(f"/api/v1/namespaces/default/pods/{path}", protocols=protocols, ssl=cluster.tls)

        yield connect
