"""The sign-in flags that suites pass to kube-apiserver. With --reference, these run against the real one."""

import json
import ssl

import httpx
import pytest
from aiohttp import web

from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.sign_in import WHO, client_tls, name_of, visiting, who
from tests.support.waiting import eventually, until

PROXIES = Certificate("CN=proxies", *IS_AUTHORITY)
USERS = Certificate("CN=users", *IS_AUTHORITY)
NAMED = {"X-Remote-User": "ada"}


@pytest.fixture(scope="module")
def server(start_with_flags, issuer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    (folder / "proxies.crt").write_bytes(PROXIES.pem)
    (folder / "users.crt").write_bytes(USERS.pem)
    certificate, key = Certificate("CN=aggregator", issuer=PROXIES).write(folder, "aggregator")
    server = start_with_flags(
        f"--oidc-issuer-url={issuer.url}",
        "--oidc-client-id=api",
        f"--oidc-ca-file={issuer.authority}",
        "--oidc-signing-algs=RS256,ES256",
        "--oidc-groups-claim=teams",
        "--oidc-groups-prefix=sso:",
        "--oidc-required-claim=email=ada@a.test",
        f"--client-ca-file={folder}/users.crt",
        f"--requestheader-client-ca-file={folder}/proxies.crt",
        "--requestheader-allowed-names=proxy,aggregator",
        "--requestheader-username-headers=X-Who,X-Remote-User",
        "--requestheader-uid-headers=X-Remote-Uid",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-group-headers=X-Team",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        f"--proxy-client-cert-file={certificate}",
        f"--proxy-client-key-file={key}",
    )
    # kube-apiserver fetches an issuer's keys in the background.
    with httpx.Client(verify=client_tls(server), trust_env=False) as http:
        headers = {"Authorization": f"Bearer {issuer.token(sub='ada')}"}
        until(lambda: http.post(server.url + WHO, json={}, headers=headers).is_success, 60)
    return server


async def test_an_issuers_token_is_mapped_by_the_flags(server, issuer):
    user = await who(server, issuer.token(sub="ada", teams=["a", "b"]))
    assert user == {"username": f"{issuer.url}#ada", "groups": ["sso:a", "sso:b", "system:authenticated"]}
    for changes in ({"email": "bob@a.test"}, {"email": None}, {"aud": "other"}):
        assert await who(server, issuer.token(sub="ada", **changes)) is None


async def test_only_rs256_is_taken_by_default(start_with_flags, issuer):
    flags = [f"--oidc-issuer-url={issuer.url}", "--oidc-client-id=api", f"--oidc-ca-file={issuer.authority}"]
    assert await who(start_with_flags(*flags), issuer.token(sub="ada")) is None


async def test_a_front_proxy_names_its_user(server, tmp_path):
    proxy = Certificate("CN=proxy", issuer=PROXIES).write(tmp_path, "proxy")
    headers = [
        ("X-Remote-User", "second"),
        ("X-Who", "first"),
        ("X-Remote-Uid", "7"),
        ("X-Team", "c"),
        ("X-Remote-Group", "a, b"),
        ("X-Remote-Group", ""),
        ("X-Remote-Extra-A.test%2FKey", "1"),
        ("X-Remote-Extra-A.test%2FKey", "2"),
    ]
    groups = ["a, b", "c", "system:authenticated"]
    expected = {"username": "first", "uid": "7", "groups": groups, "extra": {"a.test/key": ["1", "2"]}}
    assert await who(server, "admin", headers=headers, certificate=proxy) == expected


@pytest.mark.parametrize(
    ("subject", "authority", "headers", "token", "name"),
    [
        ("CN=proxy", PROXIES, NAMED, None, "ada"),
        ("CN=proxy", PROXIES, {}, None, None),
        ("CN=proxy", PROXIES, {}, "admin", "admin"),
        ("CN=stranger", PROXIES, NAMED, None, None),
        ("CN=proxy", USERS, NAMED, None, "proxy"),
        (None, None, NAMED, None, "system:anonymous"),
        (None, None, NAMED, "admin", "admin"),
    ],
)
async def test_headers_count_only_from_a_front_proxy(server, tmp_path, subject, authority, headers, token, name):
    certificate = subject and Certificate(subject, issuer=authority).write(tmp_path, "client")
    assert await name_of(server, token, headers=headers, certificate=certificate) == name


async def test_extension_servers_are_told_whom_to_believe(server):
    async with visiting(server, "admin") as http:

        async def published():
            path = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
            return (await http.get(path)).json().get("data")

        data = await eventually(published)
    assert USERS.pem.decode() in data.pop("client-ca-file")
    assert data == {
        "requestheader-client-ca-file": PROXIES.pem.decode(),
        "requestheader-allowed-names": '["proxy","aggregator"]',
        "requestheader-username-headers": '["X-Who","X-Remote-User"]',
        "requestheader-uid-headers": '["X-Remote-Uid"]',
        "requestheader-group-headers": '["X-Remote-Group","X-Team"]',
        "requestheader-extra-headers-prefix": '["X-Remote-Extra-"]',
    }


async def test_an_extension_server_is_shown_the_given_certificate_and_no_forged_header(server, tmp_path):
    async def answer(request):
        subject = request.transport.get_extra_info("peercert")["subject"]
        told = {name: request.headers.get(name) for name in ("X-Remote-User", "X-Who", "X-Team")}
        return web.json_response({"peer": subject[0][0][1], **told})

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*Certificate("CN=extension", LOOPBACK).write(tmp_path, "extension"))
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=PROXIES.pem.decode())
    runner = web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    service = {"metadata": {"name": "ext"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    spec = {"group": "ext.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"namespace": "default", "name": "ext", "port": runner.addresses[0][1]}
    api_service = {"metadata": {"name": "v1.ext.test"}, "spec": {**spec, "insecureSkipTLSVerify": True}}
    try:
        async with visiting(server, "admin", {"X-Who": "root", "X-Team": "wheel"}) as http:
            (await http.post("/api/v1/namespaces/default/services", json=service)).raise_for_status()
            (await http.post("/apis/apiregistration.k8s.io/v1/apiservices", json=api_service)).raise_for_status()

            async def passed_on():
                response = await http.get("/apis/ext.test/v1/things")
                return response.is_success and response.json()

            seen = await eventually(passed_on)
            await http.delete("/apis/apiregistration.k8s.io/v1/apiservices/v1.ext.test")
    finally:
        for connection in runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await runner.cleanup()
    assert seen == {"peer": "aggregator", "X-Remote-User": "admin", "X-Who": None, "X-Team": None}


async def test_a_configuration_may_say_where_anonymous_callers_are_let_in(start_with_flags, tmp_path):
    document = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration"}
    anonymous = {"enabled": True, "conditions": [{"path": "/healthz"}, {"path": "/api"}]}
    (tmp_path / "a.yaml").write_text(json.dumps({**document, "jwt": None, "anonymous": anonymous}))
    async with visiting(start_with_flags(f"--authentication-config={tmp_path}/a.yaml")) as http:
        assert [(await http.get(path)).status_code for path in ("/healthz", "/api", "/version")] == [200, 403, 401]
