import base64
import time
from functools import cache

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from apiserver.clock import Clock
from apiserver.config import Config
from apiserver.server import running
from tests.support.certificates import private_pem
from tests.support.sign_in import visiting, who

ISSUER = "https://kubernetes.default.svc"
ROBOT = "system:serviceaccount:default:robot"


@cache
def key(kind):
    return rsa.generate_private_key(65537, 2048) if kind == "RS256" else ec.generate_private_key(ec.SECP384R1())


async def robot_claims(server):
    account = await server.context.client.create(
        "serviceaccounts", {"metadata": {"name": "robot", "namespace": "default"}}
    )
    own = {"namespace": "default", "serviceaccount": {"name": "robot", "uid": account["metadata"]["uid"]}}
    return {"iss": ISSUER, "sub": ROBOT, "aud": [ISSUER], "exp": int(time.time()) + 3600, "kubernetes.io": own}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_token_file(tmp_path, encoding):
    (tmp_path / "tokens.csv").write_text('one,ada,1,"staff,ops"\r\n\r\ntwo,bob,2\r\n', encoding)
    async with running(Config(token_auth_file=tmp_path / "tokens.csv")) as server:
        assert await who(server, "one") == {
            "username": "ada",
            "uid": "1",
            "groups": ["staff", "ops", "system:authenticated"],
        }
        assert (await who(server, "two"))["groups"] == ["system:authenticated"]
        assert [await who(server, token) for token in ("on", "ONE", "ada")] == [None] * 3


@pytest.mark.parametrize("algorithm", ["RS256", "ES384"])
async def test_a_given_key_signs_and_is_published(tmp_path, algorithm):
    (tmp_path / "sa.key").write_bytes(private_pem(key(algorithm)))
    config = Config(
        service_account_signing_key_file=tmp_path / "sa.key", service_account_issuers=("https://a.test", ISSUER)
    )
    async with running(config) as server:
        earlier = jwt.encode(await robot_claims(server), key(algorithm), algorithm)
        token = await server.context.access.issue_account_token("default", "robot")
        assert [(await who(server, each))["username"] for each in (token, earlier)] == [ROBOT, ROBOT]
        async with visiting(server, token) as http:
            discovered = (await http.get("/.well-known/openid-configuration")).json()
            keys = jwt.PyJWKSet.from_dict((await http.get(discovered["jwks_uri"])).json())
    assert discovered["id_token_signing_alg_values_supported"] == [algorithm]
    published = keys[jwt.get_unverified_header(token)["kid"]]
    assert jwt.decode(token, published.key, [algorithm], audience=ISSUER, issuer=discovered["issuer"])["sub"] == ROBOT


async def test_a_verifying_key_vouches_for_service_accounts_only(tmp_path):
    public = key("RS256").public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.PKCS1)
    (tmp_path / "sa.pub").write_bytes(public)
    async with running(Config(service_account_key_files=(tmp_path / "sa.pub",))) as server:
        claims = await robot_claims(server)
        assert (await who(server, jwt.encode(claims, key("RS256"), "RS256")))["username"] == ROBOT
        wrong = [
            {**claims, "exp": int(time.time()) - 70},
            {**claims, "nbf": int(time.time()) + 3600},
            {**claims, "aud": "other"},
            {**claims, "iss": "https://other.test"},
            {**claims, "kubernetes.io": {"namespace": "default", "serviceaccount": {"name": "robot", "uid": "other"}}},
            {**claims, "kubernetes.io": 1},
            {"iss": ISSUER, "aud": ISSUER, "sub": "eve", "groups": ["system:masters"]},
        ]
        tokens = [jwt.encode(each, key("RS256"), "RS256") for each in wrong]
        tokens += [jwt.encode(claims, key("ES384"), "ES384"), jwt.encode(claims, None, "none")]
        tokens.append(jwt.encode(claims, b"s" * 32, "HS256"))
        assert [await who(server, token) for token in tokens] == [None] * len(tokens)


async def test_tokens_that_name_no_key_still_sign_in(tmp_path):
    """The first release issued such tokens, with the key in its certificate folder."""
    async with running(Config(cert_dir=tmp_path)) as server:
        kept = (tmp_path / "service-account.key").read_bytes()
        user = {"iss": ISSUER, "sub": "ada", "aud": [ISSUER], "groups": ["staff"], "jti": "1"}
        for claims in (await robot_claims(server), user):
            assert (await who(server, jwt.encode(claims, kept, "ES256")))["username"] == claims["sub"]


async def add_bootstrap_token(server, token_id, secret_type="bootstrap.kubernetes.io/token", **changes):
    data = {"token-id": token_id, "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"}
    data |= {name.replace("_", "-"): value for name, value in changes.items()}
    secret = {"metadata": {"name": f"bootstrap-token-{token_id}", "namespace": "kube-system"}, "type": secret_type}
    secret["data"] = {name: base64.b64encode(value.encode()).decode() for name, value in data.items()}
    await server.context.client.create("secrets", secret)
    return f"{token_id}.0123456789abcdef"


async def test_bootstrap_tokens():
    clock = Clock()
    async with running(Config(bootstrap_token_auth=True), clock=clock) as server:
        in_an_hour = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        token = await add_bootstrap_token(
            server, "aaaaaa", expiration=in_an_hour, auth_extra_groups="system:bootstrappers:a"
        )
        groups = ["system:bootstrappers", "system:bootstrappers:a", "system:authenticated"]
        assert await who(server, token) == {"username": "system:bootstrap:aaaaaa", "groups": groups}
        wrong = [
            "aaaaaa.0123456789abcdee",
            "absent.0123456789abcdef",
            await add_bootstrap_token(server, "bbbbbb", auth_extra_groups="system:masters"),
            await add_bootstrap_token(server, "cccccc", usage_bootstrap_authentication="false"),
            await add_bootstrap_token(server, "dddddd", expiration="soon"),
            await add_bootstrap_token(server, "eeeeee", secret_type="Opaque"),
        ]
        assert [await who(server, each) for each in wrong] == [None] * len(wrong)
        clock.advance(3700)
        assert await who(server, token) is None


async def test_bootstrap_tokens_are_off_by_default():
    async with running(Config()) as server:
        assert await who(server, await add_bootstrap_token(server, "aaaaaa")) is None


@pytest.mark.parametrize(("anonymous", "codes"), [(None, [200, 401]), (True, [200, 403]), (False, [401, 401])])
async def test_callers_without_credentials(anonymous, codes):
    async with running(Config(anonymous_auth=anonymous)) as server, visiting(server) as http:
        assert [(await http.get(path)).status_code for path in ("/livez", "/api/v1/secrets")] == codes
