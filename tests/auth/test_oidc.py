import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from apiserver.config import Config, StartupError
from apiserver.server import running
from tests.support.certificates import write_certificates
from tests.support.issuer import serving_issuer
from tests.support.sign_in import visiting, who

BY_CLAIMS = {"username": {"claim": "email", "prefix": "sso:"}, "groups": {"claim": "groups", "prefix": "sso:"}}


@pytest.fixture
def issuer(tmp_path):
    with serving_issuer(tmp_path / "issuer") as issuer:
        yield issuer


@pytest.fixture
def configured(tmp_path, issuer):
    def start(mappings=BY_CLAIMS, about=None, anonymous=None, **rules):
        about = {
            "url": issuer.url,
            "audiences": ["api"],
            "certificateAuthority": issuer.authority.read_text(),
            **(about or {}),
        }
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
