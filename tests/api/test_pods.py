import pytest

from tests.support.api import TABLE, causes
from tests.support.objects import PODS, pod
from tests.support.waiting import eventually

CORE = "/api/v1/namespaces/{ns}"


def containers(**fields):
    return [{"name": "app", "image": "app:1", **fields}]


def resources(requests=None, limits=None):
    return containers(resources={"requests": requests, "limits": limits})


async def answered(api, path, body, status):
    """A real server's admission reads from caches that lag."""

    async def attempt():
        answer = await api.http.post(api.fill(path) + "?dryRun=All", json=body)
        return answer.status_code == status and answer.json()

    return await eventually(attempt)


async def test_a_new_pod_gets_its_defaults(api):
    created = await api.post(PODS, pod("a", containers=containers(ports=[{"containerPort": 80}])))
    spec, [container] = created["spec"], created["spec"]["containers"]
    assert (spec["restartPolicy"], spec["priority"], spec["terminationGracePeriodSeconds"]) == ("Always", 0, 30)
    assert (container["imagePullPolicy"], container["ports"][0]["protocol"]) == ("IfNotPresent", "TCP")
    assert [each["tolerationSeconds"] for each in spec["tolerations"]] == [300, 300]
    assert created["status"] == {"phase": "Pending", "qosClass": "BestEffort"}


@pytest.mark.parametrize(
    ("limits", "quality"), [({"cpu": "1", "memory": "1Gi"}, "Guaranteed"), ({"cpu": "1"}, "Burstable")]
)
async def test_quality_of_service(api, limits, quality):
    assert (await api.post(PODS, pod("a", containers=resources(limits=limits))))["status"]["qosClass"] == quality


async def test_a_quantity_that_looks_canonical_keeps_its_spelling(api):
    for given, stored in {"12E6": "12E6", "1.500": "1.500", "1.5": "1500m", "+3Mi": "+3Mi", "1024Mi": "1Gi"}.items():
        created = await api.post(PODS, pod("a", containers=resources({"memory": given})), dryRun="All")
        assert created["spec"]["containers"][0]["resources"]["requests"] == {"memory": stored}


async def test_only_a_sidecar_keeps_a_restart_policy_of_its_own(api):
    initial = [*containers(name="once", restartPolicy="Never"), *containers(name="side", restartPolicy="Always")]
    spec = (await api.post(PODS, pod("a", containers=containers(restartPolicy="Always"), initContainers=initial)))[
        "spec"
    ]
    assert [each.get("restartPolicy") for each in spec["containers"] + spec["initContainers"]] == [None, None, "Always"]


async def test_an_image_volume_is_dropped_with_its_mounts(api):
    mounting = containers(volumeMounts=[{"name": "a", "mountPath": "/a"}])
    spec = (await api.post(PODS, pod("a", containers=mounting, volumes=[{"name": "a", "image": {}}])))["spec"]
    assert "volumes" not in spec and "volumeMounts" not in spec["containers"][0]


async def test_invalid_pods_are_refused(api):
    for spec, field, reason in (
        ({"containers": []}, "spec.containers", "Required"),
        ({"containers": containers() * 2}, "spec.containers[1].name", "Duplicate"),
        ({"restartPolicy": "Maybe"}, "spec.restartPolicy", "NotSupported"),
        ({"containers": resources({"cpu": "2"}, {"cpu": "1"})}, "spec.containers[0].resources.requests", "Invalid"),
    ):
        assert causes(await api.post(PODS, pod("a", **spec), expect=422)) == {field: reason}


async def test_an_update_may_change_the_image_but_not_the_rest(api):
    await api.post(PODS, pod("a"))
    assert (await api.patch(PODS + "/a", {"spec": {"containers": containers()}}, "strategic"))["metadata"][
        "generation"
    ] == 2
    assert causes(await api.patch(PODS + "/a", {"spec": {"hostname": "b"}}, expect=422)) == {"spec": "Forbidden"}


async def test_subresources_change_only_their_own_part(api):
    await api.post(PODS, pod("a", containers=resources({"cpu": "1"})))
    await api.post(PODS + "/a/binding", {"metadata": {"name": "a"}, "target": {"name": "node"}})
    await api.post(PODS + "/a/binding", {"metadata": {"name": "a"}, "target": {"name": "other"}}, expect=409)
    await api.patch(PODS + "/a/resize", {"spec": {"containers": resources({"cpu": "2"})}}, "strategic")
    await api.patch(PODS + "/a/ephemeralcontainers", {"spec": {"ephemeralContainers": containers(name="debug")}})
    addresses = [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}]
    got = await api.patch(PODS + "/a/status", {"spec": {"hostname": "b"}, "status": {"podIPs": addresses}})
    spec = got["spec"]
    assert (spec["nodeName"], spec["containers"][0]["resources"]["requests"]) == ("node", {"cpu": "2"})
    assert (len(spec["ephemeralContainers"]), "hostname" in spec, got["status"]["podIP"]) == (1, False, "10.0.0.1")
    await api.delete(PODS + "/a")
    assert (await api.get(PODS, headers=TABLE))["rows"][0]["cells"][2] == "Terminating"


async def test_an_eviction_spends_the_budget(api):
    budgets = "/apis/policy/v1/namespaces/{ns}/poddisruptionbudgets"
    await api.post(budgets, {"metadata": {"name": "all"}, "spec": {"selector": {}, "minAvailable": 1}})
    counts = {"observedGeneration": 1, "disruptionsAllowed": 1, "currentHealthy": 2, "desiredHealthy": 1}
    await api.patch(budgets + "/all/status", {"status": counts})
    for name, status in (("a", 201), ("b", 429)):
        await api.post(PODS, pod(name))
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        await api.patch(f"{PODS}/{name}/status", {"status": running})
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        await api.post(f"{PODS}/{name}/eviction", eviction, expect=status)


async def test_a_limit_range_fills_in_and_bounds_resources(api):
    limits = [{"type": "Container", "default": {"cpu": "1"}, "max": {"cpu": "2"}}]
    await api.post(CORE + "/limitranges", {"metadata": {"name": "a"}, "spec": {"limits": limits}})
    await answered(api, PODS, pod("a", containers=resources(limits={"cpu": "3"})), 403)
    assert (await api.post(PODS, pod("a")))["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1"}


async def test_a_quota_is_charged_and_then_refuses(api):
    hard = {"requests.cpu": "3"}
    await api.post(CORE + "/resourcequotas", {"metadata": {"name": "a"}, "spec": {"hard": hard}})
    await api.patch(CORE + "/resourcequotas/a/status", {"status": {"hard": hard, "used": {"requests.cpu": "0"}}})
    assert "must specify" in (await answered(api, PODS, pod("a"), 403))["message"]
    await api.post(PODS, pod("a", containers=resources({"cpu": "2"})))
    assert "exceeded quota" in (await answered(api, PODS, pod("b", containers=resources({"cpu": "2"})), 403))["message"]


async def test_pod_security_follows_the_namespaces_label(api):
    await api.patch(CORE, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
    assert "host namespaces" in (await answered(api, PODS, pod("a", hostNetwork=True), 403))["message"]
    await api.post(PODS, pod("a"))


async def test_a_terminating_namespace_takes_no_new_pods(api):
    await api.delete(CORE)
    assert (await answered(api, PODS, pod("a"), 403))["details"]["causes"][0]["reason"] == "NamespaceTerminating"
