"""Which bearer tokens sign in. With --reference, these run against kube-apiserver. Anonymous access is on."""

import json
import time

import httpx
import jwt
import pytest

from tests.support.sign_in import WHO, client_tls, name_of, visiting, who
from tests.support.waiting import until

OWN_ISSUER = "https://kubernetes.default.svc"
ROBOT = "system:serviceaccount:default:robot"
SUBPROTOCOL = "base64url.bearer.authorization.k8s.io."
# Changes to a good token's claims, and whether a service account's token and another issuer's are then accepted.
# A function is given the present time.
CLAIMS = [
    ("exp", lambda now: now - 5, True, False),
    ("exp", lambda now: now - 70, False, False),
    ("exp", lambda now: now + 600.5, True, True),
    ("exp", lambda now: str(now + 600), False, True),
    ("exp", None, True, False),
    ("exp", 0, False, False),
    ("exp", 1e30, False, False),
    ("exp", "soon", False, False),
    ("exp", [], False, False),
    ("nbf", lambda now: now + 45, True, True),
    ("nbf", lambda now: now + 200, False, False),
    ("nbf", str, False, True),
    ("nbf", -5, True, True),
    ("nbf", True, False, False),
    ("iat", lambda now: now + 45, True, True),
    ("iat", lambda now: now + 200, False, True),
    ("iat", "then", False, False),
    ("aud", None, True, False),
    ("aud", [], True, False),
    ("aud", [OWN_ISSUER, "api"], True, True),
    ("aud", [OWN_ISSUER, "api", 1], False, False),
    ("sub", 1, False, False),
    ("jti", 1, False, True),
    ("nonce", 1, True, False),
]


@pytest.fixture(scope="module")
def server(start_with_flags, issuer, tmp_path_factory):
    about = {"url": issuer.url, "audiences": ["api"], "certificateAuthority": issuer.authority.read_text()}
    mappings = {"username": {"claim": "email", "prefix": ""}, "groups": {"claim": "groups", "prefix": "sso:"}}
    document = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration"}
    path = tmp_path_factory.mktemp("configuration") / "authentication.yaml"
    path.write_text(json.dumps({**document, "jwt": [{"issuer": about, "claimMappings": mappings}]}))
    server = start_with_flags(f"--authentication-config={path}")
    # kube-apiserver fetches the keys in the background.
    until(lambda: post(server, issuer.token(), WHO, {}).is_success, 60)
    return server


def post(server, token, path, body):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.post(server.url + path, json=body, headers=headers, verify=client_tls(server), trust_env=False)


@pytest.fixture(scope="module")
def account_token(server):
    account = post(
        server, "admin", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "robot"}}
    ).json()
    own = {"namespace": "default", "serviceaccount": {"name": "robot", "uid": account["metadata"]["uid"]}}
    good = {"iss": OWN_ISSUER, "sub": ROBOT, "aud": OWN_ISSUER, "exp": int(time.time()) + 3600, "kubernetes.io": own}

    def token(**changes):
        claims = {name: value for name, value in {**good, **changes}.items() if value is not None}
        return jwt.api_jws.encode(json.dumps(claims).encode(), (server.folder / "signing.key").read_bytes(), "ES256")

    return token


@pytest.mark.parametrize(("claim", "value", "is_good_for_account", "is_good_for_issuer"), CLAIMS)
async def test_claims(server, issuer, account_token, claim, value, is_good_for_account, is_good_for_issuer):
    change = {claim: value(int(time.time())) if callable(value) else value}
    assert await name_of(server, account_token(**change)) == (ROBOT if is_good_for_account else None)
    assert await name_of(server, issuer.token(**change)) == ("ada@a.test" if is_good_for_issuer else None)


async def test_an_empty_group_in_a_claim_is_kept(server, issuer):
    assert (await who(server, issuer.token(groups=["", "a"])))["groups"] == ["sso:", "sso:a", "system:authenticated"]


@pytest.mark.parametrize(
    ("header", "offers", "status"),
    [
        ("bearer admin", None, 200),
        ("Bearer admin and more", None, 200),
        ("Bearer wrong", None, 401),
        ("Bearer a.b.c", None, 401),
        ("Bearer", None, 403),
        ("Basic YTpi", None, 403),
        ("admin", None, 403),
        # YWRtaW4 is "admin", and d3Jvbmc is "wrong".
        (None, f"{SUBPROTOCOL}YWRtaW4, real", 200),
        ("Bearer wrong", f"{SUBPROTOCOL}YWRtaW4, real", 200),
        ("Bearer admin", f"{SUBPROTOCOL}!, real", 200),
        (None, f"{SUBPROTOCOL}d3Jvbmc, real", 401),
        (None, f"{SUBPROTOCOL}YWRtaW4=, real", 401),
        (None, f"{SUBPROTOCOL}YWRtaW4", 401),
        (None, f"{SUBPROTOCOL}, real", 403),
    ],
)
async def test_a_bad_token_gets_401_and_what_is_no_token_is_anonymous(server, header, offers, status):
    headers = {"Authorization": header} if header else {}
    if offers:
        headers |= {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Protocol": offers}
    async with visiting(server, headers=headers) as http:
        assert (await http.get("/api")).status_code == status
        assert (await http.get("/healthz")).status_code == (401 if status == 401 else 200)


async def test_a_space_too_many_is_pointed_out(server):
    async with visiting(server, headers={"Authorization": "Bearer  admin"}) as http:
        response = await http.get("/api")
    assert response.status_code == 403
    assert "extra space before the bearer token" in response.headers["Warning"]
