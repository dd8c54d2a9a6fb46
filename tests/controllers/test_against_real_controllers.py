"""The same manifests under our controllers and under the real ones, both on the simulated nodes."""

from apiserver.testing import ApiServer
from tests.support.control_plane import control_plane
from tests.support.waiting import until
from tests.support.workloads import core, job, kubectl, workload

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
VOLUME = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
BUDGET = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
MANIFESTS = [
    core("PersistentVolume", "disk", spec=VOLUME),
    core("Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}),
    {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": BUDGET},
    workload("Deployment", replicas=3),
    workload("Deployment", "broken", replicas=2, pod={"behavior": {"behavior": "unready"}}),
    workload("StatefulSet", "db", volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": CLAIM}]),
    workload("DaemonSet", "agent"),
    job(completions=3, parallelism=2),
    job("indexed", completions=2, completionMode="Indexed"),
]
RESOURCES = [
    "deploy",
    "rs",
    "sts",
    "ds",
    "jobs",
    "pods",
    "controllerrevisions",
    "pvc",
    "pv",
    "endpointslices",
    "endpoints",
    "pdb",
]


def summary(obj):
    """All that does not depend on chance: neither names nor times."""
    status = obj.get("status", {})
    counts = {name: value for name, value in status.items() if type(value) is int and name != "observedGeneration"}
    conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
    owners = [owner["kind"] for owner in obj["metadata"].get("ownerReferences", ())]
    labels = obj["metadata"].get("labels", {})
    listed = len(obj.get("endpoints") or ())
    described = (obj["kind"], labels.get("app"), sorted(labels), owners, status.get("phase"), listed)
    return f"{described} {sorted(counts.items())} {sorted(conditions.items())}"


def outcome(server):
    return sorted(summary(obj) for resource in RESOURCES for obj in server.list(resource))


def play(server):
    server.apply(MANIFESTS)
    kubectl(server, "rollout", "status", "deploy/web")
    kubectl(server, "set", "image", "deploy/web", "app=example.test/app:2")
    for target in ("deploy/web", "sts/db", "ds/agent"):
        kubectl(server, "rollout", "status", target)
    kubectl(server, "wait", "jobs", "--all", "--for=condition=Complete", "--timeout=80s")


def test_both_end_with_the_same_objects_owners_and_counts(tmp_path):
    with (
        ApiServer(nodes=3) as ours,
        ApiServer(nodes=3, controllers="none") as theirs,
        control_plane(theirs.kubeconfig, tmp_path, controllers="*"),
    ):
        play(ours)
        play(theirs)
        try:
            until(lambda: outcome(ours) == outcome(theirs))
        finally:
            assert outcome(ours) == outcome(theirs)
