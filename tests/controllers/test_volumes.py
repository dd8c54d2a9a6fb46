import pytest

from tests.support.scheduling import HOSTNAME, ZONE, among, event, manifest, node_of, place, pod, refused
from tests.support.workloads import core

NODES = [{"labels": {ZONE: "a"}}, {"labels": {ZONE: "b"}}, {"labels": {ZONE: "b"}}]
pytestmark = pytest.mark.apiserver(nodes=NODES, controllers="default")
STORAGE = "storage.k8s.io/v1"
BY_HAND = "kubernetes.io/no-provisioner"
DRIVER = "disk.example.test"
COMMON = {"accessModes": ["ReadWriteOnce"], "storageClassName": "disks"}


def storage_class(provisioner=DRIVER, mode="WaitForFirstConsumer", **more):
    return manifest(STORAGE, "StorageClass", "disks", provisioner=provisioner, volumeBindingMode=mode, **more)


def volume(name, size="1Gi", on=None, **spec):
    if on:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [among(HOSTNAME, on)]}}
    spec = {**COMMON, "capacity": {"storage": size}, "hostPath": {"path": "/data"}, **spec}
    return core("PersistentVolume", name, spec=spec)


def claim(name, size="1Gi", **spec):
    return core("PersistentVolumeClaim", name, spec={**COMMON, "resources": {"requests": {"storage": size}}, **spec})


def user(name, *claims, **spec):
    return pod(name, volumes=[{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims], **spec)


def in_phase(server, resource, name, phase):
    return server.wait_for(resource, name, {"status": {"phase": phase}})


def volume_of(server, name):
    return in_phase(server, "pvc", name, "Bound")["spec"]["volumeName"]


def test_a_volume_is_bound_released_used_again_and_lost(apiserver):
    apiserver.apply([volume("disk", "2Gi"), claim("first")])
    bound = in_phase(apiserver, "pvc", "first", "Bound")
    assert bound["status"]["capacity"] == {"storage": "2Gi"}
    assert bound["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"] == "yes"
    apiserver.delete("pvc", "first")
    in_phase(apiserver, "pv", "disk", "Released")

    apiserver.apply(claim("second", volumeName="disk"))
    assert event(apiserver, "second", "FailedBinding")["type"] == "Warning"
    apiserver.patch("pv", "disk", {"spec": {"claimRef": None}})
    annotations = in_phase(apiserver, "pvc", "second", "Bound")["metadata"]["annotations"]
    assert annotations == {"pv.kubernetes.io/bind-completed": "yes"}

    apiserver.delete("pv", "disk")
    apiserver.patch("pv", "disk", {"metadata": {"finalizers": None}})
    assert in_phase(apiserver, "pvc", "second", "Lost")["status"] == {"phase": "Lost"}
    assert event(apiserver, "second", "ClaimLost")["source"] == {"component": "persistentvolume-controller"}


def test_a_reserved_volume_goes_to_its_claim_and_a_recycled_one_stays_reserved(apiserver):
    reservation = {"namespace": "default", "name": "mine"}
    reserved = volume("reserved", "9Gi", claimRef=reservation, persistentVolumeReclaimPolicy="Recycle")
    apiserver.apply([reserved, volume("snug"), claim("mine")])
    assert volume_of(apiserver, "mine") == "reserved"
    apiserver.delete("pvc", "mine")
    assert in_phase(apiserver, "pv", "reserved", "Available")["spec"]["claimRef"]["name"] == "mine"


def test_claims_that_cannot_be_bound_say_why(apiserver):
    apiserver.apply([claim("classless", storageClassName=""), claim("early", "5Gi"), user("web", "classless")])
    assert event(apiserver, "classless", "FailedBinding")["type"] == "Normal"
    assert '"disks" not found' in event(apiserver, "early", "ProvisioningFailed")["message"]
    refused(apiserver, "web", "pod has unbound immediate PersistentVolumeClaims")
    apiserver.apply([volume("small"), claim("greedy", "2Gi", volumeName="small")])
    assert "requested PV is too small" in event(apiserver, "greedy", "VolumeMismatch")["message"]
    apiserver.apply(storage_class(mode="Immediate"))
    assert volume_of(apiserver, "early").startswith("pvc-")


def test_a_claim_that_asks_for_more_is_told_that_nothing_will_grow_it(apiserver):
    apiserver.apply([storage_class(mode="Immediate", allowVolumeExpansion=True), claim("data")])
    volume_of(apiserver, "data")
    apiserver.apply(claim("data", "2Gi"))
    assert event(apiserver, "data", "ExternalExpanding")["type"] == "Warning"


def test_a_pod_follows_its_volume_and_has_a_once_pod_claim_to_itself(apiserver):
    exclusive = {"accessModes": ["ReadWriteOncePod"]}
    apiserver.apply([volume("disk", on="node-3", **exclusive), claim("data", **exclusive)])
    apiserver.apply(user("far", "data", on="node-1"))
    refused(apiserver, "far", "1 node(s) didn't match PersistentVolume's node affinity")
    assert place(apiserver, user("first", "data")) == "node-3"
    apiserver.apply(user("second", "data"))
    refused(apiserver, "second", "ReadWriteOncePod access mode already in-use")
    apiserver.delete("pods", "first")
    assert node_of(apiserver, "second") == "node-3"


def test_late_claims_wait_for_a_node_that_has_a_volume_for_each(apiserver):
    apiserver.apply([storage_class(BY_HAND), volume("lone", "5Gi", on="node-1"), volume("large", "5Gi", on="node-2")])
    apiserver.apply([claim("logs"), claim("data", "5Gi")])
    event(apiserver, "data", "WaitForFirstConsumer")
    apiserver.apply(user("db", "data", "logs"))
    refused(apiserver, "db", "3 node(s) didn't find available persistent volumes to bind")
    event(apiserver, "data", "WaitForPodScheduled")
    apiserver.apply(volume("small", on="node-2"))
    assert node_of(apiserver, "db") == "node-2"
    assert [apiserver.get("pvc", name)["spec"]["volumeName"] for name in ("logs", "data")] == ["small", "large"]


def test_a_volume_is_made_where_its_pod_goes_and_keeps_later_pods_in_that_zone(apiserver):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    apiserver.apply([storage_class(allowedTopologies=topologies), claim("data")])
    assert place(apiserver, user("db", "data")) == "node-2"
    assert apiserver.get("pvc", "data")["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] == "node-2"
    assert place(apiserver, user("backup", "data")) == "node-3"


def test_a_driver_s_capacity_and_attach_limit_count(apiserver):
    room = {"storageClassName": "disks", "capacity": "3Gi", "nodeTopology": {"matchLabels": {HOSTNAME: "node-3"}}}
    limit = {"drivers": [{"name": DRIVER, "nodeID": "three", "allocatable": {"count": 1}}]}
    apiserver.apply([storage_class(), manifest(STORAGE, "CSIDriver", DRIVER, spec={"storageCapacity": True})])
    apiserver.apply([manifest(STORAGE, "CSINode", "node-3", spec=limit), claim("a"), claim("b"), user("a", "a")])
    refused(apiserver, "a", "3 node(s) did not have enough free storage")
    apiserver.apply(manifest(STORAGE, "CSIStorageCapacity", "room", **room))
    assert node_of(apiserver, "a") == "node-3"
    apiserver.apply(user("b", "b"))
    refused(apiserver, "b", "1 node(s) exceed max volume count")


@pytest.mark.apiserver(kubernetes_version="1.37")
def test_a_pod_goes_where_its_driver_is_installed_and_has_the_most_room(apiserver):
    spec = {"storageCapacity": True, "preventPodSchedulingIfMissing": True}
    apiserver.apply([storage_class(), manifest(STORAGE, "CSIDriver", DRIVER, spec=spec)])
    for node, capacity in (("node-1", "3Gi"), ("node-2", "30Gi"), ("node-3", "300Gi")):
        room = {"storageClassName": "disks", "capacity": capacity, "nodeTopology": {"matchLabels": {HOSTNAME: node}}}
        apiserver.apply(manifest(STORAGE, "CSIStorageCapacity", node, **room))
    apiserver.apply([claim("a"), claim("b"), user("a", "a")])
    refused(apiserver, "a", f"3 {DRIVER} CSI driver is not installed on the node")
    for node in ("node-1", "node-2"):
        apiserver.apply(manifest(STORAGE, "CSINode", node, spec={"drivers": [{"name": DRIVER, "nodeID": node}]}))
        assert node_of(apiserver, "a") == "node-1"
    apiserver.delete("pods", "a", grace_seconds=0)
    assert place(apiserver, user("b", "b")) == "node-2"


def test_an_ephemeral_volume_lives_as_long_as_its_pod_and_never_takes_another_s_claim(apiserver):
    volumes = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": claim("any")["spec"]}}}]
    apiserver.apply([storage_class(), claim("thief-tmp"), pod("thief", volumes=volumes)])
    refused(apiserver, "thief", "PVC default/thief-tmp was not created for pod default/thief")
    assert event(apiserver, "thief", "FailedBinding")["source"] == {"component": "ephemeral_volume"}

    place(apiserver, pod("web", volumes=volumes))
    made = volume_of(apiserver, "web-tmp")
    apiserver.delete("pods", "web")
    apiserver.wait_for("pv", made, deleted=True)
