"""Every test here runs on each store, with the cachers ready and paused, through HTTP."""

from contextlib import asynccontextmanager

import pytest

from apiserver.config import Config
from apiserver.server import running
from tests.support.api import connected
from tests.support.etcd import running_etcd

RESOURCES = ("configmaps", "pods", "namespaces")


@pytest.fixture(scope="session")
def shared_etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as etcd:
        yield etcd


@pytest.fixture(params=["memory", "sqlite", "etcd"])
def store_settings(request, tmp_path):
    if request.param == "etcd":
        # Asked for here, because a skip from within an async fixture leaks an event loop, which fails a later test.
        etcd = request.getfixturevalue("shared_etcd")
        return lambda: {"etcd": etcd.config()}
    folders = (tmp_path / f"data{number}" for number in range(1000))
    return lambda: {"data_dir": next(folders)} if request.param == "sqlite" else {}


@pytest.fixture(params=["ready", "paused"])
def state(request):
    return request.param


@pytest.fixture
def start(store_settings, tmp_path):
    """Starts a server on a new store. The client that it gives also has `server`, `store`, `clock` and `cacher`."""

    @asynccontextmanager
    async def started(**settings):
        config = Config(kubeconfig=tmp_path / "kubeconfig", allow_faults=True, **store_settings(), **settings)
        config.kubeconfig.unlink(missing_ok=True)
        async with running(config) as server, connected(config.kubeconfig) as api:
            api.server, api.store, api.clock = server, server.registry.store, server.registry.clock
            api.cacher = server.registry.find_cacher("configmaps")
            yield api

    return started


@pytest.fixture
async def ready(start):
    """For the tests that change the cacher's state themselves."""
    async with start() as api:
        yield api


@pytest.fixture
async def api(ready, state):
    if state == "paused":
        for resource in RESOURCES:
            await ready.post(f"/debug/cachers/{resource}/pause", None)
    ready.source = "cache" if state == "ready" else "storage"
    return ready
