"""ValidatingAdmissionPolicies: what they match, what their expressions see, their parameters, and their failures."""

import secrets

import pytest

from tests.support.api import causes
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.waiting import eventually
from tests.support.widgets import GROUP, WIDGETS, define, served_version, widget
from tests.support.workloads import workload

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
SECRETS = "/api/v1/namespaces/{ns}/secrets"
A = f"{CONFIGMAPS}/a"
OWN_NAMESPACE = {"matchLabels": {"kubernetes.io/metadata.name": "{ns}"}}
SECRET_KIND = {"apiVersion": "v1", "kind": "Secret"}
BROKEN = "object.data.absent == 'a'"


def rule(resource="configmaps", *operations, group="", version="*", **more):
    operations = operations or ["*"]
    return {"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": operations, **more}


def policy(*validations, rules=None, matching=None, **spec):
    """It concerns only the test's namespace. A validation may be just its expression."""
    constraints = {"namespaceSelector": OWN_NAMESPACE, "resourceRules": rules or [rule()], **(matching or {})}
    listed = [{"expression": each} if isinstance(each, str) else each for each in validations]
    name = f"{{ns}}-{secrets.token_hex(4)}"
    return {"metadata": {"name": name}, "spec": {"matchConstraints": constraints, "validations": listed, **spec}}


def binding(policy, **spec):
    spec = {"policyName": policy["metadata"]["name"], "validationActions": ["Deny"], **spec}
    return {"metadata": policy["metadata"], "spec": spec}


async def enforce(api, wanted, **bound):
    """Returns once it holds. kube-apiserver reads policies in order, so it then obeys a later one too."""

    async def is_heeded():
        answer = await api.http.post(api.fill(f"{limit_ranges}?dryRun=All"), json={"metadata": {"name": name}})
        return answer.status_code == 422

    limit_ranges, name = "/api/v1/namespaces/{ns}/limitranges", secrets.token_hex(4)
    later = policy("false", rules=[rule("limitranges", resourceNames=[name])])
    for each, options in ((wanted, bound), (later, {})):
        await api.post(POLICIES, each)
        await api.post(BINDINGS, binding(each, **options))
    await eventually(is_heeded)


async def denial(api, obj=None, path=CONFIGMAPS):
    """What follows the names of the policy and the binding."""
    refusal = await api.post(path, obj or configmap("a", x="1"), expect=422)
    return refusal["message"].partition("denied request: ")[2]


async def test_a_denial_names_the_policy_and_the_first_validation_that_fails(api):
    wanted = policy("true", "object.data.x == '2'", "false")
    await enforce(api, wanted)
    name = api.fill(wanted["metadata"]["name"])
    refusal = await api.post(CONFIGMAPS, configmap("a", x="1"), expect=422)
    assert refusal["reason"] == "Invalid"
    assert refusal["message"] == (
        f"configmaps \"a\" is forbidden: ValidatingAdmissionPolicy '{name}' with binding '{name}' denied request: "
        "failed expression: object.data.x == '2'"
    )


async def test_the_reason_decides_the_status(api):
    codes = {"Forbidden": 403, "Invalid": 422, "RequestEntityTooLarge": 413}
    await enforce(api, policy(*({"expression": f"object.data.x != '{each}'", "reason": each} for each in codes)))
    for reason, code in codes.items():
        assert (await api.post(CONFIGMAPS, configmap("a", x=reason), expect=code))["reason"] == reason


async def test_a_message_expression_gives_way_to_the_message_unless_it_makes_one_line(api):
    await enforce(
        api, policy({"expression": "false", "message": "plain", "messageExpression": "string(object.data.x)"})
    )
    assert await denial(api, configmap("a", x=" computed ")) == "computed"
    for data in ({"x": " "}, {"x": "a\nb"}, {"x": "a" * 6000}, {"y": "a"}):
        assert await denial(api, configmap("a", **data)) == "plain"


async def test_warn_gives_a_warning_for_each_failure_and_audit_gives_none(api):
    await enforce(api, policy("false", "1 == 2", BROKEN), validationActions=["Warn", "Audit"])
    await enforce(api, policy("2 == 3"), validationActions=["Audit"])
    await api.post(CONFIGMAPS, configmap("a", x="1"))
    warnings = api.last.headers.get_list("Warning")
    assert ["Validation failed for ValidatingAdmissionPolicy" in text for text in warnings] == [True] * 3


async def test_a_policy_without_a_binding_and_a_binding_without_a_policy_do_nothing(api):
    await api.post(POLICIES, policy("false"))
    await api.post(BINDINGS, binding(policy("false")))
    await enforce(api, policy("true"))
    await api.post(CONFIGMAPS, configmap("a"))


@pytest.mark.parametrize(
    "spec",
    [
        {"validations": [{"expression": BROKEN}]},
        {"matchConditions": [{"name": "a", "expression": BROKEN}]},
        {"variables": [{"name": "a", "expression": BROKEN}], "validations": [{"expression": "variables.a"}]},
        {"auditAnnotations": [{"key": "a", "valueExpression": "string(object.data.absent)"}]},
        {"paramKind": {"apiVersion": "absent.example.test/v1", "kind": "Absent"}},
    ],
)
async def test_an_error_is_subject_to_the_failure_policy(api, spec):
    for name, failure_policy in (("a", "Ignore"), ("b", "Fail")):
        wanted = policy("true", rules=[rule(resourceNames=[name])], failurePolicy=failure_policy)
        await enforce(api, {**wanted, "spec": wanted["spec"] | spec})
    await api.post(CONFIGMAPS, configmap("a", x="1"))
    assert await denial(api, configmap("b", x="1"))


async def test_ignoring_errors_does_not_ignore_a_validation_that_is_false(api):
    await enforce(api, policy(BROKEN, "false", failurePolicy="Ignore"))
    assert await denial(api) == "failed expression: false"


async def test_a_match_condition_that_is_false_outweighs_one_that_is_broken(api):
    conditions = [{"name": "broken", "expression": BROKEN}, {"name": "b", "expression": "request.name == 'b'"}]
    await enforce(api, policy("true", matchConditions=conditions))
    await api.post(CONFIGMAPS, configmap("a", x="1"))
    assert "no such key: absent" in await denial(api, configmap("b", x="1"))


async def test_variables_build_on_each_other_and_run_only_if_used(api):
    sources = {"unused": BROKEN, "x": "int(object.data.x)", "twice": "variables.x * 2"}
    variables = [{"name": name, "expression": source} for name, source in sources.items()]
    await enforce(api, policy("variables.twice < 4", variables=variables))
    await api.post(CONFIGMAPS, configmap("a", x="1"))
    assert await denial(api, configmap("b", x="2")) == "failed expression: variables.twice < 4"


async def test_a_runaway_expression_is_cut_off(api):
    await enforce(api, policy("object.data.x.split('').all(a, object.data.x.split('').all(b, a == b))"))
    await api.post(CONFIGMAPS, configmap("a", x="a" * 10))
    assert "cost" in await denial(api, configmap("b", x="a" * 2000))


async def test_each_operation_has_its_objects(api):
    seen = "request.operation + (object == null ? '' : ' new') + (oldObject == null ? '' : ' old')"
    await api.post(CONFIGMAPS, configmap("a"))
    await enforce(api, policy({"expression": "false", "messageExpression": seen}))
    assert await denial(api, configmap("b")) == "CREATE new"
    assert (await api.patch(A, {"data": {"x": "1"}}, expect=422))["message"].endswith("UPDATE new old")
    assert (await api.delete(A, expect=422))["message"].endswith("DELETE old")
    assert (await api.delete(CONFIGMAPS, expect=422))["message"].endswith("DELETE old")


async def test_what_an_expression_sees(api):
    await enforce(
        api,
        policy(
            "request.name == 'web' && request.namespace == '{ns}' && request.dryRun",
            "request.kind.kind == 'Deployment' && request.resource.resource == 'deployments'",
            "request.requestKind.group == 'apps' && !has(request.subResource)",
            "request.options.kind == 'CreateOptions' && request.options.fieldManager == 'alice'",
            "'system:masters' in request.userInfo.groups",
            "namespaceObject.metadata.name == '{ns}' && namespaceObject.status.phase == 'Active'",
            "object.kind == 'Deployment' && object.metadata.namespace == '{ns}' && has(object.metadata.uid)",
            "object.spec.replicas == 1 && object.metadata.generation == 1 && !has(object.spec.paused)",
            "authorizer.requestResource.check('delete').allowed()",
            "!authorizer.serviceAccount('{ns}', 'a').group('').resource('secrets').check('get').allowed()",
            "authorizer.path('/version').check('get').allowed()",
            {"expression": "false", "message": "all the others hold"},
            rules=[rule("deployments", group="apps")],
        ),
    )
    path = "/apis/apps/v1/namespaces/{ns}/deployments?dryRun=All&fieldManager=alice"
    assert await denial(api, workload("Deployment"), path) == "all the others hold"


async def test_a_list_that_was_sent_empty_is_seen_empty_where_go_writes_it(api):
    roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/{ns}/roles"
    await enforce(api, policy("object.rules == null", rules=[rule("roles", group="rbac.authorization.k8s.io")]))
    await api.post(roles, {"metadata": {"name": "a"}})
    await api.post(roles, {"metadata": {"name": "b"}, "rules": []}, expect=422)


async def test_rules_choose_by_operation_and_name_less_what_is_excluded(api):
    excluded = {"excludeResourceRules": [rule(resourceNames=["spared"])]}
    await enforce(
        api,
        policy(
            "false",
            rules=[rule("configmaps", "UPDATE"), rule("*", scope="Cluster", resourceNames=["a"])],
            matching=excluded,
        ),
    )
    for name, status in (("a", 422), ("spared", 200)):
        await api.post(CONFIGMAPS, configmap(name))
        await api.patch(f"{CONFIGMAPS}/{name}", {"data": {"x": "1"}}, expect=status)
        await api.delete(f"{CONFIGMAPS}/{name}")
    await api.post("/api/v1/namespaces/default/configmaps", configmap("{ns}"))
    await api.patch("/api/v1/namespaces/default/configmaps/{ns}", {"data": {"x": "1"}})


async def test_a_binding_narrows_its_policy_by_the_labels_of_the_new_or_the_old_object(api):
    await api.post(CONFIGMAPS, configmap("a", {"guarded": "yes"}))
    await enforce(api, policy("false"), matchResources={"objectSelector": {"matchLabels": {"guarded": "yes"}}})
    await api.post(CONFIGMAPS, configmap("b"))
    await api.patch(f"{CONFIGMAPS}/b", {"metadata": {"labels": {"guarded": "yes"}}}, expect=422)
    await api.patch(A, {"metadata": {"labels": None}}, expect=422)


async def test_a_subresource_is_matched_only_by_its_own_rule(api):
    web = "/apis/apps/v1/namespaces/{ns}/deployments/web"
    await api.post(web.removesuffix("/web"), workload("Deployment"))
    await enforce(api, policy("false", rules=[rule("deployments", group="apps")]))
    scaling = "object.kind == 'Scale' && request.subResource == 'scale' && object.spec.replicas < 3"
    await enforce(api, policy(scaling, rules=[rule("deployments/scale", group="apps")]))
    await api.patch(f"{web}/status", {"status": {"replicas": 1}})
    await api.patch(f"{web}/scale", {"spec": {"replicas": 2}})
    await api.patch(f"{web}/scale", {"spec": {"replicas": 3}}, expect=422)


@pytest.mark.parametrize(("match_policy", "status"), [("Equivalent", 422), ("Exact", 201)])
async def test_another_version_is_converted_unless_the_match_is_exact(api, match_policy, status):
    await define(api, served_version(), served_version(name="v2"))
    rules = [rule("widgets", group=GROUP, version="v2")]
    is_unconverted = "!object.apiVersion.endsWith('v2') || request.requestKind.version != 'v1'"
    await enforce(api, policy(is_unconverted, rules=rules, matching={"matchPolicy": match_policy}))
    await api.post(WIDGETS, widget(), expect=status)


async def test_a_policy_runs_once_for_each_parameter_that_is_selected(api):
    for name, labels in (("a", {"use": "yes"}), ("b", {"use": "yes"}), ("c", {})):
        await api.post(SECRETS, {"metadata": {"name": name, "labels": labels}})
    reference = {"selector": {"matchLabels": {"use": "yes"}}, "parameterNotFoundAction": "Deny"}
    await enforce(
        api, policy("object.metadata.name != params.metadata.name", paramKind=SECRET_KIND), paramRef=reference
    )
    for name, status in (("a", 422), ("b", 422), ("c", 201)):
        await api.post(CONFIGMAPS, configmap(name), expect=status)


@pytest.mark.parametrize(
    ("reference", "failure_policy", "status"),
    [
        ({"name": "absent", "parameterNotFoundAction": "Allow"}, "Fail", 201),
        ({"name": "absent", "parameterNotFoundAction": "Deny"}, "Fail", 422),
        ({"name": "absent", "parameterNotFoundAction": "Deny"}, "Ignore", 201),
        ({"name": "a", "namespace": "default", "parameterNotFoundAction": "Allow"}, "Fail", 201),
        ({"name": "a", "parameterNotFoundAction": "Allow"}, "Ignore", 422),
    ],
)
async def test_a_parameter_by_name(api, reference, failure_policy, status):
    await api.post(SECRETS, {"metadata": {"name": "a"}})
    await enforce(api, policy("false", paramKind=SECRET_KIND, failurePolicy=failure_policy), paramRef=reference)
    await api.post(CONFIGMAPS, configmap("a"), expect=status)


async def test_the_parameter_is_null_if_the_binding_names_none(api):
    await enforce(api, policy("params != null", paramKind=SECRET_KIND))
    assert await denial(api) == "failed expression: params != null"


async def test_a_binding_that_is_misconfigured_denies_though_it_only_warns(api):
    reference = {"name": "default", "namespace": "default", "parameterNotFoundAction": "Allow"}
    wanted = policy("true", paramKind={"apiVersion": "v1", "kind": "Namespace"})
    await enforce(api, wanted, paramRef=reference, validationActions=["Warn"])
    assert (await denial(api)).startswith("failed to configure binding")


async def test_a_policy_cannot_guard_policies(api):
    guarded = policy("true")
    rules = [rule("*", group="admissionregistration.k8s.io", resourceNames=[guarded["metadata"]["name"]])]
    await enforce(api, policy("false", rules=rules))
    await api.post(POLICIES, guarded)
    await api.post(BINDINGS, binding(guarded))
    await api.post(
        POLICIES.replace("admissionpolicies", "webhookconfigurations"), {"metadata": guarded["metadata"]}, expect=422
    )


async def test_an_expression_that_cannot_work_is_refused_with_its_policy(api):
    for source in ("1 +", "1 + 1", "params.a == 1", "variables.absent", "request.absent == 1", "object.data.x"):
        assert causes(await api.post(POLICIES, policy(source), expect=422)) == {
            "spec.validations[0].expression": "Invalid"
        }, source
    asks_authorizer = {"expression": "true", "messageExpression": "authorizer.path('/').check('get').reason()"}
    refusal = await api.post(POLICIES, policy(asks_authorizer), expect=422)
    assert causes(refusal) == {"spec.validations[0].messageExpression": "Invalid"}
    refusal = await api.post(BINDINGS, binding(policy(), validationActions=["Deny", "Warn"]), expect=422)
    assert causes(refusal) == {"spec.validationActions": "Invalid"}


async def test_a_type_checking_warning_must_point_at_a_field(api):
    path = f"{POLICIES}/{(await api.post(POLICIES, policy('true')))['metadata']['name']}/status"
    for reference, status in (("spec.validations[0].expression", 200), ("spec.validations[", 422), ("/spec", 422)):
        warnings = [{"fieldRef": reference, "warning": "a"}]
        await api.patch(path, {"status": {"typeChecking": {"expressionWarnings": warnings}}}, expect=status)
