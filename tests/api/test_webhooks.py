import asyncio
import base64
import json

import pytest

from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.waiting import eventually
from tests.support.webhooks import serving_webhooks

ADMISSION = "/apis/admissionregistration.k8s.io/v1"
OWN = {"matchLabels": {"kubernetes.io/metadata.name": "{ns}"}}
RULE = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}


@pytest.fixture
def register(api, webhooks):
    """A real server takes a moment to heed a configuration, so a last webhook shows when it has."""

    async def allow(request):
        return {"allowed": True}

    async def is_heeded():
        await api.http.post(api.fill(CONFIGMAPS) + "?dryRun=All", json=configmap("probe", {"probe": "yes"}))
        return webhooks.calls

    async def register(kind, *hooks):
        probe = {"clientConfig": webhooks.add("probe", allow), "objectSelector": {"matchLabels": {"probe": "yes"}}}
        others = {"objectSelector": {"matchExpressions": [{"key": "probe", "operator": "DoesNotExist"}]}}
        common = {"rules": [RULE], "namespaceSelector": OWN, "sideEffects": "None", "admissionReviewVersions": ["v1"]}
        listed = [{"name": f"h{n}.example.test", **common, **others, **hook} for n, hook in enumerate([*hooks, probe])]
        await api.post(f"{ADMISSION}/{kind}webhookconfigurations", {"metadata": {"name": api.ns}, "webhooks": listed})
        await eventually(is_heeded)
        webhooks.calls.clear()

    return register


def appending(letter):
    async def answer(request):
        patch = [{"op": "replace", "path": "/data/trail", "value": request["object"]["data"]["trail"] + letter}]
        return {
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
        }

    return answer


async def test_mutating_webhooks_run_in_order_and_once_more_if_they_ask(api, webhooks, register):
    first = {"clientConfig": webhooks.add("a", appending("a")), "reinvocationPolicy": "IfNeeded"}
    await register("mutating", first, {"clientConfig": webhooks.add("b", appending("b"))})
    assert (await api.post(CONFIGMAPS, configmap("one", trail="-"), dryRun="All"))["data"] == {"trail": "-aba"}
    assert [request["dryRun"] for _, request in webhooks.calls] == [True] * 3


async def test_a_validating_webhook_refuses_and_warns_where_its_conditions_match(api, webhooks, register):
    async def refuse(request):
        return {"allowed": False, "status": {"code": 418, "message": "no tea"}, "warnings": ["try coffee"]}

    conditions = [{"name": "tea", "expression": "object.metadata.name == 'tea'"}]
    await register("validating", {"clientConfig": webhooks.add("refuse", refuse), "matchConditions": conditions})
    await api.post(CONFIGMAPS, configmap("coffee"))
    refusal = await api.post(CONFIGMAPS, configmap("tea"), expect=418)
    assert refusal["message"] == 'admission webhook "h0.example.test" denied the request: no tea'
    assert api.last.headers["Warning"] == '299 - "try coffee"'


@pytest.mark.parametrize(("policy", "status"), [("Fail", 500), ("Ignore", 201)])
async def test_a_webhook_that_never_answers_fails_by_its_policy(api, webhooks, register, policy, status):
    silent = webhooks.add("silent", lambda request: asyncio.Event().wait())
    await register("validating", {"clientConfig": silent, "timeoutSeconds": 1, "failurePolicy": policy})
    await api.post(CONFIGMAPS, configmap("one"), expect=status)


async def test_a_policy_judges_by_its_parameters(api):
    async def refusal():
        answer = await api.http.post(api.fill(CONFIGMAPS) + "?dryRun=All", json=configmap("big", size="9"))
        return "at most" in answer.text and answer.json()

    await api.post(CONFIGMAPS, configmap("limits", size="5"))
    validation = {
        "expression": "variables.size <= int(params.data.size)",
        "messageExpression": "'at most ' + params.data.size",
    }
    policy = {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [RULE], "namespaceSelector": OWN},
        "variables": [
            {"name": "size", "expression": "int(object.data.size)"},
            {"name": "both", "expression": "has(object.a) ? object.a + object.b : dyn([])"},
        ],
        "validations": [validation, {"expression": "variables.both.all(each, each > 0)"}],
    }
    parameters = {"name": "limits", "parameterNotFoundAction": "Deny"}
    bound = {"policyName": api.ns, "validationActions": ["Deny"], "paramRef": parameters}
    await api.post(ADMISSION + "/validatingadmissionpolicies", {"metadata": {"name": api.ns}, "spec": policy})
    await api.post(ADMISSION + "/validatingadmissionpolicybindings", {"metadata": {"name": api.ns}, "spec": bound})
    assert (await eventually(refusal))["code"] == 422
    await api.post(CONFIGMAPS, configmap("small", size="5"))


async def test_an_answer_may_wrap_its_patch_in_lines_and_hold_nulls(api, register, webhooks):
    async def answer(request):
        patch = json.dumps([{"op": "add", "path": "/data", "value": {"long": "x" * 100}}]).encode()
        nulls = {"warnings": [None], "auditAnnotations": {"a": None}}
        return {"allowed": True, "patchType": "JSONPatch", "patch": base64.encodebytes(patch).decode(), **nulls}

    await register("mutating", {"clientConfig": webhooks.add("wrap", answer)})
    assert (await api.post(CONFIGMAPS, configmap("a")))["data"] == {"long": "x" * 100}


@pytest.mark.parametrize(
    ("trusted", "names", "code"),
    [
        ("root", [LOOPBACK], 201),
        ("intermediate", [LOOPBACK], 201),
        ("leaf", [LOOPBACK], 201),
        ("other", [LOOPBACK], 500),
        ("root", [], 500),
    ],
)
async def test_a_webhooks_certificate_is_judged_as_go_judges_it(api, register, tmp_path, trusted, names, code):
    async def allow(request):
        return {"allowed": True}

    root = Certificate("CN=root", *IS_AUTHORITY)
    intermediate = Certificate("CN=intermediate", *IS_AUTHORITY, issuer=root)
    leaf = Certificate("CN=localhost", *names, issuer=intermediate)
    anchors = {"root": root, "intermediate": intermediate, "leaf": leaf, "other": Certificate("CN=root", *IS_AUTHORITY)}
    (tmp_path / "bundle").write_bytes(anchors[trusted].pem)
    async with serving_webhooks(tmp_path, [tmp_path / "bundle", *leaf.write(tmp_path, "leaf")]) as other:
        if not names:
            other.url = other.url.replace("127.0.0.1", "localhost")
        await register("validating", {"clientConfig": other.add("allow", allow)})
        await api.post(CONFIGMAPS, configmap("a"), expect=code)


async def test_doubled_and_trailing_slashes_are_dropped_from_a_url(api, webhooks, register):
    client_config = {**webhooks.add("a", appending("a")), "url": f"{webhooks.url}//a/"}
    await register("mutating", {"clientConfig": client_config})
    assert (await api.post(CONFIGMAPS, configmap("one", trail="-")))["data"] == {"trail": "-a"}


async def test_many_validating_webhooks_are_all_heard(api, webhooks, register):
    async def allow(request):
        return {"allowed": True}

    async def refuse(request):
        return {"allowed": False}

    allowing = [{"clientConfig": webhooks.add("allow", allow)}] * 40
    await register("validating", *allowing, {"clientConfig": webhooks.add("refuse", refuse)})
    refusal = await api.post(CONFIGMAPS, configmap("one"), expect=400)
    assert "h40.example.test" in refusal["message"]
    assert len(webhooks.calls) == 41
