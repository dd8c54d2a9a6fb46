import pytest

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.storage.factory import open_store
from apiserver.supervisor import Supervisor
from tests.support.etcd import running_etcd


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def shared_etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd")) as etcd:
        yield etcd


@pytest.fixture(scope="session")
def shared_old_etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("etcd"), name="etcd-3.4") as etcd:
        yield etcd


@pytest.fixture
def settings(kind, request, tmp_path):
    """A Config's settings for the `kind` of store that the test's module names."""
    if kind.startswith("etcd"):
        return {"etcd": request.getfixturevalue("shared_etcd" if kind == "etcd" else "shared_old_etcd").config()}
    return {"data_dir": tmp_path / "data"} if kind == "sqlite" else {}


@pytest.fixture
async def opened(clock):
    """Opens stores from a Config's settings, and closes them after the test."""
    stores = []

    async def opener(**settings):
        stores.append(await open_store(Config(**settings), clock, Supervisor()))
        return stores[-1]

    yield opener
    for store in stores:
        await store.close()
