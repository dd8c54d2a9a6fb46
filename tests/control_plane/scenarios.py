"""What the real control plane must get done. There is no kubelet, so pods are bound but run only when told to."""

from tests.support.control_plane import add_node
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.waiting import eventually

NODES = ["node-a", "node-b", "node-c"]
APPS = "/apis/apps/v1/namespaces/{ns}"
CORE = "/api/v1/namespaces/{ns}"
JOBS = "/apis/batch/v1/namespaces/{ns}/jobs"
# A busy machine takes this long to start both programs.
PATIENCE = 90


async def prepare(api):
    for name in NODES:
        await add_node(api, name)


def template(**spec):
    # The command has characters that Go escapes in JSON, and revisions are compared by their bytes.
    containers = [{"name": "app", "image": "example.test/app:1", "command": ["sh", "-c", "a && b > c"]}]
    spec = {"containers": containers, "terminationGracePeriodSeconds": 0, **spec}
    return {"metadata": {"labels": {"app": "web"}}, "spec": spec}


def workload(pod_spec=None, **spec):
    selected = {"selector": {"matchLabels": {"app": "web"}}, "template": template(**pod_spec or {})}
    return {"metadata": {"name": "web"}, "spec": {**selected, **spec}}


async def settled(api, path, condition):
    async def check():
        answer = await api.get(path)
        return condition(answer) and answer

    return await eventually(check, PATIENCE)


async def bound_pods(api, count):
    listed = await settled(api, PODS, lambda pods: sum("nodeName" in each["spec"] for each in pods["items"]) == count)
    return listed["items"]


async def gone(api, path):
    async def check():
        return (await api.http.get(api.fill(path))).status_code == 404

    await eventually(check, PATIENCE)


async def report(api, pods, **status):
    for each in pods:
        await api.patch(f"{PODS}/{each['metadata']['name']}/status", {"status": status}, "strategic")


async def a_deployment_spreads_its_pods_and_a_service_finds_them(api):
    apart = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    await api.post(APPS + "/deployments", workload({"affinity": affinity}, replicas=4))
    service = {"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
    await api.post(CORE + "/services", service)
    pods = [each for each in await bound_pods(api, 3) if "nodeName" in each["spec"]]
    assert sorted(each["spec"]["nodeName"] for each in pods) == NODES
    await settled(api, CORE + "/events", lambda got: any(e["reason"] == "FailedScheduling" for e in got["items"]))
    ready = [{"type": "Ready", "status": "True"}]
    await report(api, pods[:1], phase="Running", conditions=ready, podIP="192.0.2.1", podIPs=[{"ip": "192.0.2.1"}])
    await settled(api, APPS + "/deployments/web", lambda got: got["status"].get("readyReplicas") == 1)
    slices = "/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices"
    await settled(api, slices, lambda got: "192.0.2.1" in str(got))


async def kubectl_rolls_a_deployment_out_and_back(api):
    async def rolled_out(revision):
        await settled(
            api, APPS + "/deployments/web", lambda got: got["status"].get("observedGeneration", 0) >= revision
        )
        await settled(api, APPS + "/deployments/web", lambda got: got["status"].get("updatedReplicas") == 1)
        pods = await bound_pods(api, 1)
        await report(api, pods, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        assert "successfully rolled out" in await api.kubectl("rollout", "status", "deployment/web")
        return pods[0]["spec"]["containers"][0]["image"]

    await api.post(APPS + "/deployments", workload(strategy={"type": "Recreate"}))
    assert await rolled_out(1) == "example.test/app:1"
    await api.kubectl("set", "image", "deployment/web", "app=example.test/app:2")
    assert await rolled_out(2) == "example.test/app:2"
    await api.kubectl("rollout", "undo", "deployment/web")
    assert await rolled_out(3) == "example.test/app:1"
    assert (await api.kubectl("rollout", "history", "deployment/web")).split()[-4:] == ["2", "<none>", "3", "<none>"]


async def a_stateful_set_gets_a_volume(api):
    claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": api.ns}
    volume = {**claim, "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/data"}}
    await api.post("/api/v1/persistentvolumes", {"metadata": {"name": api.ns}, "spec": volume})
    claims = [{"metadata": {"name": "data"}, "spec": {**claim, "resources": {"requests": {"storage": "1Gi"}}}}]
    await api.post(APPS + "/statefulsets", workload(volumeClaimTemplates=claims))
    assert (await bound_pods(api, 1))[0]["metadata"]["name"] == "web-0"
    bound = await api.get(CORE + "/persistentvolumeclaims/data-web-0")
    assert (bound["status"]["phase"], bound["spec"]["volumeName"]) == ("Bound", api.ns)
    await settled(api, APPS + "/statefulsets/web", lambda got: got["status"]["replicas"] == 1)
    assert len((await api.get(APPS + "/controllerrevisions"))["items"]) == 1


async def a_daemon_set_reaches_every_node(api):
    await api.post(APPS + "/daemonsets", workload())
    assert sorted(each["spec"]["nodeName"] for each in await bound_pods(api, 3)) == NODES
    done = await settled(api, APPS + "/daemonsets/web", lambda got: got["status"].get("updatedNumberScheduled") == 3)
    assert "collisionCount" not in done["status"]


async def a_job_completes(api):
    spec = {"completions": 2, "parallelism": 2, "template": template(restartPolicy="Never")}
    await api.post(JOBS, {"metadata": {"name": "work"}, "spec": spec})
    await report(api, await bound_pods(api, 2), phase="Succeeded")
    assert (await settled(api, JOBS + "/work", lambda got: "completionTime" in got["status"]))["status"][
        "succeeded"
    ] == 2


async def deleting_an_owner_deletes_what_it_owns(api):
    for policy in ("Background", "Foreground"):
        await api.post(APPS + "/deployments", workload(replicas=2))
        await bound_pods(api, 2)
        await api.delete(APPS + "/deployments/web", propagationPolicy=policy)
        for path in (PODS, APPS + "/replicasets", APPS + "/deployments"):
            await settled(api, path, lambda got: not got["items"])


async def deleting_a_namespace_empties_it(api):
    await api.post(CONFIGMAPS, configmap("a"))
    await api.post(PODS, pod("a", terminationGracePeriodSeconds=0))
    await api.post(CORE + "/resourcequotas", {"metadata": {"name": "a"}, "spec": {"hard": {"pods": "5"}}})
    await settled(api, CORE + "/resourcequotas/a", lambda got: got["status"].get("used") == {"pods": "1"})
    await api.delete(CORE)
    await gone(api, CORE)
    assert [(await api.get(path))["items"] for path in (PODS, CONFIGMAPS)] == [[], []]


ALL = [
    a_deployment_spreads_its_pods_and_a_service_finds_them,
    kubectl_rolls_a_deployment_out_and_back,
    a_stateful_set_gets_a_volume,
    a_daemon_set_reaches_every_node,
    a_job_completes,
    deleting_an_owner_deletes_what_it_owns,
    deleting_a_namespace_empties_it,
]
