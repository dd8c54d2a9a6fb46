"""How long the files of a process pod's claim last."""

import sys
from contextlib import asynccontextmanager

import pytest

from apiserver.config import Config
from apiserver.server import running
from tests.node.support import mounted, pod, shell
from tests.support.etcd import running_etcd
from tests.support.waiting import eventually
from tests.support.workloads import core

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap"),
    pytest.mark.usefixtures("bubblewrap"),
]
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
NAMED = {"persistentVolumeClaim": {"claimName": "c"}}


@asynccontextmanager
async def cluster(**settings):
    async with running(Config(nodes=1, runtime="process", controllers=("default",), **settings)) as server:
        yield server
    assert not server.supervisor.failures


async def create(server, manifest):
    resource = f"{manifest['kind'].lower()}s"
    if resource != "persistentvolumes":
        manifest["metadata"]["namespace"] = "default"
    await server.context.client.create(resource, manifest)


async def delete(server, *what):
    await server.context.client.delete(*what)
    assert await server.supervisor.until_idle(30)


async def names_after_adding(server, name):
    """Each pod adds its name to a file in the claim, and tells what is there."""
    app = shell("hostname >> /data/names; cp /data/names /dev/termination-log", **mounted("/data"))
    await create(server, pod(name, app, restartPolicy="Never", volumes=[{"name": "v", **NAMED}]))

    async def ended():
        statuses = (await server.context.client.get("pods", name, "default"))["status"].get("containerStatuses", ())
        return statuses and statuses[0]["state"].get("terminated")

    message = (await eventually(ended))["message"]
    await delete(server, "pods", name, "default")
    return message.split()


async def test_they_outlast_the_server_in_its_data_folder_and_go_with_their_volume(tmp_path):
    async with cluster(data_dir=tmp_path) as server:
        await create(server, core("PersistentVolumeClaim", "c", spec=CLAIM))
        assert await names_after_adding(server, "a") == ["a"]
    async with cluster(data_dir=tmp_path) as server:
        assert await names_after_adding(server, "b") == ["a", "b"]
        (folder,) = (tmp_path / "volumes").iterdir()
        await delete(server, "persistentvolumeclaims", "c", "default")
        await eventually(lambda: not folder.exists())


@pytest.fixture
def etcd(tmp_path):
    with running_etcd(tmp_path) as started:
        yield started


async def test_on_etcd_a_warning_says_that_the_claim_outlasts_them(etcd):
    async with cluster(etcd=etcd.config()) as server:
        await create(server, core("PersistentVolumeClaim", "c", spec=CLAIM))
        await names_after_adding(server, "a")
        (event,) = await eventually(lambda: server.context.client.select("events", fields="reason=NotPersistent"))
    assert "the files of the claim c are not in etcd" in event["message"]


@pytest.mark.parametrize(("policy", "expected"), [("Retain", ["a", "b"]), ("Recycle", ["b"])])
async def test_the_reclaim_policy_decides_what_the_next_claim_finds(policy, expected):
    volume = {
        "accessModes": CLAIM["accessModes"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/disk"},
        "persistentVolumeReclaimPolicy": policy,
    }
    async with cluster() as server:
        for name in "ab":
            await create(server, core("PersistentVolume", "disk", spec=volume))
            claim = core("PersistentVolumeClaim", "c", spec={**CLAIM, "storageClassName": ""})
            await create(server, claim)
            names = await names_after_adding(server, name)
            await delete(server, "persistentvolumeclaims", "c", "default")
            await delete(server, "persistentvolumes", "disk")
    assert names == expected
