import json

import pytest

from tests.support.api import PATCH_TYPES
from tests.support.objects import CONFIGMAPS, configmap, version
from tests.support.webhooks import serving_webhooks
from tests.support.widgets import ANYTHING, GROUP, WIDGETS, define, redefine, served_version, struct, widget

ONE = f"{WIDGETS}/one"
ONE_IN_V2 = ONE.replace("/v1/", "/v2/")
TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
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


async def refused_apply(api, path, config):
    """The message of a refusal that is a 500 from kube-apiserver, and a 400 from this server."""
    headers = {"Content-Type": PATCH_TYPES["apply"]}
    body = api.fill(json.dumps(config))
    return (await api.http.patch(api.fill(f"{path}?fieldManager=bob"), content=body, headers=headers)).json()["message"]


async def test_undeclared_field_is_refused_in_known_words(api):
    assert ".extra: field not declared in schema" in await refused_apply(api, A, {**configmap("a"), "extra": 1})


async def test_null_in_a_custom_resource_is_kept_or_refused(api):
    inner = struct(size=INTEGER)
    await define(api, served_version(struct(size=INTEGER, sync=inner, maybe={**inner, "nullable": True})))
    await apply(api, "alice", ONE, widget(sync={"size": 1}, maybe={"size": 1}))
    for config in (widget(size=None), widget(sync={}), widget(sync=None)):
        await apply(api, "alice", ONE, config, expect=422)
    assert (await apply(api, "alice", ONE, widget(size=1, maybe=None)))["spec"] == {"size": 1, "maybe": None}


async def test_ownership_follows_a_renamed_field(api, tmp_path):
    async def rename(request):
        version = request["desiredAPIVersion"]
        old, new = ("size", "count") if version.endswith("v2") else ("count", "size")
        objects = json.loads(json.dumps(request["objects"]).replace(f'"{old}"', f'"{new}"'))
        return {"result": {"status": "Success"}, "convertedObjects": [{**o, "apiVersion": version} for o in objects]}

    async def apply_v2(manager, **spec):
        config = {**widget(**spec), "apiVersion": f"{GROUP}/v2"}
        return (await apply(api, manager, ONE.replace("/v1/", "/v2/"), config))["spec"]

    async with serving_webhooks(tmp_path) as hooks:
        webhook = {"clientConfig": hooks.add("convert", rename), "conversionReviewVersions": ["v1"]}
        first = served_version(struct(size=INTEGER, other=INTEGER))
        second = served_version(struct(count=INTEGER, other=INTEGER), "v2")
        await define(api, first, second, conversion={"strategy": "Webhook", "webhook": webhook})
        await apply(api, "alice", ONE, widget(size=1, other=1))
        await apply_v2("bob", count=1)
        assert (await apply(api, "alice", ONE, widget(other=1)))["spec"] == {"size": 1, "other": 1}
        await apply(api, "alice", ONE, widget(size=1, other=1))
        assert await apply_v2("bob", other=1) == {"count": 1, "other": 1}
        assert await apply_v2("alice", other=1) == {"other": 1}
        await api.delete(ONE)


async def test_a_version_that_is_no_longer_served_keeps_its_managers(api):
    await define(api, served_version(), served_version(name="v2"))
    await apply(api, "alice", ONE.replace("/v1/", "/v2/"), {**widget(size=1), "apiVersion": f"{GROUP}/v2"})
    await redefine(api, served_version(), served_version(name="v2", served=False))
    assert conflicts(await apply(api, "bob", ONE, widget(size=2), expect=409)) == [".spec.size"]


async def test_a_custom_version_that_is_removed_blocks_applies_until_an_update(api):
    await define(api, served_version(), served_version(name="v2"))
    await apply(api, "alice", ONE.replace("/v1/", "/v2/"), {**widget(size=1), "apiVersion": f"{GROUP}/v2"})
    await redefine(api, served_version())
    assert "invalid group/version" in await refused_apply(api, ONE, widget(size=1))
    assert owners(await api.patch(ONE, {"spec": {"size": 2}})) == {}
    assert owners(await apply(api, "bob", ONE, widget(size=2))).keys() == {"before-first-apply", "bob"}


async def test_entry_of_a_removed_version_is_dropped(api):
    fields = {"f:data": {"f:x": {}}}
    entry = {
        "manager": "old",
        "operation": "Apply",
        "apiVersion": "v1beta1",
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    }
    await api.post(CONFIGMAPS, configmap("a", x="1", y="1"), fieldManager="alice")
    sent = [entry, {**entry, "manager": "new", "apiVersion": "v1", "fieldsV1": {"f:data": {"f:y": {}}}}]
    assert list(owners(await api.patch(A, {"metadata": {"managedFields": sent}}))) == ["new"]


async def test_owner_of_a_key_owns_the_map_that_became_atomic(api):
    counts = {"type": "object", "additionalProperties": INTEGER}
    await define(api, served_version(struct(counts=counts)))
    await apply(api, "alice", ONE, widget(counts={"a": 1}))
    await redefine(api, served_version(struct(counts={**counts, "x-kubernetes-map-type": "atomic"})))
    assert conflicts(await apply(api, "bob", ONE, widget(counts={"b": 1}), expect=409)) == [".spec.counts"]


async def test_scale_has_the_managers_of_the_replicas(api):
    def scale(**spec):
        return {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "web"}, "spec": spec}

    await apply(api, "alice", WEB, deployment(APP, replicas=2))
    assert conflicts(await apply(api, "bob", f"{WEB}/scale", scale(replicas=3), expect=409)) == [".spec.replicas"]
    await apply(api, "bob", f"{WEB}/scale", scale(replicas=3), force="true")
    assert owners(await api.get(WEB))["bob"] == {"f:spec": {"f:replicas": {}}}
    assert (await apply(api, "bob", f"{WEB}/scale", scale()))["spec"] == {}


async def test_an_autoscalers_field_goes_though_another_version_defaults_it(api):
    def path(version):
        return f"/apis/autoscaling/{version}/namespaces/{{ns}}/horizontalpodautoscalers/a"

    def config(version, **spec):
        target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 5}
        head = {"apiVersion": f"autoscaling/{version}", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"}}
        return {**head, "spec": {**target, **spec}}

    for own, other in (("v1", "v2"), ("v2", "v1")):
        await apply(api, "ada", path(own), config(own, minReplicas=3))
        await apply(api, "bob", path(other), config(other))
        assert (await apply(api, "ada", path(own), config(own)))["spec"]["minReplicas"] == 1
        await api.delete(path(own))


async def test_a_rewritten_last_applied_annotation_is_escaped_as_kubectl_does(api):
    key = "kubectl.kubernetes.io/last-applied-configuration"
    await api.post(CONFIGMAPS, {"metadata": {"name": "a", "annotations": {key: "{}"}}})
    applied = await api.patch(CONFIGMAPS + "/a", configmap("a", page="<b>&"), "apply", fieldManager="kubectl")
    assert r'"page":"\u003cb\u003e\u0026"' in applied["metadata"]["annotations"][key]


def widget_in_v2(**spec):
    return {**widget(**spec), "apiVersion": f"{GROUP}/v2"}


async def test_a_default_that_an_old_managers_version_lacks_stops_its_apply(api):
    await define(api, served_version(struct(a=TEXT, b={**TEXT, "default": "B"})), served_version(struct(a=TEXT), "v2"))
    await apply(api, "alice", ONE_IN_V2, widget_in_v2(a="1"))
    for manager in ("alice", "bob"):
        refusal = await apply(api, manager, ONE, widget(a="1"), force="true", expect=500)
        assert ".spec.b: field not declared in schema" in refusal["message"]
    await apply(api, "alice", ONE_IN_V2, widget_in_v2(a="2"))

    # The way out that Flux takes: it moves the entry to the new version.
    move = {"op": "replace", "path": "/metadata/managedFields/0/apiVersion", "value": f"{GROUP}/v1"}
    await api.patch(ONE, [move], "json")
    assert (await apply(api, "alice", ONE, widget(a="3")))["spec"] == {"a": "3", "b": "B"}


async def test_the_stored_object_must_fit_the_appliers_last_version_though_the_result_would(api):
    def listing(**fields):
        return struct(items={"type": "array", "items": struct(a=TEXT, **fields)})

    await define(api, served_version(listing(b={**TEXT, "default": "B"})), served_version(listing(), "v2"))
    await apply(api, "alice", ONE_IN_V2, widget_in_v2(items=[{"a": "1"}]))
    refusal = await apply(api, "alice", ONE, widget(items=[{"a": "1"}]), expect=500)
    assert ".spec.items[0].b: field not declared in schema" in refusal["message"]


@pytest.mark.parametrize(
    ("spec", "phrase"),
    [({"b": "1"}, ".spec.b: field not declared in schema"), ({"c": "1"}, ".spec.c: expected numeric")],
)
async def test_what_does_not_fit_a_managers_version_fails_an_apply_and_an_update_clears_the_managers(api, spec, phrase):
    await define(api, served_version(struct(a=TEXT, b=TEXT, c=TEXT)), served_version(struct(a=TEXT, c=INTEGER), "v2"))
    await apply(api, "alice", ONE_IN_V2, widget_in_v2(a="1"))
    assert phrase in (await apply(api, "bob", ONE, widget(**spec), expect=500))["message"]
    assert owners(await api.patch(ONE, {"spec": spec})) == {}
    assert "before-first-apply" in (await apply(api, "alice", ONE, widget(a="2"), expect=409))["message"]


async def test_a_conversion_webhook_must_drop_what_a_managers_version_lacks(api, webhooks):
    async def only_rename(request):
        objects = [{**each, "apiVersion": request["desiredAPIVersion"]} for each in request["objects"]]
        return {"result": {"status": "Success"}, "convertedObjects": objects}

    webhook = {"clientConfig": webhooks.add("convert", only_rename), "conversionReviewVersions": ["v1"]}
    versions = served_version(struct(a=TEXT, b=TEXT)), served_version(struct(a=TEXT), "v2")
    await define(api, *versions, conversion={"strategy": "Webhook", "webhook": webhook})
    await apply(api, "alice", ONE_IN_V2, widget_in_v2(a="1"))
    assert "field not declared in schema" in (await apply(api, "bob", ONE, widget(b="1"), expect=500))["message"]
    await api.delete(ONE)


async def test_a_stored_value_whose_type_has_changed_stops_every_apply(api):
    await define(api, served_version(struct(a=TEXT, size=TEXT)))
    await apply(api, "alice", ONE, widget(size="one"))
    await redefine(api, served_version(struct(a=TEXT, size=INTEGER)))
    refusal = await apply(api, "alice", ONE, widget(size=1), expect=500)
    assert "failed to create typed live object" in refusal["message"]
    assert owners(await api.patch(ONE, {"spec": {"a": "1"}})) == {}


async def test_an_item_without_its_key_clears_the_managers_and_stops_every_apply(api):
    path = "/api/v1/namespaces/{ns}/serviceaccounts/a"
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a", "labels": {"a": "1"}}}
    await apply(api, "alice", path, account)
    assert owners(await api.patch(path, {"secrets": [{"kind": "Secret"}]})) == {}
    await apply(api, "alice", path, account, expect=500)


async def test_a_value_of_the_wrong_type_is_refused_in_known_words(api):
    assert ".data.size: expected string" in await refused_apply(api, A, configmap("a", size=1))
    await define(api, served_version(struct(size=INTEGER)))
    assert ".spec.size: expected numeric" in await refused_apply(api, ONE, widget(size="one"))


async def test_unknown_fields_are_pruned_in_silence_where_the_schema_is_free_form(api):
    preserving = {**ANYTHING, "properties": {"inner": struct(a=TEXT)}}
    await define(api, served_version(struct(free={"type": "object"}, outer=preserving)))
    config = widget(free={"a": 1}, outer={"inner": {"b": 1}})
    applied = await apply(api, "alice", ONE, config, fieldValidation="Strict")
    assert applied["spec"] == {"free": {}, "outer": {"inner": {}}}


async def test_an_apply_cannot_scale_a_custom_resource(api):
    def scale(replicas):
        head = {"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": "one"}}
        return {**head, "spec": {"replicas": replicas}}

    paths = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    await define(api, served_version(struct(size=INTEGER), subresources={"scale": paths}))
    await apply(api, "alice", ONE, widget(size=1))
    await apply(api, "bob", f"{ONE}/scale", scale(2), expect=409)
    await apply(api, "bob", f"{ONE}/scale", scale(2), force="true", expect=500)
    await apply(api, "bob", f"{ONE}/scale", scale(1))
    await api.patch(f"{ONE}/scale", scale(2))
    assert (await api.get(ONE))["spec"] == {"size": 2}


async def test_the_creator_owns_a_defaulted_replica_count(api):
    controller = {"metadata": {"name": "a"}, "spec": {"template": deployment(APP)["spec"]["template"]}}
    created = await api.post("/api/v1/namespaces/{ns}/replicationcontrollers", controller, fieldManager="alice")
    assert "f:replicas" in owners(created)["alice"]["f:spec"]


@pytest.mark.parametrize(("path", "config"), [(A, configmap("a", size="1")), (ONE, widget(size=1))])
async def test_an_apply_with_an_empty_list_is_a_write_though_it_changes_nothing(api, path, config):
    await define(api)
    await apply(api, "alice", path, config)
    # Bob only shares Alice's fields, so his entry has no time until he is taken to have changed something.
    shared = await apply(api, "bob", path, config)
    again = await apply(api, "bob", path, {**config, "metadata": {**config["metadata"], "finalizers": []}})
    assert version(again) != version(shared)


async def test_a_status_of_the_wrong_type_clears_the_managers_though_the_write_ignores_it(api):
    await define(api, served_version(subresources={"status": {}}))
    await apply(api, "alice", ONE, widget(size=1))
    assert owners(await api.patch(ONE, {"status": "Ready"})) == {}
