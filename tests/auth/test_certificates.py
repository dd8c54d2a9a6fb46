import ssl

import httpx
import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from apiserver.clock import Clock
from apiserver.config import Config, StartupError
from apiserver.server import running
from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.sign_in import WHO, visiting, who

ROOT = Certificate("CN=root", *IS_AUTHORITY)
INTERMEDIATE = Certificate("CN=intermediate", *IS_AUTHORITY, issuer=ROOT)
STRANGER = Certificate("CN=stranger", *IS_AUTHORITY)
ADA = "CN=ada,O=staff"
FOR_SERVERS = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
REFUSED = {
    "foreign": Certificate(ADA, issuer=STRANGER),
    "foreign, with a chain": Certificate(ADA, issuer=Certificate("CN=middle", *IS_AUTHORITY, issuer=STRANGER)),
    "of an authority with the same name": Certificate(ADA, issuer=Certificate("CN=root", *IS_AUTHORITY)),
    "self-signed": Certificate(ADA),
    "expired": Certificate(ADA, issuer=ROOT, days=(-2, -1)),
    "not valid yet": Certificate(ADA, issuer=ROOT, days=(1, 2)),
    "of an expired authority": Certificate(ADA, issuer=Certificate("CN=a", *IS_AUTHORITY, issuer=ROOT, days=(-2, -1))),
    "for servers": Certificate(ADA, FOR_SERVERS, issuer=ROOT),
    "without a name": Certificate("O=system:masters", issuer=ROOT),
}
each_tls = pytest.mark.parametrize("tls", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def server(tmp_path, clock):
    (tmp_path / "clients.crt").write_bytes(ROOT.pem)
    async with running(Config(client_ca_file=tmp_path / "clients.crt"), clock=clock) as server:
        yield server


@each_tls
async def test_a_certificate_of_the_given_authority_signs_in(server, tmp_path, tls):
    for issuer in (ROOT, INTERMEDIATE):
        user = await who(server, certificate=Certificate(ADA, issuer=issuer).write(tmp_path, "ada"), newest_tls=tls)
        assert (user["username"], user["groups"]) == ("ada", ["staff", "system:authenticated"])
        assert user["extra"]["authentication.kubernetes.io/credential-id"][0].startswith("X509SHA256=")


@each_tls
async def test_any_other_certificate_is_refused_but_does_not_stand_in_a_tokens_way(server, tmp_path, tls):
    for why, certificate in REFUSED.items():
        options = {"certificate": certificate.write(tmp_path, "other"), "newest_tls": tls}
        assert await who(server, **options) is None, why
        assert (await who(server, server.credentials.admin_token, **options))["username"] == "admin", why


async def test_a_user_cannot_issue_certificates(server, tmp_path):
    forged = Certificate(ADA, issuer=Certificate("CN=eve", issuer=ROOT))
    with pytest.raises(httpx.TransportError):
        await who(server, certificate=forged.write(tmp_path, "forged"))


async def test_a_connection_does_not_outlast_its_certificate(server, clock, tmp_path):
    async with visiting(server, certificate=Certificate(ADA, issuer=ROOT).write(tmp_path, "ada")) as http:
        assert (await http.post(WHO, json={})).status_code == 201
        clock.advance(2 * 86400)
        assert (await http.post(WHO, json={})).status_code == 401


async def test_the_server_shows_the_given_certificate_and_its_issuer_signs_nobody_in(tmp_path):
    serving = Certificate("CN=api", LOOPBACK, issuer=INTERMEDIATE)
    certificate, key = serving.write(tmp_path, "api")
    async with running(Config(tls_cert_file=certificate, tls_private_key_file=key)) as server:
        assert server.credentials.trust_pem == serving.chain()
        assert (await who(server, server.credentials.admin_token))["username"] == "admin"
        assert await who(server, certificate=Certificate(ADA, issuer=INTERMEDIATE).write(tmp_path, "ada")) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tls_cert_file": "a.crt"}, "go together"),
        ({"tls_cert_file": "a.crt", "tls_private_key_file": "b.key"}, "not a PEM certificate and its key"),
        ({"client_ca_file": "a.key"}, "a.key holds no PEM certificate"),
        ({"client_ca_file": "absent"}, "cannot read .*absent"),
        ({"service_account_signing_key_file": "a.crt"}, "a.crt cannot sign tokens"),
        ({"token_auth_file": "a.crt"}, "a.crt, line 1: expected TOKEN"),
    ],
)
async def test_a_bad_file_is_named(tmp_path, settings, message):
    ROOT.write(tmp_path, "a")
    STRANGER.write(tmp_path, "b")
    with pytest.raises(StartupError, match=message):
        async with running(Config(**{name: tmp_path / file for name, file in settings.items()})):
            pass
