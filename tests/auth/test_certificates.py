"""Certificates on the server's clock, and the server's own. test_certificate_rules.py has which ones sign in."""

import asyncio
import ssl
import time
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from apiserver.auth.chains import Authorities
from apiserver.auth.handshake import ask_for_certificates
from apiserver.clock import Clock
from apiserver.config import Config, StartupError
from apiserver.server import running
from tests.support.certificates import IS_AUTHORITY, LOOPBACK, Certificate
from tests.support.sign_in import WHO, visiting, who

ROOT = Certificate("CN=root", *IS_AUTHORITY)
INTERMEDIATE = Certificate("CN=intermediate", *IS_AUTHORITY, issuer=ROOT)
STRANGER = Certificate("CN=stranger", *IS_AUTHORITY)
ADA = "CN=ada,O=staff"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def server(tmp_path, clock):
    (tmp_path / "clients.crt").write_bytes(ROOT.pem)
    async with running(Config(client_ca_file=tmp_path / "clients.crt"), clock=clock) as server:
        yield server


async def test_a_certificate_starts_by_the_servers_clock(server, clock, tmp_path):
    async with visiting(server, certificate=Certificate(ADA, issuer=ROOT, days=(0.5, 1)).write(tmp_path, "a")) as http:
        assert (await http.post(WHO, json={})).status_code == 401
        clock.advance(0.6 * 86400)
        assert (await http.post(WHO, json={})).status_code == 201


async def test_a_connection_does_not_outlast_its_certificates_issuer(server, clock, tmp_path):
    issuer = Certificate("CN=brief", *IS_AUTHORITY, issuer=ROOT, days=(-1, 0.5))
    async with visiting(server, certificate=Certificate(ADA, issuer=issuer).write(tmp_path, "ada")) as http:
        assert (await http.post(WHO, json={})).status_code == 201
        clock.advance(0.6 * 86400)
        assert (await http.post(WHO, json={})).status_code == 401


def test_issuers_that_sign_each_other_do_not_make_the_search_endless():
    first = Certificate("CN=loop", *IS_AUTHORITY)
    copies = [Certificate("CN=loop", *IS_AUTHORITY, key=first.key) for _ in range(15)]
    chain = tuple(ssl.PEM_cert_to_DER_cert(each.pem.decode()) for each in (Certificate(ADA, issuer=first), *copies))
    assert not Authorities([x509.load_pem_x509_certificate(ROOT.pem)]).vouch_for(chain, time.time())


@pytest.mark.parametrize(("owner", "part"), [("_SSLContext", "_msg_callback"), ("_SSLSocket", "get_unverified_chain")])
def test_a_python_that_lacks_a_private_part_of_ssl_is_refused(monkeypatch, owner, part):
    monkeypatch.setattr(f"_ssl.{owner}", object)
    with pytest.raises(StartupError, match=part):
        ask_for_certificates(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))


async def test_a_connection_does_not_outlast_its_certificate(server, clock, tmp_path):
    async with visiting(server, certificate=Certificate(ADA, issuer=ROOT).write(tmp_path, "ada")) as http:
        assert (await http.post(WHO, json={})).status_code == 201
        clock.advance(2 * 86400)
        assert (await http.post(WHO, json={})).status_code == 401


async def test_a_chain_that_is_shown_again_is_judged_again(server, clock, tmp_path):
    good = Certificate(ADA, issuer=ROOT).write(tmp_path, "good")
    forged = Certificate(ADA, issuer=STRANGER).write(tmp_path, "forged")

    async def status_on_a_new_connection(certificate):
        async with visiting(server, certificate=certificate) as http:
            return (await http.post(WHO, json={})).status_code

    assert [await status_on_a_new_connection(each) for each in (good, forged, good, forged)] == [201, 401, 201, 401]
    clock.advance(2 * 86400)
    assert await status_on_a_new_connection(good) == 401


async def test_the_client_chooses_among_the_ciphers(server):
    tls = ssl.create_default_context(cadata=server.credentials.trust_pem.decode())
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    tls.set_ciphers("ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384")
    _, writer = await asyncio.open_connection("127.0.0.1", urlsplit(server.url).port, ssl=tls)
    assert writer.get_extra_info("cipher")[0] == "ECDHE-ECDSA-AES128-GCM-SHA256"
    writer.transport.abort()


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
