import logging
import ssl

import httpx
import pytest

from apiserver.config import Config
from apiserver.server import running
from tests.support.api import connection_settings
from tests.support.objects import CONFIGMAPS, configmap
from tests.support.webhooks import serving_webhooks
from tests.support.widgets import definition

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
PUBLIC = {"/healthz", "/livez", "/readyz", "/version", "/version/"}
PAGES = ("/", "/metrics", "/nothing", "/debug/cachers", "/debug/cachers/pods/pause", "/debug/faults")
REVIEWS = {
    "/apis/authentication.k8s.io/v1/selfsubjectreviews",
    "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
    "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
}
WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def routes(admin):
    """The discovery documents, and every path of every resource that they list."""
    groups = admin.get("/apis").json()["groups"]
    bases = ["/api/v1", *(f"/apis/{version['groupVersion']}" for group in groups for version in group["versions"])]
    paths = set()
    for base in bases:
        for resource in admin.get(base).json()["resources"]:
            plural, _, subresource = resource["name"].partition("/")
            scope = "/namespaces/default" if resource["namespaced"] else ""
            paths |= {f"{base}/{plural}", f"{base}/watch{scope}/{plural}", f"{base}{scope}/{plural}"}
            paths.add(f"{base}{scope}/{plural}/name/{subresource}".rstrip("/"))
    return {"/api", "/apis", "/openapi/v2", "/openapi/v3", "/openapi/v3/api/v1", *bases}, paths


@pytest.mark.slow
def test_every_route_turns_away_strangers_and_users_without_roles(apiserver):
    apiserver.apply(definition(group="example.test"))
    settings = connection_settings(apiserver.kubeconfig)
    with (
        httpx.Client(**settings) as admin,
        httpx.Client(**{**settings, "headers": {}}) as stranger,
        httpx.Client(**connection_settings(apiserver.kubeconfig_for("nobody"))) as user,
    ):
        documents, paths = routes(admin)
        assert len(paths) > 250
        walk = [(method, path) for path in (*PUBLIC, *PAGES, *documents, *paths) for method in METHODS]
        let_in = {each for each in walk if stranger.request(*each).status_code != 401}
        allowed = {each for each in walk if user.request(*each).status_code != 403}
    assert let_in == {(method, path) for method in ("GET", "HEAD") for path in PUBLIC}
    reviews = {("POST", path + tail) for path in REVIEWS for tail in ("", "/name")}
    assert allowed == {("GET", path) for path in PUBLIC | documents} | reviews


async def test_a_client_certificate_names_its_user_and_groups(tmp_path):
    async with running(Config()) as server:
        (tmp_path / "user.pem").write_bytes(b"".join(server.credentials.client_certificate("ada", ["staff"])))
        tls = ssl.create_default_context(cadata=server.credentials.authority_pem.decode())
        tls.load_cert_chain(tmp_path / "user.pem")
        async with httpx.AsyncClient(base_url=server.url, verify=tls, trust_env=False) as http:
            who = (await http.post(WHO, json={})).json()["status"]["userInfo"]
    assert (who["username"], who["groups"]) == ("ada", ["staff", "system:authenticated"])


async def test_a_token_expires_and_no_secret_reaches_the_log(apiserver, api, caplog):
    caplog.set_level(logging.DEBUG, "apiserver")
    accounts = "/api/v1/namespaces/{ns}/serviceaccounts"
    await api.post(accounts, {"metadata": {"name": "robot"}})
    token = (await api.post(accounts + "/robot/token", {"spec": {"expirationSeconds": 600}}))["status"]["token"]
    await api.post(WHO, {}, headers={"Authorization": f"Bearer {token}"})
    apiserver.advance_clock(700)
    await api.post(WHO, {}, headers={"Authorization": f"Bearer {token}"}, expect=401)
    secret = {"metadata": {"name": "a"}, "data": {"password": "hunter2!"}}
    await api.post("/api/v1/namespaces/{ns}/secrets", secret, expect=400)
    seen = caplog.text + "".join(map(str, apiserver.requests))
    assert token not in seen and "hunter2" not in seen


async def test_a_webhooks_service_is_reached_only_through_its_mapping(apiserver, api, tmp_path):
    async def allow(request):
        return {"allowed": True}

    async with serving_webhooks(tmp_path) as hooks:
        hooks.add("check", allow)
        service = {"service": {"namespace": "shop", "name": "guard", "path": "/check"}, "caBundle": hooks.bundle}
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["*"]}
        hook = {"name": "a.example.test", "clientConfig": service, "rules": [rule], "sideEffects": "None"}
        configuration = {"metadata": {"name": "a"}, "webhooks": [{**hook, "admissionReviewVersions": ["v1"]}]}
        await api.post("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", configuration)
        assert "--service shop/guard=URL" in (await api.post(CONFIGMAPS, configmap("a"), expect=500))["message"]
        apiserver.map_service("shop/guard", hooks.url)
        await api.post(CONFIGMAPS, configmap("a"))
        assert len(hooks.calls) == 1
