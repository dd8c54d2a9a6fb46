"""An extension server on loopback, which believes only the front proxy's certificate."""

import asyncio
import base64
import ssl
from types import SimpleNamespace

import pytest
from aiohttp import web
from cryptography import x509

from apiserver.apis.apiregistration.initial import PRIORITIES
from tests.support.api import connection_settings
from tests.support.certificates import IS_AUTHORITY, Certificate
from tests.support.objects import pod
from tests.support.waiting import eventually
from tests.support.widgets import DEFINITIONS, define

API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
ONE = API_SERVICES + "/v1.ext.test"
ROOT = "/apis/ext.test/v1"
SERVICES = "/api/v1/namespaces/{ns}/services"
AUTHENTICATION = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
THINGS = {"name": "things", "singularName": "thing", "namespaced": False, "kind": "Thing", "verbs": ["get", "list"]}


def api_service(port=443, group="ext.test", version="v1", **trust):
    spec = {"group": group, "version": version, "groupPriorityMinimum": 17_750, "versionPriority": 1}
    spec["service"] = {"namespace": "{ns}", "name": "ext", "port": port}
    return {"metadata": {"name": f"{version}.{group}"}, "spec": spec | (trust or {"insecureSkipTLSVerify": True})}


async def until_reason(api, reason, path=ONE):
    async def condition():
        conditions = (await api.get(path))["status"].get("conditions", ())
        return next((each for each in conditions if each["reason"] == reason), None)

    return await eventually(condition)


async def until_status(api, path, status):
    async def has_it():
        return (await api.http.get(api.fill(path))).status_code == status

    await eventually(has_it)


@pytest.fixture
async def extension(api, tmp_path):
    """It starts once the APIService has made the ConfigMap appear, as a real one must."""
    state = SimpleNamespace(seen=[], is_healthy=True, release=asyncio.Event())

    async def answer(request):
        if request.path == ROOT:
            resources = [THINGS, {**THINGS, "name": "things/status"}]
            listed = {"kind": "APIResourceList", "groupVersion": "ext.test/v1", "resources": resources}
            return web.json_response(listed, status=200 if state.is_healthy else 500)
        if request.path == "/openapi/v3":
            return web.json_response({"paths": {ROOT[1:]: {"serverRelativeURL": f"/openapi/v3{ROOT}?hash=A"}}})
        state.seen.append((request, await request.read()))
        if request.path.endswith("/moved"):
            return web.Response(status=302, headers={"Location": "/version"})
        if "Upgrade" in request.headers:
            websocket = web.WebSocketResponse()
            await websocket.prepare(request)
            await websocket.send_str(request.headers["X-Remote-User"])
            return websocket
        if "watch" in request.query:
            stream = web.StreamResponse()
            await stream.prepare(request)
            await stream.write(b'{"type":"ADDED"}\n')
            await state.release.wait()
        things = [{"metadata": {"name": "first"}}]
        return web.json_response({"kind": "ThingList", "apiVersion": "ext.test/v1", "items": things})

    await api.get(AUTHENTICATION, expect=404)
    await api.post(API_SERVICES, api_service())
    await until_reason(api, "ServiceNotFound")
    state.settings = (await api.get(AUTHENTICATION))["data"]
    authority = Certificate("CN=authority", *IS_AUTHORITY)
    names = x509.SubjectAlternativeName([x509.DNSName(api.fill("ext.{ns}.svc"))])
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Certificate("CN=ext", names, issuer=authority).write(tmp_path, "ext"))
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=state.settings["requestheader-client-ca-file"])
    runner = web.ServerRunner(web.Server(answer, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    state.port, state.bundle = runner.addresses[0][1], base64.b64encode(authority.pem).decode()
    yield state
    await api.http.delete(ONE)
    state.release.set()
    await eventually(lambda: not runner.server.connections)
    await runner.cleanup()


@pytest.fixture
async def available(apiserver, api, extension):
    apiserver.map_service(api.fill("{ns}/ext"), f"https://127.0.0.1:{extension.port}")
    await api.patch(ONE, {"spec": {"insecureSkipTLSVerify": None, "caBundle": extension.bundle}})
    await until_reason(api, "Passed")
    return extension


async def test_a_request_arrives_under_the_callers_name(api, available):
    forged = {"X-Remote-User": "root", "X-Remote-Group": "wheel", "X-Remote-Extra-A": "b"}
    acting = {"Impersonate-User": "ada", "Impersonate-Group": "system:masters", "Impersonate-Extra-a%2Fb": "c"}
    await api.post(ROOT + "/things", {"a": 1}, headers=forged | acting, dryRun="All")
    [(request, body)] = available.seen
    assert (request.method, request.path_qs, body) == ("POST", ROOT + "/things?dryRun=All", b'{"a": 1}')
    told = [(name, value) for name, value in request.headers.items() if name.startswith(("X-Remote", "Imp", "Auth"))]
    assert told == [
        ("X-Remote-User", "ada"),
        ("X-Remote-Group", "system:masters"),
        ("X-Remote-Group", "system:authenticated"),
        ("X-Remote-Extra-a%2Fb", "c"),
    ]
    assert available.settings["requestheader-allowed-names"] == '["front-proxy-client"]'
    assert available.settings["requestheader-client-ca-file"] != available.settings["client-ca-file"]

    await api.get(ROOT + "/things", headers={"Impersonate-User": "bob"}, expect=403)
    await api.get(ROOT + "/things/%2E%2E/secrets", expect=400)
    assert len(available.seen) == 1
    await api.get(ROOT + "/things/moved", expect=502)


async def test_a_watch_and_an_upgrade_pass_through(api, available):
    async with api.http.stream("GET", ROOT + "/things?watch=1") as watch:
        assert await anext(watch.aiter_raw()) == b'{"type":"ADDED"}\n'
    settings = connection_settings(api.kubeconfig)
    reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port, ssl=settings["verify"])
    writer.write(
        f"GET {ROOT}/things/a/console HTTP/1.1\r\nHost: a\r\nAuthorization: {settings['headers']['Authorization']}\r\n"
        f"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
    )
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101 ")
    assert await reader.readexactly(7) == b"\x81\x05admin"
    writer.transport.abort()


async def test_discovery_is_merged_and_goes_stale_with_the_server(apiserver, api, available):
    async def discovered():
        groups = (await api.get("/apis", headers=AGGREGATED))["items"]
        return next(each for each in groups if each["metadata"]["name"] == "ext.test")["versions"][0]

    names = [group["name"] for group in (await api.get("/apis"))["groups"]]
    assert names[:5] == ["apiregistration.k8s.io", "apps", "events.k8s.io", "ext.test", "authentication.k8s.io"]
    [things] = (await discovered())["resources"]
    assert (things["scope"], things["subresources"][0]["subresource"]) == ("Cluster", "status")
    assert await api.kubectl("get", "things", "-o", "name") == "thing.ext.test/first\n"
    url = (await api.get("/openapi/v3"))["paths"][ROOT[1:]]["serverRelativeURL"]
    await api.get(url)
    assert available.seen[-1][0].path_qs == f"/openapi/v3{ROOT}?hash=A"

    available.is_healthy = False
    apiserver.advance_clock(30)
    await until_reason(api, "FailedDiscoveryCheck")
    assert await discovered() == {"version": "v1", "freshness": "Stale"}
    await until_status(api, ROOT + "/things", 503)
    available.is_healthy = True
    await until_reason(api, "Passed")
    await api.delete(ONE)
    await until_status(api, ROOT + "/things", 404)
    await api.get("/apis/ext.test", expect=404)


async def test_a_server_under_another_authority_is_not_believed(api, available):
    foreign = Certificate("CN=authority", *IS_AUTHORITY)
    await api.patch(ONE, {"spec": {"caBundle": base64.b64encode(foreign.pem).decode()}})
    assert "CERTIFICATE_VERIFY_FAILED" in (await until_reason(api, "FailedDiscoveryCheck"))["message"]


async def test_an_external_name_leads_to_loopback_only(api, extension):
    await api.post(
        SERVICES, {"metadata": {"name": "ext"}, "spec": {"type": "ExternalName", "externalName": "127.0.0.2"}}
    )
    assert "is not dialled" in (await until_reason(api, "FailedDiscoveryCheck"))["message"]
    await api.patch(ONE, {"spec": {"service": {"port": extension.port}}})
    await api.patch(SERVICES + "/ext", {"spec": {"externalName": "localhost"}})
    await until_reason(api, "Passed")


async def test_the_condition_names_what_the_service_lacks(api):
    await api.post(API_SERVICES, api_service())
    await api.post(SERVICES, {"metadata": {"name": "ext"}, "spec": {"ports": [{"port": 1}]}})
    await until_reason(api, "ServicePortError")
    await api.patch(SERVICES + "/ext", {"spec": {"ports": [{"port": 443}]}})
    await until_reason(api, "EndpointsNotFound")
    metadata = {"name": "a", "labels": {"kubernetes.io/service-name": "ext"}}
    await api.post(
        "/apis/discovery.k8s.io/v1/namespaces/{ns}/endpointslices", {"metadata": metadata, "addressType": "IPv4"}
    )
    await until_reason(api, "MissingEndpoints")
    assert await api.get(ROOT, expect=503) == "service unavailable\n"
    await api.patch(ONE, {"spec": {"service": None, "insecureSkipTLSVerify": None}})
    await until_reason(api, "Local")


@pytest.mark.apiserver(nodes=1, controllers="default")
async def test_a_pod_behind_the_service_is_reached_at_its_scripted_port(apiserver, api, extension):
    apiserver.script(labels="app=ext", ports={8443: extension.port})
    await api.post("/api/v1/namespaces/{ns}/pods", pod("ext", {"app": "ext"}))
    spec = {"selector": {"app": "ext"}, "ports": [{"port": 443, "targetPort": 8443}]}
    await api.post(SERVICES, {"metadata": {"name": "ext"}, "spec": spec})
    await until_reason(api, "Passed")
    await until_status(api, ROOT + "/things", 200)


async def test_built_in_and_custom_groups_have_local_api_services(api):
    listed = (await api.get(API_SERVICES))["items"]
    groups = (await api.get("/apis"))["groups"][1:]
    served = {f"{version['version']}.{group['name']}" for group in groups for version in group["versions"]}
    assert {each["metadata"]["name"] for each in listed} == {"v1.", *served} <= set(PRIORITIES)
    for stored in listed:
        saved = await api.put(f"{API_SERVICES}/{stored['metadata']['name']}", stored)
        assert saved["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]

    custom = API_SERVICES + "/v1.{ns}.example.test"
    await define(api)
    await until_status(api, custom, 200)
    await until_reason(api, "Local", custom)
    await api.delete(DEFINITIONS + "/widgets.{ns}.example.test")
    await until_status(api, custom, 404)
