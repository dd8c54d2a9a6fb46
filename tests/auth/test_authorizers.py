"""The chain of authorizers, and the webhook. With --reference, those that start a server run against the real one."""

import json
import re

import pytest

from apiserver.auth.authorizers.configuration import authorizers_of
from apiserver.auth.webhook_kubeconfig import read_destination
from apiserver.config import Config, StartupError
from tests.support.certificates import write_certificates
from tests.support.issuer import serving_json
from tests.support.sign_in import visiting
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
REVIEWS = "/apis/authorization.k8s.io/v1"
# By the user's name. Of any other the webhook has no opinion.
STATUSES = {
    "allowed": {"allowed": True, "reason": "yes"},
    "denied": {"allowed": False, "denied": True, "reason": "no"},
    "both": {"allowed": True, "denied": True},
}


class Webhook:
    def __init__(self):
        self.calls = []

    def answer(self, request, review):
        user = review["spec"].get("user")
        peer = request.connection.getpeercert()["subject"][0][0][1]
        self.calls.append({"review": review, "signed_in": (peer, request.headers["Authorization"])})
        if user == "broken" or (user == "flaky" and len(self.specs(user)) == 1):
            return (400 if user == "broken" else 500), {}
        status = STATUSES.get("allowed" if user == "flaky" else user, {"allowed": False, "reason": "who?"})
        return 200, {"apiVersion": review["apiVersion"], "kind": "SubjectAccessReview", "status": status}

    def specs(self, user):
        return [call["review"]["spec"] for call in self.calls if call["review"]["spec"].get("user") == user]


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("webhook") / "tls"
    webhook = Webhook()
    with serving_json(folder, webhook.answer, asks_for_certificate=True) as (url, _):
        user = {"client-certificate": "peer.crt", "client-key": "peer.key", "token": "secret"}
        entries = {
            "clusters": [{"name": "c", "cluster": {"server": f"{url}/authorize", "certificate-authority": "ca.crt"}}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
        webhook.kubeconfig = folder / "kubeconfig"
        webhook.kubeconfig.write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "x", **entries})
        )
        yield webhook


def configuration(kubeconfig="/kubeconfig", **changes):
    webhook = {
        "timeout": "10s",
        "subjectAccessReviewVersion": "v1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        "failurePolicy": "Deny",
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": str(kubeconfig)},
        **changes,
    }
    authorizers = [{"type": "Webhook", "name": "first", "webhook": webhook}, {"type": "RBAC", "name": "rbac"}]
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AuthorizationConfiguration",
        "authorizers": authorizers,
    }


@pytest.fixture(scope="module")
def by_flags(start_with_flags, webhook):
    return start_with_flags(
        "--authorization-mode=RBAC,Webhook", f"--authorization-webhook-config-file={webhook.kubeconfig}"
    )


@pytest.fixture(scope="module")
def by_file(start_with_flags, webhook):
    conditions = [
        {"expression": "request.user != 'faulty' || request.resourceAttributes.labelSelector.rawSelector == ''"},
        {"expression": "has(request.resourceAttributes) && request.resourceAttributes.name != 'skipped'"},
    ]
    path = webhook.kubeconfig.with_name("authorization.yaml")
    document = configuration(webhook.kubeconfig, matchConditions=conditions, cacheAuthorizedRequests=False)
    path.write_text(json.dumps(document))
    return start_with_flags(f"--authorization-config={path}")


async def as_user(server, user, path, body=None, group="staff"):
    async with visiting(server, "admin", {"Impersonate-User": user, "Impersonate-Group": group}) as http:
        return await (http.get(path) if body is None else http.post(path, json=body))


@pytest.mark.parametrize(
    ("user", "code", "ending"),
    [
        ("allowed", 200, ""),
        ("flaky", 200, ""),
        ("denied", 403, ": no"),
        ("other", 403, ": who?"),
        ("both", 500, ""),
        ("broken", 500, ""),
    ],
)
async def test_the_webhook_decides_what_rbac_leaves_open(by_flags, user, code, ending):
    response = await as_user(by_flags, user, MAPS)
    assert response.status_code == code
    assert code != 403 or response.json()["message"].endswith(ending)
    assert (await as_user(by_flags, user, "/api")).status_code == 200


async def test_a_review_describes_the_request_and_its_answer_is_remembered(by_flags, webhook):
    for _ in range(2):
        await as_user(by_flags, "ada", f"{MAPS}?labelSelector=b!=1,a,c>2&fieldSelector=metadata.name=x")
    await as_user(by_flags, "ada", "/metrics")
    who = {"user": "ada", "group": ["staff", "system:authenticated"]}
    labels = [{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "NotIn", "values": ["1"]}]
    listing = {"namespace": "default", "verb": "list", "version": "v1", "resource": "configmaps", "name": "x"}
    listing["fieldSelector"] = {"requirements": [{"key": "metadata.name", "operator": "In", "values": ["x"]}]}
    assert webhook.specs("ada") == [
        {**who, "resourceAttributes": {**listing, "labelSelector": {"requirements": labels}}},
        {**who, "nonResourceAttributes": {"path": "/metrics", "verb": "get"}},
    ]
    assert webhook.calls[-1]["review"]["apiVersion"] == "authorization.k8s.io/v1beta1"
    assert webhook.calls[-1]["signed_in"] == ("peer", "Bearer secret")


async def test_reviews_ask_the_webhook_too(by_flags, webhook):
    spec = {
        "user": "denied",
        "uid": "7",
        "extra": {"a": ["b"]},
        "resourceAttributes": {"verb": "get", "resource": "pods"},
    }
    answer = await as_user(by_flags, "root", f"{REVIEWS}/subjectaccessreviews", {"spec": spec}, "system:masters")
    assert answer.json()["status"] == STATUSES["denied"]
    assert webhook.specs("denied")[-1] == {**spec, "resourceAttributes": {**spec["resourceAttributes"], "version": "*"}}
    assert webhook.specs("root") == []
    rules = await as_user(by_flags, "ada", f"{REVIEWS}/selfsubjectrulesreviews", {"spec": {"namespace": "default"}})
    assert rules.json()["status"]["incomplete"] is True


async def test_a_webhook_that_comes_first_overrules_rbac_where_its_conditions_match(by_file):
    role = {"metadata": {"name": "get"}, "rules": [{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]}
    binding = {"roleRef": {"kind": "Role", "name": "get"}, "subjects": [{"kind": "Group", "name": "staff"}]}
    for plural, body in (("roles", role), ("rolebindings", {**binding, "metadata": {"name": "get"}})):
        path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/default/{plural}"
        (await as_user(by_file, "root", path, body, "system:masters")).raise_for_status()

    async def code(user, name):
        return (await as_user(by_file, user, f"{MAPS}/{name}")).status_code

    async def rbac_has_it():
        return await code("other", "a") == 404

    await eventually(rbac_has_it)
    users = ("denied", "broken", "faulty")
    assert [await code(user, "a") for user in users] == [403, 500, 500]
    assert [await code(user, "skipped") for user in users] == [404, 404, 404]


async def test_the_cache_can_be_turned_off(by_file, webhook):
    before = len(webhook.specs("allowed"))
    for _ in range(2):
        await as_user(by_file, "allowed", MAPS)
    assert [spec["groups"] for spec in webhook.specs("allowed")[before:]] == [["staff", "system:authenticated"]] * 2


async def test_always_allow_turns_anonymous_requests_off(start_with_flags):
    server = start_with_flags("--authorization-mode=AlwaysAllow")
    assert (await as_user(server, "ada", MAPS)).status_code == 200
    async with visiting(server) as http:
        assert (await http.get(MAPS)).status_code == 401


@pytest.mark.parametrize(
    ("document", "named"),
    [
        (configuration(timeout="31s"), "timeout must be over 0s"),
        (configuration(authorizedTTL="5"), "authorizedTTL must be a duration"),
        (configuration(failurePolicy="Allow"), "failurePolicy"),
        (configuration(misspelt=1), "misspelt"),
        (configuration("relative"), "must be an absolute path"),
        (configuration(matchConditions=[{"expression": "request.user"}]), "must evaluate to bool"),
        (configuration(matchConditions=[{"expression": "request.usr == ''"}]), "matchConditions[0].expression"),
        ({**configuration(), "authorizers": []}, "at least one"),
        ({**configuration(), "authorizers": [{"type": "ABAC", "name": "a"}]}, "type must be one of"),
        ({**configuration(), "authorizers": [{"type": "Webhook", "name": "a"}]}, "webhook is required"),
        ({**configuration(), "authorizers": [{"type": "RBAC", "name": name} for name in "ab"]}, "given twice"),
    ],
)
def test_a_bad_configuration_is_refused_by_its_field(tmp_path, document, named):
    (tmp_path / "a.yaml").write_text(json.dumps(document))
    with pytest.raises(StartupError, match=re.escape(named)):
        authorizers_of(Config(authorization_config=tmp_path / "a.yaml"))


@pytest.mark.parametrize(
    ("cluster", "user", "named"),
    [
        ({"server": ""}, {}, "an http or https URL"),
        ({"server": 1}, {}, "server must be a string"),
        ({"certificate-authority": "absent.crt"}, {}, "cannot read"),
        ({"certificate-authority-data": "YQ=="}, {}, "no PEM certificate"),
        ({}, {"client-certificate-data": "YQ=="}, "not a PEM certificate and its key"),
        ({}, {"exec": {"command": "a"}}, "exec is not supported"),
        ({}, {"token": "a\nb"}, "cannot be sent in a header"),
    ],
)
def test_a_bad_kubeconfig_is_refused_by_its_field(tmp_path, cluster, user, named):
    entries = {"clusters": [{"cluster": {"server": "https://127.0.0.1:1", **cluster}}], "users": [{"user": user}]}
    (tmp_path / "kubeconfig").write_text(json.dumps(entries))
    with pytest.raises(StartupError, match=named):
        read_destination(tmp_path / "kubeconfig")


def test_a_kubeconfig_and_its_files_may_be_saved_by_windows(tmp_path):
    files = write_certificates(tmp_path / "tls")
    (tmp_path / "token").write_text("secret\n")
    cluster = {"server": "https://127.0.0.1:1", "certificate-authority": "tls/ca.crt"}
    user = {"client-certificate": "tls/peer.crt", "client-key": "tls/peer.key", "tokenFile": "token"}
    for path in (*files, tmp_path / "token"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    entries = {"clusters": [{"cluster": cluster}], "users": [{"user": user}]}
    (tmp_path / "kubeconfig").write_text(json.dumps(entries), encoding="utf-16")
    destination = read_destination(tmp_path / "kubeconfig")
    assert (len(destination.tls.get_ca_certs()), destination.headers) == (1, {"Authorization": "Bearer secret"})
