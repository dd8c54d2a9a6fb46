"""MutatingAdmissionPolicies. The tables have the answers of kube-apiserver 1.34.3 with the gate on."""

import base64
import json

import pytest

from tests.releases.test_newer_fields import causes
from tests.support.serving import served
from tests.support.webhooks import serving_webhooks

GROUP = "admissionregistration.k8s.io"
PODS = "/api/v1/namespaces/default/pods"
BETA = {"feature_gates": {"MutatingAdmissionPolicy": True}, "runtime_config": {f"{GROUP}/v1beta1": True}}
RULE = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}


def applying(expression):
    return {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}


def patching(*operations):
    return {"patchType": "JSONPatch", "jsonPatch": {"expression": f"[{', '.join(operations)}]"}}


def annotating(value, key="'a'"):
    return applying(f"Object{{metadata: Object.metadata{{annotations: {{{key}: {value}}}}}}}")


def add(path, value):
    return f"JSONPatch{{op: 'add', path: '{path}', value: {value}}}"


def spec(*mutations, **more):
    return {"mutations": mutations, "reinvocationPolicy": "Never", **more}


def policy(name, stated):
    """It concerns only the pod of that name."""
    matching = {"resourceRules": [RULE], "objectSelector": {"matchLabels": {"case": name}}}
    return {"metadata": {"name": name}, "spec": {"matchConstraints": matching, **stated}}


def binding(name, **more):
    return {"metadata": {"name": name}, "spec": {"policyName": name, **more}}


def pod(name):
    containers = [{"name": "app", "image": "app", "args": ["first"]}]
    return {"metadata": {"name": name, "labels": {"case": name}}, "spec": {"containers": containers}}


def outcome(answer):
    """A refusal's code and reason, or else what the policies may have changed."""
    if answer["kind"] == "Status":
        return answer["code"], answer["reason"]
    containers = [f"{each['name']}:{','.join(each.get('args', ()))}" for each in answer["spec"]["containers"]]
    assert all("imagePullPolicy" in each for each in answer["spec"]["containers"])
    return " ".join([*containers, *map("=".join, answer["metadata"].get("annotations", {}).items())])


UNCHANGED = "app:first"
DENIED = (403, "Invalid")
APPEND = patching(add("/spec/containers/0/args/-", "'more'"))
BROKEN = annotating("object.absent")
RUNS = {
    "annotation": (spec(annotating("object.metadata.name")), "app:first a=annotation"),
    "sidecar": (
        spec(applying("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy', image: 'p'}]}}")),
        "app:first proxy:",
    ),
    "in-order": (spec(annotating("'1'"), annotating("object.metadata.annotations.a + '2'")), "app:first a=12"),
    "variables": (
        spec(
            annotating("'1'"),
            annotating("variables.count", "'b'"),
            variables=[{"name": "count", "expression": "string(size(object.metadata.?annotations.orValue({})))"}],
        ),
        "app:first a=1 b=1",
    ),
    "optional-field": (spec(applying("Object{?metadata: object.?absent}")), UNCHANGED),
    "namespace": (spec(annotating("namespaceObject.metadata.name + request.operation")), "app:first a=defaultCREATE"),
    "atomic": (
        spec(applying("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'app', args: ['x']}]}}")),
        DENIED,
    ),
    "misnamed": (spec(applying("Object{spec: Object.status{hostname: 'a'}}")), DENIED),
    "unknown-field": (spec(applying("Object{spec: Object.spec{colour: 'red'}}")), DENIED),
    "wrong-type": (spec(applying("Object{spec: Object.spec{hostname: 1}}")), DENIED),
    "no-key": (
        spec(applying("Object{spec: Object.spec{containers: [Object.spec.containers{image: 'a'}]}}")),
        (422, "Invalid"),
    ),
    "error": (spec(BROKEN), DENIED),
    "ignored-error": (spec(BROKEN, APPEND, failurePolicy="Ignore"), "app:first,more"),
    "false-condition": (spec(BROKEN, matchConditions=[{"name": "a", "expression": "false"}]), UNCHANGED),
    "broken-condition": (spec(APPEND, matchConditions=[{"name": "a", "expression": "object.a == 1"}]), DENIED),
    "once": (spec(APPEND), "app:first,more"),
    "twice": (spec(APPEND, reinvocationPolicy="IfNeeded"), "app:first,more,more"),
    "escaped": (
        spec(
            patching(
                add("/metadata/annotations", "{}"),
                "JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey('a.test/b'), value: 'c'}",
            )
        ),
        "app:first a.test/b=c",
    ),
    "struct-value": (
        spec(patching(add("/spec/containers/-", "Object.spec.containers{name: 'b', image: 'b'}"))),
        "app:first b:",
    ),
    "copy": (
        spec(patching("JSONPatch{op: 'copy', from: '/metadata/name', path: '/spec/containers/0/args/0'}")),
        "app:copy,first",
    ),
    "failed-test": (
        spec(patching(add("/spec/containers/0/args/-", "'x'"), "JSONPatch{op: 'test', path: '/kind', value: 'A'}")),
        UNCHANGED,
    ),
    "absent-parent": (spec(patching(add("/metadata/annotations/a", "'b'"))), DENIED),
    "patched-unknown": (spec(patching(add("/spec/colour", "'red'")), failurePolicy="Ignore"), (500, "InternalError")),
    "patched-invalid": (spec(patching(add("/spec/hostname", "'A_'"))), (422, "Invalid")),
    "absent-kind": (spec(APPEND, paramKind={"apiVersion": "a.test/v1", "kind": "Absent"}), (403, "Forbidden")),
}
APPLIED = "Invalid spec.mutations[0].applyConfiguration.expression"
PATCHED = "Invalid spec.mutations[0].jsonPatch.expression"
REFUSALS = [
    (spec(), ["Required spec.mutations"]),
    (spec(APPEND, reinvocationPolicy=""), ["Required spec.reinvocationPolicy"]),
    (spec(APPEND, reinvocationPolicy="Often"), ["NotSupported spec.reinvocationPolicy"]),
    (spec({}), ["Required spec.mutations[0].patchType"]),
    (spec({"patchType": "Merge"}), ["NotSupported spec.mutations[0].patchType"]),
    (spec({"patchType": "JSONPatch"}), ["Required spec.mutations[0].jsonPatch"]),
    (spec(BROKEN | APPEND), ["Invalid spec.mutations[0].applyConfiguration"]),
    (spec(applying(" ")), ["Required spec.mutations[0].applyConfiguration.expression"]),
    (spec(applying("object")), [APPLIED]),
    (spec(applying("Object.spec{}")), [APPLIED]),
    (spec(applying("Pod{}")), [APPLIED]),
    (spec(patching()), [PATCHED]),
    (spec(patching("JSONPatch{op: 1}")), [PATCHED]),
    (spec(patching("JSONPatch{colour: 'red'}")), [PATCHED]),
    (spec(APPEND, variables=[{"name": "a", "expression": "Object{}"}]), ["Invalid spec.variables[0].expression"]),
    (
        spec(APPEND, matchConditions=[{"name": "a", "expression": "jsonpatch.escapeKey('a') == 'a'"}]),
        ["Invalid spec.matchConditions[0].expression"],
    ),
    (
        spec(APPEND, matchConstraints={"resourceRules": [RULE | {"operations": ["DELETE"]}]}),
        ["NotSupported spec.matchConstraints.resourceRules.operations"],
    ),
    (
        spec(APPEND, matchConstraints={"resourceRules": [RULE | {"operations": ["READ"]}]}),
        [f"NotSupported spec.matchConstraints.resourceRules{place}" for place in (".operations", "[0].operations[0]")],
    ),
]


async def enforce(api, name, stated, version="v1", **bound):
    await api.post(f"/apis/{GROUP}/{version}/mutatingadmissionpolicies", policy(name, stated))
    await api.post(f"/apis/{GROUP}/{version}/mutatingadmissionpolicybindings", binding(name, **bound))


async def try_pod(api, name):
    return outcome((await api.http.post(f"{PODS}?dryRun=All", json=pod(name))).json())


@pytest.mark.parametrize(("version", "settings"), [("v1", {"kubernetes_version": "1.36"}), ("v1beta1", BETA)])
async def test_what_a_policy_does_to_a_pod(version, settings):
    async with served(**settings) as api:
        for name, (stated, _) in RUNS.items():
            await enforce(api, name, stated, version)
        found = {name: await try_pod(api, name) for name in RUNS}
    assert found == {name: expected for name, (_, expected) in RUNS.items()}


async def test_what_a_policy_may_not_say():
    async with served(kubernetes_version="1.36") as api:
        for stated, expected in REFUSALS:
            refusal = await api.post(f"/apis/{GROUP}/v1/mutatingadmissionpolicies", policy("a", stated), expect=422)
            assert causes(refusal) == expected, stated


@pytest.mark.parametrize(
    "settings", [{}, {"kubernetes_version": "1.36", "feature_gates": {"MutatingAdmissionPolicy": False}}]
)
async def test_without_the_gate_there_are_no_such_policies(settings):
    async with served(**settings) as api:
        await api.get(f"/apis/{GROUP}/v1/mutatingadmissionpolicies", expect=404)


async def test_a_policy_runs_once_for_each_of_its_parameters():
    stated = spec(
        patching(add("/spec/containers/0/args/-", "params.metadata.name")),
        paramKind={"apiVersion": "v1", "kind": "Secret"},
    )
    async with served(kubernetes_version="1.36") as api:
        await enforce(api, "a", stated, paramRef={"selector": {}, "parameterNotFoundAction": "Deny"})
        assert await try_pod(api, "a") == (403, "Forbidden")
        for name in "xy":
            await api.post("/api/v1/namespaces/default/secrets", {"metadata": {"name": name}})
        assert await try_pod(api, "a") == "app:first,x,y"


async def test_a_webhook_sees_what_a_policy_made_and_the_policy_what_the_webhook_made(tmp_path):
    seen = []

    async def hook(request):
        seen.append(request["object"]["metadata"]["annotations"]["a"])
        patch = json.dumps([{"op": "add", "path": "/spec/containers/0/args/-", "value": "hook"}])
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}

    counting = spec(annotating("string(size(object.spec.containers[0].args))"), reinvocationPolicy="IfNeeded")
    async with serving_webhooks(tmp_path) as hooks, served(kubernetes_version="1.36") as api:
        await enforce(api, "a", counting)
        webhook = {"name": "a.example.test", "clientConfig": hooks.add("a", hook), "rules": [RULE]}
        webhook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
        configuration = {"metadata": {"name": "a"}, "webhooks": [webhook]}
        await api.post(f"/apis/{GROUP}/v1/mutatingwebhookconfigurations", configuration)
        assert await try_pod(api, "a") == "app:first,hook a=2"
    assert seen == ["1"]
