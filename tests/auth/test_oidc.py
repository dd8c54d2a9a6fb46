import json
import ssl
import time

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from apiserver.config import Config, StartupError
from apiserver.server import running
from tests.support.certificates import write_certificates
from tests.support.sign_in import visiting, who

BY_CLAIMS = {"username": {"claim": "email", "prefix": "sso:"}, "groups": {"claim": "groups", "prefix": "sso:"}}


class Issuer:
    def __init__(self, authority):
        self.authority = authority
        self.url = ""
        self.rotate()

    def rotate(self):
        self.key = ec.generate_private_key(ec.SECP256R1())

    def token(self, key=None, **changes):
        claims = {"iss": self.url, "aud": "api", "exp": int(time.time()) + 600, "email": "ada@a.test", **changes}
        return jwt.encode(
            {name: value for name, value in claims.items() if value is not None}, key or self.key, "ES256"
        )

    async def discovery(self, request):
        return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})

    async def keys(self, request):
        return web.json_response({"keys": [jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)]})


@pytest.fixture
async def issuer(tmp_path):
    authority, certificate, key = write_certificates(tmp_path / "issuer")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    issuer = Issuer(authority.read_text())
    application = web.Application()
    application.router.add_get("/.well-known/openid-configuration", issuer.discovery)
    application.router.add_get("/keys", issuer.keys)
    runner = web.AppRunner(application, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    issuer.url = f"https://127.0.0.1:{runner.addresses[0][1]}"
    yield issuer
    for connection in runner.server.connections:
        if connection.transport:
            connection.transport.abort()
    await runner.cleanup()


@pytest.fixture
def configured(tmp_path, issuer):
    def start(mappings=BY_CLAIMS, about=None, anonymous=None, **rules):
        about = {"url": issuer.url, "audiences": ["api"], "certificateAuthority": issuer.authority, **(about or {})}
        document = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AuthenticationConfiguration"}
        document |= {"jwt": [{"issuer": about, "claimMappings": mappings, **rules}], "anonymous": anonymous}
        (tmp_path / "authentication.yaml").write_text(json.dumps(document))
        return running(Config(authentication_config=tmp_path / "authentication.yaml"))

    return start


async def test_claims_name_the_user_and_anything_amiss_is_refused(configured, issuer):
    async with configured() as server:
        user = await who(server, issuer.token(groups=["staff"], aud=["other", "api"]))
        assert user == {"username": "sso:ada@a.test", "groups": ["sso:staff", "system:authenticated"]}
        claims = jwt.decode(issuer.token(), options={"verify_signature": False})
        wrong = [
            issuer.token(exp=int(time.time()) - 1),
            issuer.token(exp=None),
            issuer.token(nbf=int(time.time()) + 3600),
            issuer.token(aud="other"),
            issuer.token(iss=issuer.url + "/other"),
            issuer.token(email=None),
            issuer.token(email_verified=False),
            issuer.token(groups=[1]),
            issuer.token(key=ec.generate_private_key(ec.SECP256R1())),
            jwt.encode(claims, None, "none"),
            jwt.encode(claims, b"s" * 32, "HS256"),
        ]
        assert [await who(server, token) for token in wrong] == [None] * len(wrong)


async def test_a_rotated_key_replaces_the_old_one(configured, issuer):
    async with configured() as server:
        old = issuer.token()
        assert await who(server, old)
        issuer.rotate()
        assert await who(server, issuer.token())
        assert await who(server, old) is None


async def test_keys_come_only_from_a_server_that_the_authority_vouches_for(configured, issuer, tmp_path):
    other, _, _ = write_certificates(tmp_path / "other")
    async with configured(about={"certificateAuthority": other.read_text()}) as server:
        assert await who(server, issuer.token()) is None


async def test_expressions_map_and_validate(configured, issuer):
    mappings = {
        "username": {"expression": "claims.sub"},
        "groups": {"expression": "claims.?roles.orValue('').split(',')"},
        "uid": {"claim": "sub"},
        "extra": [{"key": "a.test/tenant", "valueExpression": "claims.tenant"}],
    }
    claim_rules = [{"claim": "tenant", "requiredValue": "shop"}, {"expression": "!has(claims.locked)"}]
    user_rules = [{"expression": "!user.username.startsWith('system:')"}]
    async with configured(mappings, claimValidationRules=claim_rules, userValidationRules=user_rules) as server:
        assert await who(server, issuer.token(sub="ada", tenant="shop", roles="a,b")) == {
            "username": "ada",
            "uid": "ada",
            "groups": ["a", "b", "system:authenticated"],
            "extra": {"a.test/tenant": ["shop"]},
        }
        for change in ({"tenant": "other"}, {"locked": True}, {"sub": "system:admin"}, {"sub": None}):
            assert await who(server, issuer.token(**{"sub": "ada", "tenant": "shop", **change})) is None


async def test_anonymous_callers_reach_the_listed_paths_only(configured):
    async with (
        configured(anonymous={"enabled": True, "conditions": [{"path": "/livez"}]}) as server,
        visiting(server) as http,
    ):
        assert [(await http.get(path)).status_code for path in ("/livez", "/readyz")] == [200, 401]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"about": {"url": "http://127.0.0.1"}}, "issuer.url must be an https URL"),
        ({"about": {"url": "https://kubernetes.default.svc"}}, "that of another issuer"),
        ({"about": {"audiences": ["a", "b"]}}, "MatchAny"),
        ({"about": {"egressSelectorType": "cluster"}}, "unknown field `egressSelectorType`"),
        ({"mappings": {"username": {"claim": "sub"}}}, "prefix is required"),
        ({"mappings": {"username": {"expression": "claims.email"}}}, "email_verified"),
        ({"userValidationRules": [{"expression": "user.name == 'a'"}]}, "undefined field 'name'"),
    ],
)
async def test_a_bad_configuration_is_refused(configured, settings, message):
    with pytest.raises(StartupError, match=message):
        async with configured(**settings):
            pass
