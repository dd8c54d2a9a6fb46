"""Where 1.32 and 1.33 differ from 1.34, and what the gates of those three do in each direction.

Each outcome is what the kube-apiserver of that version answers, with that gate.
"""

import pytest
import yaml

from apiserver.meta.checks import at
from tests.support.api import TABLE, causes
from tests.support.serving import served

CORE = "/api/v1/namespaces/default"
PODS = f"{CORE}/pods"
SERVICES = f"{CORE}/services"
STATEFULSETS = "/apis/apps/v1/namespaces/default/statefulsets"
JOBS = "/apis/batch/v1/namespaces/default/jobs"
AUTOSCALERS = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers"
ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
SPREAD = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, %s}]"
CLAIM = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeAttributesClassName: gold"


def server(setting, **options):
    """A setting is a version, and perhaps a gate that is turned on (+) or off (-)."""
    version, *gates = setting.split()
    return served(kubernetes_version=version, feature_gates={gate[1:]: gate[0] == "+" for gate in gates}, **options)


def fields(text):
    return yaml.safe_load(f"{{{text}}}")


def named(spec):
    return {"metadata": {"name": "a", "labels": {"app": "a"}}, "spec": fields(spec)}


def pod(spec="", container=""):
    obj = named(spec)
    obj["spec"]["containers"] = [{"name": "app", "image": "app", **fields(container)}]
    return obj


def workload(spec="", pod_spec=""):
    obj = named(spec)
    obj["spec"] |= {"selector": {"matchLabels": {"app": "a"}}, "template": pod(pod_spec)}
    return obj


def job(spec=""):
    return workload(f"manualSelector: true, {spec}", "restartPolicy: Never")


def service(spec):
    return named(f"ports: [{{port: 1}}], {spec}")


def definition(schema):
    properties = {"type": "object", "properties": {"a": fields(schema)}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": properties}}
    spec = {**fields("group: a.example, scope: Cluster, names: {plural: as, kind: A}"), "versions": [version]}
    return "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
        "metadata": {"name": "as.a.example"},
        "spec": spec,
    }


NODE_TERM = "nodeSelectorTerms: [{matchExpressions: [{key: a, operator: In, values: [a b]}]}]"
# The collection, the object, and the settings that refuse it and that accept it.
VERDICTS = {
    "an underscore in a search domain": (
        (PODS, pod("dnsConfig: {searches: [_a.b]}")),
        ["1.32", "1.33 -RelaxedDNSSearchValidation"],
        ["1.32 +RelaxedDNSSearchValidation", "1.33"],
    ),
    "a sleep of no time": (
        (PODS, pod(container="lifecycle: {preStop: {sleep: {seconds: 0}}}")),
        ["1.32", "1.33 -PodLifecycleSleepActionAllowZero"],
        ["1.32 +PodLifecycleSleepActionAllowZero", "1.33"],
    ),
    "an unmasked /proc among the host's users": (
        (PODS, pod(container="securityContext: {procMount: Unmasked}")),
        ["1.33", "1.32 +ProcMountType"],
        ["1.32", "1.34 -ProcMountType"],
    ),
    "a node affinity that no label can meet": (
        (PODS, pod(f"affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{NODE_TERM}}}}}}}")),
        ["1.33"],
        ["1.32"],
    ),
    "a spread key that is in the selector too": (
        (
            f"{CORE}/podtemplates",
            {
                "metadata": {"name": "a"},
                "template": pod(SPREAD % "matchLabelKeys: [a], labelSelector: {matchLabels: {a: b}}"),
            },
        ),
        ["1.33", "1.34 -MatchLabelKeysInPodTopologySpreadSelectorMerge"],
        ["1.34", "1.33 -MatchLabelKeysInPodTopologySpread"],
    ),
    "a deletion cost that is no number": (
        (
            PODS,
            {**pod(), "metadata": {"name": "a", "annotations": {"controller.kubernetes.io/pod-deletion-cost": "x"}}},
        ),
        ["1.34"],
        ["1.34 -PodDeletionCost"],
    ),
    "traffic kept on its node": (
        (SERVICES, service("trafficDistribution: PreferSameNode")),
        ["1.33", "1.34 -PreferSameTrafficDistribution"],
        ["1.34", "1.33 +PreferSameTrafficDistribution"],
    ),
    "a StatefulSet's bad pod": ((STATEFULSETS, workload(pod_spec="dnsPolicy: x")), ["1.34"], ["1.33"]),
    "a StatefulSet's empty claim": (
        (STATEFULSETS, workload("volumeClaimTemplates: [{metadata: {name: a}}]")),
        ["1.34"],
        ["1.33"],
    ),
    "a StatefulSet's dotted service": ((STATEFULSETS, workload("serviceName: a.b")), ["1.33"], ["1.32"]),
    "a target without a group": (
        (AUTOSCALERS, named("maxReplicas: 2, scaleTargetRef: {kind: Deployment, name: a}")),
        ["1.34"],
        ["1.33"],
    ),
    "a quota by attributes class": (
        (f"{CORE}/resourcequotas", named("hard: {persistentvolumeclaims: 1}, scopes: [VolumeAttributesClass]")),
        ["1.32"],
        ["1.33"],
    ),
    "a default that is no short name": (
        definition("type: string, format: k8s-short-name, default: A B"),
        ["1.34"],
        ["1.33"],
    ),
}


@pytest.mark.parametrize("name", VERDICTS)
async def test_a_verdict(name):
    (path, obj), refusing, accepting = VERDICTS[name]
    for setting in refusing + accepting:
        async with server(setting) as api:
            await api.post(path, obj, dryRun="All", expect=422 if setting in refusing else 201)


# The collection, the object, a field of the answer, and the settings with which it is there and is absent.
FIELDS = [
    (PODS, pod(), "metadata generation", ["1.33"], ["1.32"]),
    (
        PODS,
        pod("securityContext: {appArmorProfile: {type: RuntimeDefault}}"),
        "metadata annotations",
        ["1.33"],
        ["1.34"],
    ),
    (
        PODS,
        pod("hostUsers: false"),
        "spec hostUsers",
        ["1.33", "1.32 +UserNamespacesSupport"],
        ["1.32", "1.34 -UserNamespacesSupport"],
    ),
    (
        PODS,
        pod("resources: {limits: {cpu: 1}}"),
        "spec resources requests",
        ["1.34", "1.33 +PodLevelResources"],
        ["1.33", "1.34 -PodLevelResources"],
    ),
    (
        PODS,
        pod("resourceClaims: [{name: a, resourceClaimName: a}]"),
        "spec resourceClaims",
        ["1.34", "1.32 +DynamicResourceAllocation"],
        ["1.33", "1.34 -DynamicResourceAllocation"],
    ),
    (
        PODS,
        pod("securityContext: {supplementalGroupsPolicy: Strict}"),
        "spec securityContext supplementalGroupsPolicy",
        ["1.33"],
        ["1.32", "1.34 -SupplementalGroupsPolicy"],
    ),
    (
        f"{CORE}/persistentvolumeclaims",
        named(CLAIM),
        "spec volumeAttributesClassName",
        ["1.34", "1.33 +VolumeAttributesClass"],
        ["1.33", "1.34 -VolumeAttributesClass"],
    ),
    (f"{CORE}/replicationcontrollers", {**pod(), "spec": {"template": pod()}}, "spec replicas", ["1.32", "1.34"], []),
    (JOBS, job("managedBy: example.com/queue"), "spec managedBy", ["1.34"], ["1.34 -JobManagedBy"]),
]


@pytest.mark.parametrize(("path", "obj", "field", "keeping", "lacking"), FIELDS, ids=[each[2] for each in FIELDS])
async def test_a_field(path, obj, field, keeping, lacking):
    for setting in keeping + lacking:
        async with server(setting) as api:
            assert (at(await api.post(path, obj), *field.split()) is not None) == (setting in keeping), setting


@pytest.mark.parametrize(
    ("path", "obj", "warning", "silent"),
    [
        (PODS, pod("hostAliases: [{ip: 01.2.3.4}]"), "1.33", "1.32"),
        (SERVICES, service("type: LoadBalancer, loadBalancerIP: x"), "1.32", "1.33"),
        (SERVICES, service("clusterIP: None, sessionAffinity: ClientIP"), "1.34", "1.33"),
        (STATEFULSETS, workload("revisionHistoryLimit: -1"), "1.33", "1.32"),
        (*definition("type: string, format: nonsense"), "1.34", "1.33"),
    ],
)
async def test_a_warning(path, obj, warning, silent):
    for setting in (warning, silent):
        async with server(setting) as api:
            await api.post(path, obj, dryRun="All")
            assert ("Warning" in api.last.headers) == (setting == warning)


async def test_a_dropped_field_decides_nothing_and_stays_in_a_claims_template():
    volumes = f"volumes: [{{name: a, ephemeral: {{volumeClaimTemplate: {{spec: {{{CLAIM}}}}}}}}}]"
    async with server("1.33") as api:
        created = await api.post(PODS, pod(f"resources: {{requests: {{cpu: 1}}}}, {volumes}"))
        assert created["status"]["qosClass"] == "BestEffort"
        assert created["spec"]["volumes"][0]["ephemeral"]["volumeClaimTemplate"]["spec"]["volumeAttributesClassName"]
        patched = await api.patch(f"{PODS}/a", {"spec": {"resources": {"requests": {"cpu": "2"}}}})
        assert patched["metadata"]["generation"] == 1


@pytest.mark.parametrize(
    ("setting", "change", "code"),
    [
        ("1.32", "resources: {requests: {cpu: 2}}", 404),
        ("1.32 +InPlacePodVerticalScaling", "resources: {requests: {cpu: 2}}", 200),
        ("1.34 -InPlacePodVerticalScaling", "resources: {requests: {cpu: 2}}", 404),
        ("1.33", "resources: {limits: {memory: 2Gi}}", 422),
        ("1.34", "resources: {limits: {memory: 2Gi}}", 200),
        ("1.34", "resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]", 422),
    ],
)
async def test_a_resize(setting, change, code):
    async with server(setting) as api:
        await api.post(PODS, pod(container="resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 3Gi}}"))
        await api.patch(f"{PODS}/a/resize", pod(container=change), "strategic", expect=code)


@pytest.mark.parametrize(("setting", "code"), [("1.34", 422), ("1.34 -JobManagedBy", 200)])
async def test_a_jobs_status_is_guarded_for_other_controllers(setting, code):
    async with server(setting) as api:
        await api.post(JOBS, job())
        await api.patch(
            f"{JOBS}/a/status", {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, expect=code
        )


@pytest.mark.parametrize("setting", ["1.33", "1.34 -WatchList"])
async def test_initial_events_need_their_gate(setting):
    async with server(setting) as api:
        refusal = await api.get(
            PODS, watch=1, sendInitialEvents="true", resourceVersionMatch="NotOlderThan", expect=422
        )
        assert causes(refusal) == {"sendInitialEvents": "Forbidden"}


@pytest.mark.parametrize(("setting", "code"), [("1.33", 201), ("1.34", 403)])
async def test_the_latest_pod_security_standard_is_the_servers_own(setting, code):
    async with server(setting) as api:
        await api.patch(CORE, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}})
        await api.post(PODS, pod(container="livenessProbe: {httpGet: {host: a, port: 1}}"), expect=code)


async def test_an_access_review_may_have_the_null_time_of_its_version():
    review = {
        "metadata": {"creationTimestamp": None},
        "spec": fields("user: a, nonResourceAttributes: {path: /, verb: get}"),
    }
    async with server("1.33") as api:
        assert (await api.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review))["status"][
            "allowed"
        ] is False


@pytest.mark.parametrize(
    ("path", "having", "lacking"),
    [
        (f"{ROLES}/system:controller:resource-claim-controller", "1.32 +DynamicResourceAllocation", "1.33"),
        (f"{ROLES}/system:controller:service-cidrs-controller", "1.33", "1.32"),
        ("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas/workload-leader-election", "1.33", "1.34"),
        ("/apis/storage.k8s.io/v1/volumeattributesclasses", "1.34 -VolumeAttributesClass", "1.33"),
    ],
)
async def test_what_a_new_cluster_has(path, having, lacking):
    for setting, code in ((having, 200), (lacking, 404)):
        async with server(setting) as api:
            await api.get(path, expect=code)


@pytest.mark.parametrize(
    ("path", "headers", "text", "showing", "hiding"),
    [
        ("/api/v1", {}, "storageVersionHash", "1.34", "1.34 -StorageVersionHash"),
        ("/openapi/v3/apis/policy/v1", {}, '"enum":["AlwaysAllow"', "1.34", "1.34 -OpenAPIEnums"),
        (
            "/apis",
            {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,*/*"},
            "apidiscovery.k8s.io/v2beta1",
            "1.32",
            "1.33",
        ),
    ],
)
async def test_what_a_document_says(path, headers, text, showing, hiding):
    for setting in (showing, hiding):
        async with server(setting) as api:
            await api.get(path, headers=headers)
            assert (text in api.last.text) == (setting == showing)


@pytest.mark.parametrize(("setting", "second"), [("1.32", "Age"), ("1.33", "Request")])
async def test_the_columns_of_quotas(setting, second):
    async with server(setting) as api:
        assert (await api.get(f"{CORE}/resourcequotas", headers=TABLE))["columnDefinitions"][1]["name"] == second


@pytest.mark.parametrize(("setting", "encoding"), [("1.34", "gzip"), ("1.34 -APIResponseCompression", None)])
async def test_a_large_answer_is_compressed(setting, encoding):
    async with server(setting) as api:
        await api.post(f"{CORE}/configmaps", {"metadata": {"name": "a"}, "data": {"a": "x" * 200_000}})
        await api.get(f"{CORE}/configmaps")
        assert api.last.headers.get("Content-Encoding") == encoding


@pytest.mark.parametrize(("setting", "code"), [("1.32", 404), ("1.33", 200)])
async def test_a_namespace_loses_its_pods_first_only_with_ordered_deletion(setting, code):
    doomed = "/api/v1/namespaces/doomed"
    async with server(setting, controllers=("all",)) as api:
        await api.post("/api/v1/namespaces", {"metadata": {"name": "doomed"}})
        await api.post(f"{doomed}/pods", {**pod(), "metadata": {"name": "a", "finalizers": ["example.com/hold"]}})
        await api.post(f"{doomed}/configmaps", {"metadata": {"name": "a"}})
        await api.delete(doomed)
        assert await api.server.supervisor.until_idle(60)
        await api.get(f"{doomed}/configmaps/a", expect=code)


@pytest.mark.parametrize(("setting", "is_newer"), [("1.32", False), ("1.33", True)])
async def test_a_kubelet_reports_only_what_its_version_does(setting, is_newer):
    async with server(setting, nodes=1, controllers=("all",)) as api:
        await api.post(PODS, pod(container="resources: {requests: {cpu: 1}}"))
        assert await api.server.supervisor.until_idle(60)
        assert ("resources" in (await api.get(f"{PODS}/a"))["status"]["containerStatuses"][0]) == is_newer
        assert ((await api.get("/api/v1/nodes/node-1"))["status"]["nodeInfo"]["kubeProxyVersion"] == "") == is_newer


@pytest.mark.parametrize(("setting", "code"), [("1.33", 201), ("1.34", 422)])
async def test_a_custom_resource_is_held_to_a_format_that_its_version_knows(setting, code):
    async with server(setting) as api:
        await api.post(*definition("type: string, format: k8s-short-name"))
        for name, value, expected in (("good", "a-b", 201), ("bad", "A B", code)):
            obj = {"apiVersion": "a.example/v1", "kind": "A", "metadata": {"name": name}, "a": value}
            await api.post("/apis/a.example/v1/as", obj, expect=expected)


@pytest.mark.parametrize(("setting", "code"), [("1.33", 405), ("1.34", 403)])
async def test_a_create_while_its_definition_is_terminating(setting, code):
    path, crd = definition("type: string")
    obj = {"apiVersion": "a.example/v1", "kind": "A", "metadata": {"generateName": "a", "finalizers": ["a.example/a"]}}
    async with server(setting) as api:
        await api.post(path, crd)
        await api.post("/apis/a.example/v1/as", obj)
        await api.delete(f"{path}/as.a.example")
        await api.post("/apis/a.example/v1/as", obj, expect=code)


async def test_a_resize_that_loses_its_only_change_is_no_generation():
    async with server("1.33") as api:
        await api.post(PODS, pod())
        resized = await api.patch(f"{PODS}/a/resize", pod(container="resources: {claims: [{name: a}]}"), "strategic")
        assert resized["metadata"]["generation"] == 1


async def test_in_1_32_a_status_keeps_a_disabled_field_until_the_pod_is_updated():
    state = {"name": "app", "resources": {"requests": {"cpu": "1"}}}
    async with server("1.32") as api:
        await api.post(PODS, pod())
        written = await api.patch(f"{PODS}/a/status", {"status": {"containerStatuses": [state]}})
        assert "resources" in written["status"]["containerStatuses"][0]
        updated = await api.patch(f"{PODS}/a", {"metadata": {"labels": {"tier": "web"}}})
        assert "resources" not in updated["status"]["containerStatuses"][0]
