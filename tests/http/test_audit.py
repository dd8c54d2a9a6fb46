import json
import stat
from contextlib import asynccontextmanager

import pytest

from apiserver.audit.files import RotatingFile
from apiserver.audit.policy import read_policy
from apiserver.config import Config, StartupError
from apiserver.meta.requests import RequestInfo
from apiserver.meta.users import User
from apiserver.server import running
from tests.support.api import connected
from tests.support.objects import CONFIGMAPS, PODS, configmap, pod
from tests.support.waiting import eventually

HEAD = "apiVersion: audit.k8s.io/v1\nkind: Policy\n"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"
ADMIN = {"username": "admin", "uid": "admin", "groups": ["system:masters", "system:authenticated"]}


@pytest.fixture
def audited(tmp_path):
    """Takes a policy's rules, and gives a client whose `events()` are those since the last call."""

    @asynccontextmanager
    async def serve(rules, **settings):
        policy, log, kubeconfig = tmp_path / "policy.yaml", tmp_path / "logs/audit.log", tmp_path / "kubeconfig"
        policy.write_text(HEAD + rules)
        config = Config(kubeconfig=kubeconfig, audit_policy_file=policy, audit_log_path=str(log), **settings)
        async with running(config), connected(kubeconfig) as api:
            assert stat.S_IMODE(log.stat().st_mode) == 0o600
            with log.open() as lines:
                lines.read()
                api.lines = lines.readlines
                api.events = lambda: [json.loads(line) for line in lines.readlines()]
                yield api

    return serve


async def test_a_write_is_recorded_at_two_stages(audited):
    async with audited("rules: [{level: RequestResponse}]") as api:
        claims = {"Audit-ID": "mine", "X-Forwarded-For": "192.0.2.1, junk"}
        made = await api.post(CONFIGMAPS, {"metadata": {"name": "a"}, "junk": 1}, headers=claims)
        received, complete = api.events()
        assert api.last.headers["Audit-Id"] == "mine"
    assert received.pop("stageTimestamp") == received.pop("requestReceivedTimestamp") <= complete["stageTimestamp"]
    reference = {"resource": "configmaps", "namespace": api.ns, "apiVersion": "v1"}
    assert received == {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse",
        "auditID": "mine",
        "stage": "RequestReceived",
        "requestURI": api.fill(CONFIGMAPS),
        "verb": "create",
        "user": ADMIN,
        "sourceIPs": ["192.0.2.1", "127.0.0.1"],
        "userAgent": "tests",
        "objectRef": reference,
    }
    assert {key: value for key, value in complete.items() if received.get(key) != value and "Time" not in key} == {
        "stage": "ResponseComplete",
        "objectRef": {**reference, "name": "a"},
        "responseStatus": {"metadata": {}, "code": 201},
        "requestObject": {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "a"}},
        "responseObject": made,
        "annotations": {"authorization.k8s.io/decision": "allow", "authorization.k8s.io/reason": ""},
    }


async def test_each_level_has_its_objects(audited):
    rules = """
omitStages: [RequestReceived]
omitManagedFields: true
rules:
- {level: None, verbs: [get]}
- {level: Metadata, verbs: [create]}
- {level: Request, verbs: [patch, delete]}
- {level: RequestResponse}
"""
    async with audited(rules) as api:
        await api.post(CONFIGMAPS, configmap("a", key="secret"))
        await api.get(CONFIGMAPS + "/a")
        await api.patch(CONFIGMAPS + "/a", "apiVersion: v1\nkind: ConfigMap\n", "apply", fieldManager="m")
        await api.http.get(api.fill(CONFIGMAPS), headers={"Accept": "application/vnd.kubernetes.protobuf"})
        await api.request("DELETE", CONFIGMAPS + "/a", {"gracePeriodSeconds": 1})
        create, patch, listing, delete = api.events()
    assert "secret" not in json.dumps([create, patch, delete])
    assert create["objectRef"]["name"] == "a"
    assert patch["requestObject"] == {"apiVersion": "v1", "kind": "ConfigMap"}
    [item] = listing["responseObject"]["items"]
    assert item["data"] == {"key": "secret"}
    assert "managedFields" not in item["metadata"]
    assert (delete["requestObject"]["gracePeriodSeconds"], delete["responseStatus"]["status"]) == (1, "Success")


async def test_refusals_are_recorded(audited):
    async with audited("rules: [{level: Metadata, omitStages: [RequestReceived]}]") as api:
        await api.get(PODS, headers={"Authorization": "Bearer wrong"}, expect=401)
        await api.get(PODS, headers={"Impersonate-User": "ada"}, expect=403)
        await api.get(PODS + "/none", expect=404)
        unknown, forbidden, missing = api.events()
    assert (unknown["stage"], unknown["user"], unknown["responseStatus"]["code"]) == ("ResponseStarted", {}, 401)
    assert (forbidden["user"], forbidden["impersonatedUser"]["username"]) == (ADMIN, "ada")
    assert forbidden["annotations"]["authorization.k8s.io/decision"] == "forbid"
    assert missing["responseStatus"]["reason"] == "NotFound"


async def test_a_watch_is_complete_when_it_ends(audited):
    async with audited("rules: [{level: Metadata}]") as api:
        async with api.http.stream("GET", api.fill(PODS) + "?watch=1"):
            assert [event["stage"] for event in api.events()] == ["RequestReceived", "ResponseStarted"]
        assert [event["stage"] for event in await eventually(api.events)] == ["ResponseComplete"]


async def test_admission_adds_its_annotations(audited):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "true"}, {"expression": "false", "message": "no"}],
        "auditAnnotations": [{"key": "name", "valueExpression": "string(object.metadata.name)"}],
    }
    binding = {"policyName": "p", "validationActions": ["Audit"]}
    async with audited("rules: [{level: Metadata, resources: [{resources: [pods]}]}]") as api:
        await api.post(ADMISSION + "/validatingadmissionpolicies", {"metadata": {"name": "p"}, "spec": policy})
        await api.post(ADMISSION + "/validatingadmissionpolicybindings", {"metadata": {"name": "b"}, "spec": binding})
        labels = {"pod-security.kubernetes.io/audit": "restricted"}
        await api.patch("/api/v1/namespaces/{ns}", {"metadata": {"labels": labels}})
        await api.post(PODS, pod("web"))
        annotations = api.events()[-1]["annotations"]
    assert annotations["p/name"] == "web"
    assert annotations["pod-security.kubernetes.io/audit-violations"].startswith("would violate PodSecurity")
    assert json.loads(annotations["validation.policy.admission.k8s.io/validation_failure"]) == [
        {"message": "no", "policy": "p", "binding": "b", "expressionIndex": 1, "validationActions": ["Audit"]}
    ]


async def test_the_legacy_format_keeps_a_clients_text_in_quotes(audited):
    async with audited("rules: [{level: Metadata}]", audit_log_format="legacy") as api:
        await api.get("/version", headers={"User-Agent": 'a" user="root'})
        _, line = api.lines()
    assert line.endswith(r'user-agent="a\" user=\"root" namespace="<none>" uri="/version" response="200"' + "\n")


@pytest.mark.parametrize(
    ("rule", "asked", "matches"),
    [
        ("resources: [{resources: [pods]}]", {"resource": "pods"}, True),
        ("resources: [{resources: [pods]}]", {"resource": "pods", "subresource": "log"}, False),
        ("resources: [{resources: ['pods/*']}]", {"resource": "pods"}, True),
        ("resources: [{resources: ['*/log']}]", {"resource": "pods", "subresource": "log"}, True),
        ("resources: [{resources: [pods], resourceNames: [a]}]", {"resource": "pods", "name": "b"}, False),
        ("resources: [{group: apps}]", {"resource": "pods"}, False),
        ("namespaces: ['']", {"resource": "nodes"}, True),
        ("namespaces: ['']", {}, False),
        ("nonResourceURLs: ['/health*']", {}, True),
        ("nonResourceURLs: ['/health']", {}, False),
        ("nonResourceURLs: ['*']", {"resource": "pods"}, False),
        ("users: [ada], userGroups: [a, b], verbs: ", {}, True),
        ("users: [bob]", {}, False),
        ("userGroups: [a]", {}, False),
    ],
)
def test_which_requests_a_rule_matches(tmp_path, rule, asked, matches):
    (tmp_path / "policy").write_text(HEAD + f"rules: [{{level: Metadata, {rule}}}]")
    info = RequestInfo(verb="get", path="/healthz", **asked)
    assert bool(read_policy(tmp_path / "policy").rule_for(User("ada", ("b",)), info)) == matches


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_policy_is_read_however_it_was_saved(tmp_path, encoding, caplog):
    text = f"---\n{HEAD}rules:\n- level: None\n  user: [a]\n---\n"
    (tmp_path / "policy").write_text(text, encoding, newline="\r\n")
    assert read_policy(tmp_path / "policy").rules[0].level == "None"
    assert "unknown field 'rules[0].user'" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one document"),
        ("{", "line"),
        (HEAD + "rules: []", "length >= 1"),
        (HEAD + "rules: [{level: All}]", "'All'"),
        (HEAD + "rules: [{level: None, nonResourceURLs: [a]}]", "must begin with '/'"),
        (HEAD + "rules: [{level: None, resources: [{resourceNames: [a]}]}]", "at least one resource"),
        (HEAD.replace("v1", "v1beta1") + "rules: [{level: None}]", "v1beta1"),
    ],
    ids=range(7),
)
def test_a_bad_policy_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "policy").write_text(text)
    with pytest.raises(StartupError, match=cause):
        read_policy(tmp_path / "policy")


def test_the_log_is_rotated_and_old_backups_go(tmp_path):
    for name in ("audit-2001-01-01T00-00-00.000.log", "audit-notes.log"):
        (tmp_path / name).touch()
    settings = {"audit_log_maxsize": 1, "audit_log_maxbackup": 2, "audit_log_maxage": 1}
    file = RotatingFile(tmp_path / "audit.log", Config(**settings))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["audit-notes.log", "audit.log"]
    for letter in b"abcde":
        file.write(bytes([letter]) * 600_000)
    file.close()
    assert [path.read_bytes()[:1] for path in sorted(tmp_path.iterdir())] == [b"c", b"d", b"", b"e"]
