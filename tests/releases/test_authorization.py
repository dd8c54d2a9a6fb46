"""What each version asks of a caller. No real server is at hand for these: they follow upstream's source."""

import base64
import json
from contextlib import asynccontextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from apiserver.apis.rbac.initial import objects
from apiserver.auth.policy_rules import permit
from apiserver.catalog.release import release_for
from apiserver.config import Config
from apiserver.meta.requests import RequestInfo
from apiserver.server import running
from tests.support.api import Api
from tests.support.objects import pod
from tests.support.serving import served
from tests.support.sign_in import visiting

PODS = "/api/v1/namespaces/default/pods"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
AUTHENTICATION = "authentication.k8s.io"
ROBOT = "system:serviceaccount:default:robot"
CREATE_GATE = "AuthorizePodWebsocketUpgradeCreatePermission"


async def grant(api, user, verb, group, resource, *names):
    name = {"generateName": "granted-"}
    rule = {"verbs": [verb], "apiGroups": [group], "resources": [resource], "resourceNames": list(names)}
    role = await api.post(f"{RBAC}/clusterroles", {"metadata": name, "rules": [rule]})
    reference = {"kind": "ClusterRole", "name": role["metadata"]["name"]}
    binding = {"metadata": name, "roleRef": reference, "subjects": [{"kind": "User", "name": user}]}
    await api.post(f"{RBAC}/clusterrolebindings", binding)


@pytest.mark.parametrize(
    ("version", "gates", "needs_create"),
    [("1.34", {}, False), ("1.35", {}, True), ("1.37", {CREATE_GATE: False}, False)],
)
async def test_a_stream_that_starts_as_a_get_needs_create(version, gates, needs_create):
    async with served(kubernetes_version=version, feature_gates=gates) as api:

        async def code(subresource):
            """The pod does not exist, which only a caller who is authorized gets to know."""
            path = f"{PODS}/web/{subresource}?stdout=1&command=ls"
            return (await api.http.get(path, headers={"Impersonate-User": "ada"})).status_code

        for subresource in ("exec", "attach", "portforward"):
            await grant(api, "ada", "get", "", f"pods/{subresource}")
            assert await code(subresource) == (403 if needs_create else 404)
            await grant(api, "ada", "create", "", f"pods/{subresource}")
            assert await code(subresource) == 404
        for subresource in ("log", "proxy"):
            await grant(api, "ada", "get", "", f"pods/{subresource}")
            assert await code(subresource) == 404


class Deputy:
    """A caller with a token, who asks who it is while it impersonates."""

    def __init__(self, api, name, token):
        self._api, self._name, self.token = api, name, token

    async def may(self, mode, resource, *names):
        await grant(self._api, self._name, f"impersonate:{mode}", AUTHENTICATION, resource, *names)

    async def may_ask_who_in(self, mode):
        await grant(self._api, self._name, f"impersonate-on:{mode}:create", AUTHENTICATION, "selfsubjectreviews")

    async def groups_as(self, user, *headers):
        """None if it is refused."""
        async with visiting(self._api.server, self.token, [("Impersonate-User", user), *headers]) as http:
            response = await http.post(WHO, json={})
        assert response.status_code in (201, 403), response.text
        return response.json()["status"]["userInfo"]["groups"][:-1] if response.is_success else None


@asynccontextmanager
async def deputy_on(**settings):
    async with running(Config(**settings)) as server, visiting(server, server.credentials.admin_token) as http:
        api = Api(None, http, None)
        api.ns, api.server = "default", server
        yield api, Deputy(api, "deputy", server.context.access.issue_token("deputy"))


@pytest.mark.parametrize(
    ("version", "gates", "is_on"),
    [
        ("1.35", {}, False),
        ("1.35", {"ConstrainedImpersonation": True}, True),
        ("1.36", {}, True),
        ("1.36", {"ConstrainedImpersonation": False}, False),
    ],
)
async def test_constrained_impersonation_follows_its_gate(version, gates, is_on):
    async with deputy_on(kubernetes_version=version, feature_gates=gates) as (api, deputy):
        await deputy.may("user-info", "users", "ada")
        assert await deputy.groups_as("ada") is None
        await deputy.may_ask_who_in("user-info")
        assert await deputy.groups_as("ada") == ([] if is_on else None)
        assert await deputy.groups_as("bob") is None
        await grant(api, "deputy", "impersonate", "", "users", "bob")
        assert await deputy.groups_as("bob") == []


async def test_the_mode_user_info_takes_a_right_for_each_part_and_for_the_request(tmp_path):
    (tmp_path / "policy").write_text("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}")
    audit = {"audit_policy_file": tmp_path / "policy", "audit_log_path": str(tmp_path / "log")}
    async with deputy_on(kubernetes_version="1.36", **audit) as (api, deputy):
        await deputy.may("user-info", "users")
        await deputy.may_ask_who_in("user-info")
        for header, resource in [
            (("Impersonate-Group", "a"), "groups"),
            (("Impersonate-Uid", "7"), "uids"),
            (("Impersonate-Extra-a.test%2Fb", "c"), "userextras/a.test/b"),
        ]:
            assert await deputy.groups_as("ada", header) is None
            await deputy.may("user-info", resource)
            assert await deputy.groups_as("ada", header) is not None
        event = json.loads((tmp_path / "log").read_text().splitlines()[-1])
        assert event["authenticationMetadata"] == {"impersonationConstraint": "impersonate:user-info"}

        await deputy.may("user-info", "*")
        for header in [
            ("Impersonate-Group", "system:masters"),
            ("Impersonate-Group", ""),
            ("Impersonate-Extra-b", "c"),
        ]:
            assert await deputy.groups_as("ada", header) is None
        for name in (ROBOT, "system:node:a"):
            assert await deputy.groups_as(name) is None
        # Everybody may read discovery, but the deputy may not do so as another.
        async with visiting(api.server, deputy.token, {"Impersonate-User": "ada"}) as http:
            assert "cannot impersonate-on:user-info:get" in (await http.get("/api")).json()["message"]


@pytest.mark.parametrize(
    ("mode", "resource", "name", "user", "groups"),
    [
        (
            "serviceaccount",
            "serviceaccounts",
            "robot",
            ROBOT,
            ["system:serviceaccounts", "system:serviceaccounts:default"],
        ),
        ("arbitrary-node", "nodes", "a", "system:node:a", ["system:nodes"]),
    ],
)
async def test_an_account_and_a_node_get_their_own_groups_and_no_others(mode, resource, name, user, groups):
    async with deputy_on(kubernetes_version="1.36") as (_, deputy):
        await deputy.may(mode, resource, name)
        await deputy.may(mode, "groups")
        await deputy.may_ask_who_in(mode)
        assert await deputy.groups_as(user) == groups
        assert await deputy.groups_as(user + "2") is None
        assert await deputy.groups_as(user, ("Impersonate-Group", "a")) is None


async def test_a_pod_may_act_only_as_the_node_that_it_runs_on():
    async with deputy_on(kubernetes_version="1.36") as (api, _):
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        await api.post(accounts, {"metadata": {"name": "robot"}})
        agent = pod("agent")
        agent["spec"] |= {"nodeName": "a", "serviceAccountName": "robot"}
        await api.post(PODS, agent)
        bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "agent"}}}
        robot = Deputy(api, ROBOT, (await api.post(f"{accounts}/robot/token", bound))["status"]["token"])
        await robot.may("associated-node", "nodes")
        await robot.may_ask_who_in("associated-node")
        assert await robot.groups_as("system:node:a") == ["system:nodes"]
        assert await robot.groups_as("system:node:b") is None


@pytest.mark.parametrize(
    ("role", "verb", "group", "resource", "versions"),
    [
        ("view", "list", "events.k8s.io", "events", "1.35 1.36 1.37"),
        ("edit", "create", "events.k8s.io", "events", "1.35 1.36 1.37"),
        ("edit", "create", "", "events", "1.34 1.35 1.36 1.37"),
        ("system:node", "patch", "events.k8s.io", "events", "1.35 1.36 1.37"),
        ("system:controller:expand-controller", "get", "", "services", "1.34 1.35"),
        ("system:controller:node-controller", "watch", "coordination.k8s.io", "leases", "1.37"),
        ("system:cluster-trust-bundle-discovery", "list", "certificates.k8s.io", "clustertrustbundles", "1.37"),
    ],
)
def test_a_default_role_has_the_rules_of_its_version(role, verb, group, resource, versions):
    def has_it(version):
        config = Config(kubernetes_version=version)
        made = [obj for _, obj in objects(config, release_for(config)) if obj["metadata"]["name"] == role]
        rules = [rule for obj in made for rule in obj.get("rules", ())]
        return permit(rules, RequestInfo(verb=verb, path="", group=group, resource=resource))

    assert list(filter(has_it, ["1.34", "1.35", "1.36", "1.37"])) == versions.split()


async def test_a_node_gets_certificates_only_for_its_own_pods_and_their_signers():
    requests = "/apis/certificates.k8s.io/v1/namespaces/default/podcertificaterequests"
    as_node = {name: {"Impersonate-User": f"system:node:{name}", "Impersonate-Group": "system:nodes"} for name in "ab"}
    key = ed25519.Ed25519PrivateKey.generate()
    stub = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(key, None).public_bytes(Encoding.DER)
    source = {"podCertificate": {"signerName": "a.test/b", "keyType": "ED25519", "credentialBundlePath": "a"}}
    web = pod("a")
    web["spec"] |= {"nodeName": "a", "serviceAccountName": "a"}
    web["spec"]["volumes"] = [{"name": "a", "projected": {"sources": [source]}}]
    async with served(kubernetes_version="1.37") as api:
        named = {
            "node": await api.post("/api/v1/nodes", {"metadata": {"name": "a"}}),
            "serviceAccount": await api.post("/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "a"}}),
            "pod": await api.post(PODS, web),
        }
        spec = {"signerName": "a.test/b", "stubPKCS10Request": base64.b64encode(stub).decode()}
        for kind, obj in named.items():
            spec |= {f"{kind}Name": "a", f"{kind}UID": obj["metadata"]["uid"]}

        async def request(node, expect, **changes):
            body = {"metadata": {"name": "a"}, "spec": spec | changes}
            await api.post(requests, body, headers=as_node[node], expect=expect)

        await request("b", 403)
        await request("b", 403, nodeName="b")
        for field in ("nodeUID", "podUID", "serviceAccountUID", "serviceAccountName"):
            await request("a", 403, **{field: "other"})
        await request("a", 403, signerName="a.test/other")
        await request("a", 201)
        await api.get(f"{requests}/a", headers=as_node["a"])
        await api.get(f"{requests}/a", headers=as_node["b"], expect=403)
        await api.get(requests, headers=as_node["a"], expect=403)
        await api.get(requests, headers=as_node["a"], fieldSelector="spec.nodeName=a")
