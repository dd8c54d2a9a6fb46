from tests.support.objects import CONFIGMAPS, configmap, version

A = f"{CONFIGMAPS}/a"
WEB = "/apis/apps/v1/namespaces/{ns}/deployments/web"
APP = {"name": "app", "image": "example.test/app:1"}


def deployment(*containers, **spec):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": list(containers)}}
    spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template, **spec}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


async def apply(api, manager, path, body, **options):
    return await api.patch(path, body, "apply", fieldManager=manager, **options)


def owners(obj):
    return {entry["manager"]: entry["fieldsV1"] for entry in obj["metadata"].get("managedFields", ())}


def conflicts(status):
    return [cause["field"] for cause in status["details"]["causes"]]


async def test_updates_take_the_fields_that_they_change(api):
    await api.post(CONFIGMAPS, configmap("a", x="1", y="1"), fieldManager="alice")
    patched = await api.patch(A, {"data": {"y": "2", "z": "2"}}, fieldManager="bob")
    assert owners(patched) == {"alice": {"f:data": {".": {}, "f:x": {}}}, "bob": {"f:data": {"f:y": {}, "f:z": {}}}}


async def test_conflict_stands_until_forced(api):
    await apply(api, "alice", A, configmap("a", x="1", y="1"), expect=201)
    assert conflicts(await apply(api, "bob", A, configmap("a", x="2"), expect=409)) == [".data.x"]
    forced = await apply(api, "bob", A, configmap("a", x="2"), force="true")
    assert owners(forced) == {"alice": {"f:data": {"f:y": {}}}, "bob": {"f:data": {"f:x": {}}}}


async def test_dropped_field_goes_unless_it_is_shared(api):
    await apply(api, "alice", A, configmap("a", own="1", shared="1", kept="1"))
    await apply(api, "bob", A, configmap("a", shared="1"))
    assert (await apply(api, "alice", A, configmap("a", kept="1")))["data"] == {"shared": "1", "kept": "1"}


async def test_identical_apply_changes_nothing(api):
    wanted = deployment({**APP, "resources": {"limits": {"cpu": 0.5}}, "ports": [{"containerPort": 80}]})
    assert version(await apply(api, "alice", WEB, wanted)) == version(await apply(api, "alice", WEB, wanted))


async def test_lists_merge_by_key_or_have_one_owner(api):
    await apply(api, "alice", WEB, deployment({**APP, "args": ["a"]}))
    merged = await apply(api, "bob", WEB, deployment({**APP, "name": "side"}))
    assert [each["name"] for each in merged["spec"]["template"]["spec"]["containers"]] == ["app", "side"]
    refusal = await apply(api, "bob", WEB, deployment({"name": "app", "args": ["a", "b"]}), expect=409)
    assert conflicts(refusal) == ['.spec.template.spec.containers[name="app"].args']


async def test_subresources_own_their_own_fields(api):
    await apply(api, "alice", WEB, {**deployment(APP, replicas=2), "status": {"replicas": 7}})
    await apply(api, "controller", f"{WEB}/status", {**deployment(APP, replicas=9), "status": {"replicas": 1}})
    await api.patch(f"{WEB}/scale", {"spec": {"replicas": 5}}, fieldManager="scaler")
    owned = owners(await api.get(WEB))
    assert (owned["controller"], owned["scaler"]) == ({"f:status": {"f:replicas": {}}}, {"f:spec": {"f:replicas": {}}})
    assert conflicts(await apply(api, "alice", WEB, deployment(APP, replicas=2), expect=409)) == [".spec.replicas"]


async def test_oldest_updaters_are_merged_past_ten(api):
    await api.post(CONFIGMAPS, configmap("a", k="v"), fieldManager="m00")
    for number in range(1, 13):
        patched = await api.patch(A, {"data": {f"k{number}": "v"}}, fieldManager=f"m{number:02}")
    assert sorted(owners(patched)) == ["ancient-changes", *(f"m{number:02}" for number in range(4, 13))]


async def test_kubectl_takes_over_from_its_client_side_apply(api):
    manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {%s}"
    await api.kubectl("apply", "-f", "-", stdin=manifest % "x: one, z: two")
    await api.kubectl("apply", "--server-side", "-f", "-", stdin=manifest % "x: changed")
    assert (await api.get(A))["data"] == {"x": "changed"}


async def test_an_autoscalers_target_has_one_owner_in_both_versions(api):
    async def apply(version, manager, spec, **options):
        target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}
        head = {"apiVersion": f"autoscaling/{version}", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}}
        path = f"/apis/autoscaling/{version}/namespaces/{{ns}}/horizontalpodautoscalers/a"
        return await api.patch(path, {**head, "spec": {**target, **spec}}, "apply", fieldManager=manager, **options)

    def cpu(percent):
        resource = {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": percent}}
        return {"metrics": [{"type": "Resource", "resource": resource}]}

    await apply("v1", "ada", {"targetCPUUtilizationPercentage": 50})
    refusal = await apply("v2", "bob", cpu(60), expect=409)
    assert [cause["field"] for cause in refusal["details"]["causes"]] == [".spec.targetCPUUtilizationPercentage"]
    forced = await apply("v2", "bob", cpu(60), force="true")
    assert "targetCPU" not in str(forced["metadata"]["managedFields"])
    refusal = await apply("v1", "ada", {"targetCPUUtilizationPercentage": 50}, expect=409)
    assert [cause["field"] for cause in refusal["details"]["causes"]] == [".spec.metrics"]
