"""Workloads that release 0.1.0 left running are taken over as they are.

The sample has that release's keys and bytes for two nodes and these, all at rest: a Deployment and a DaemonSet that
have rolled out twice, a StatefulSet with claims that a partition holds between two revisions, a Job that is done,
an Indexed Job that runs, and a Service. It must never be made anew with later code.
"""

import json
from pathlib import Path

import pytest

from apiserver.meta.times import epoch_seconds
from tests.support.serving import served
from tests.support.waiting import eventually

SAMPLE = Path(__file__).with_name("released-workloads.tsv")
ENTRIES = [line.split(b"\t") for line in SAMPLE.read_bytes().splitlines()]
OBJECTS = [json.loads(value) for _, value in ENTRIES]
PATHS = {
    "Pod": "/api/v1/pods",
    "PersistentVolumeClaim": "/api/v1/persistentvolumeclaims",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "Deployment": "/apis/apps/v1/deployments",
    "ReplicaSet": "/apis/apps/v1/replicasets",
    "StatefulSet": "/apis/apps/v1/statefulsets",
    "DaemonSet": "/apis/apps/v1/daemonsets",
    "ControllerRevision": "/apis/apps/v1/controllerrevisions",
    "Job": "/apis/batch/v1/jobs",
    "EndpointSlice": "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=kubernetes.io/service-name=web",
}
LASTING_METADATA = ("uid", "generation", "labels", "ownerReferences", "deletionTimestamp")
LASTING_STATUS = (
    *("phase", "podIP", "startTime", "completionTime", "active", "succeeded", "failed"),
    *("currentRevision", "updateRevision", "replicas", "readyReplicas", "updatedReplicas", "updatedNumberScheduled"),
)


def essence(obj):
    """What would be different if something had been replaced, restarted or rolled out."""
    metadata, status = obj["metadata"], obj.get("status", {})
    containers = status.get("containerStatuses", ())
    return {
        **{field: metadata.get(field) for field in LASTING_METADATA},
        **{field: status.get(field) for field in LASTING_STATUS},
        # A later version gives a StatefulSet's strategy a further default.
        "spec": {name: value for name, value in obj.get("spec", {}).items() if name != "updateStrategy"},
        "revision": obj.get("revision") or metadata.get("annotations", {}).get("deployment.kubernetes.io/revision"),
        "containers": [(each["restartCount"], each["ready"], list(each["state"])) for each in containers],
        "endpoints": sorted(each["addresses"] for each in obj.get("endpoints", ())),
    }


def essences(objects):
    return {obj["metadata"]["name"]: essence(obj) for obj in objects}


@pytest.fixture(params=["sqlite 1.34", "etcd 1.34", "sqlite 1.35", "sqlite 1.36", "etcd 1.37"])
def kind_and_version(request):
    return request.param.split()


@pytest.fixture
def kind(kind_and_version):
    return kind_and_version[0]


@pytest.fixture
async def reopened(settings, opened, clock, kind_and_version):
    store = await opened(**settings)
    for key, value in ENTRIES:
        await store.put(key.decode(), value, expected=0)
    await store.close()
    # Whatever this machine's date is, the sample is at least an hour old.
    written = max(epoch_seconds(obj["metadata"]["creationTimestamp"]) for obj in OBJECTS)
    clock.advance(max(0, written + 3601 - clock.now()))
    async with served(
        clock=clock, nodes=2, controllers=("default",), kubernetes_version=kind_and_version[1], **settings
    ) as api:

        async def have_controllers_run():
            lease = await api.get("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/node-1")
            return epoch_seconds(lease["spec"]["renewTime"]) >= written + 3600 and api.server.context.supervisor.is_idle

        await eventually(have_controllers_run)
        yield api


async def test_nothing_is_replaced_or_rolled_out_again(reopened):
    for kind, path in PATHS.items():
        found = essences((await reopened.get(path))["items"])
        assert found == essences(obj for obj in OBJECTS if obj["kind"] == kind)
    assert (await reopened.get("/api/v1/events"))["items"] == []


async def test_work_goes_on_from_the_stored_revisions(reopened):
    apps = "/apis/apps/v1/namespaces/default"
    busy = next(obj["metadata"]["name"] for obj in OBJECTS if obj["metadata"]["name"].startswith("busy-0-"))
    first_image = {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "example.test/app:1"}]}}}}
    await reopened.patch(f"{apps}/deployments/web", first_image, "strategic")
    await reopened.patch(f"{apps}/daemonsets/agent", first_image, "strategic")
    await reopened.patch(f"{apps}/statefulsets/db", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}})
    succeed = {"metadata": {"annotations": {"apiserver.test/behavior": "succeed"}}}
    await reopened.patch(f"/api/v1/namespaces/default/pods/{busy}", succeed)

    async def has_gone_on():
        running = (await reopened.get(PATHS["Pod"], fieldSelector="status.phase=Running"))["items"]
        images = [(pod["metadata"]["labels"]["app"], pod["spec"]["containers"][0]["image"][-1]) for pod in running]
        job = await reopened.get("/apis/batch/v1/namespaces/default/jobs/busy")
        wanted = [*2 * [("agent", "1")], ("busy", "1"), *2 * [("db", "2")], *2 * [("web", "1")]]
        return images == wanted and job["status"].get("completedIndexes") == "0"

    await eventually(has_gone_on)
    # Going back to a template finds the revision that the release made for it.
    for kind in ("ReplicaSet", "ControllerRevision"):
        found = essences((await reopened.get(PATHS[kind]))["items"])
        assert found.keys() == essences(obj for obj in OBJECTS if obj["kind"] == kind).keys()
