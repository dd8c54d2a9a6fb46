"""Which client certificates sign in, and as whom. With --reference, these run against kube-apiserver.

Anonymous access is on, so a refused certificate (401) can be told from one that is overlooked.
"""

import hashlib
import http.client
import ipaddress
import json
import socket
import ssl
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage
from cryptography.x509.oid import NameOID

from tests.support.certificates import IS_AUTHORITY, Certificate
from tests.support.sign_in import WHO, client_tls, name_of, who

ADA = "CN=ada,O=staff"
UID = "1.3.6.1.4.1.57683.2"
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00")
IS_CA, SIGNS_CERTIFICATES = IS_AUTHORITY
ONLY_SIGNS_DATA = x509.KeyUsage(True, *[False] * 8)
ONLY_ENCIPHERS = x509.KeyUsage(False, False, True, *[False] * 6)


def used_for(*usages):
    return x509.ExtendedKeyUsage(usages)


def authority(name, *extensions, **options):
    return Certificate(f"CN={name}", *IS_AUTHORITY, *extensions, **options)


def ada(issuer, *extensions, **options):
    return Certificate(ADA, *extensions, issuer=issuer, **options)


def named(*names):
    return x509.SubjectAlternativeName(names)


def limited(permitted=None, excluded=None):
    return authority("limited", issuer=ROOT, critical=[x509.NameConstraints(permitted, excluded)])


ROOT = authority("root")
MIDDLE = authority("middle", issuer=ROOT)
STRANGER = authority("stranger")
FOR_SERVERS = used_for(Usage.SERVER_AUTH)
FOR_ANYTHING = used_for(Usage.ANY_EXTENDED_KEY_USAGE)
LAST = Certificate("CN=last", x509.BasicConstraints(True, 0), issuer=ROOT)
# These are in --client-ca-file, beside ROOT.
LISTED = {
    "expired": authority("expired", days=(-2, -1)),
    "for servers": authority("for servers", FOR_SERVERS),
    "no root": authority("no root", issuer=STRANGER),
    "no authority": Certificate("CN=no authority"),
    "user": ada(STRANGER),
}
DNS, MAIL, URI = x509.DNSName, x509.RFC822Name, x509.UniformResourceIdentifier
IN_DOMAIN = limited([DNS("a.test"), MAIL("a.test"), URI(".a.test")], [DNS("not.a.test")])
IN_RANGE = limited([x509.IPAddress(ipaddress.ip_network("10.0.0.0/8"))])


def address(text):
    return x509.IPAddress(ipaddress.ip_address(text))


ACCEPTED = {
    "plain": ada(ROOT),
    "with a chain": ada(MIDDLE),
    "with a longer chain": ada(authority("lower", issuer=MIDDLE)),
    "for clients": ada(ROOT, used_for(Usage.SERVER_AUTH, Usage.CLIENT_AUTH)),
    "for anything": ada(ROOT, FOR_ANYTHING),
    "for anything, with a chain": ada(MIDDLE, FOR_ANYTHING),
    "of an issuer for anything": ada(authority("a", FOR_ANYTHING, issuer=ROOT)),
    "whose key only enciphers": ada(ROOT, ONLY_ENCIPHERS),
    "whose key only enciphers, with a chain": ada(MIDDLE, ONLY_ENCIPHERS),
    "that is an authority": ada(ROOT, *IS_AUTHORITY),
    "with an unknown extension": ada(ROOT, UNKNOWN),
    "with a short RSA key": ada(ROOT, key=rsa.generate_private_key(65537, 1024)),
    "on another curve": ada(ROOT, key=ec.generate_private_key(ec.SECP521R1())),
    "of the last issuer allowed": ada(LAST),
    "of a listed issuer that is no root": ada(LISTED["no root"]),
    "that is listed itself": LISTED["user"],
    "with permitted names": ada(IN_DOMAIN, named(DNS("x.A.test"), MAIL("ada@a.test"), URI("spiffe://x.a.test/ada"))),
    "with a permitted address": ada(IN_RANGE, named(address("10.1.1.1"), DNS("b.test"))),
}
REFUSED = {
    "foreign": ada(STRANGER),
    "foreign, with a chain": ada(authority("a", issuer=STRANGER)),
    "foreign, for servers, with a chain": ada(authority("a", issuer=STRANGER), FOR_SERVERS),
    "of an authority with the same name": ada(authority("root")),
    "self-signed": Certificate(ADA),
    "expired": ada(ROOT, days=(-2, -1)),
    "not valid yet": ada(ROOT, days=(1, 2)),
    "of an expired issuer": ada(authority("a", issuer=ROOT, days=(-2, -1))),
    "of an expired root": ada(LISTED["expired"]),
    "for servers": ada(ROOT, FOR_SERVERS),
    "for servers, with a chain": ada(MIDDLE, FOR_SERVERS),
    "of an issuer for servers": ada(authority("a", FOR_SERVERS, issuer=ROOT)),
    "of a root for servers": ada(LISTED["for servers"]),
    "of a user": ada(Certificate("CN=eve", issuer=ROOT)),
    "of a listed user": ada(LISTED["no authority"]),
    "of an issuer that may not sign certificates": ada(Certificate("CN=a", IS_CA, ONLY_SIGNS_DATA, issuer=ROOT)),
    "with a chain that is too long": ada(authority("a", issuer=LAST)),
    "with an unknown critical extension": ada(ROOT, critical=[UNKNOWN]),
    "of an issuer with an unknown critical extension": ada(authority("a", issuer=ROOT, critical=[UNKNOWN])),
    "with a name that is not permitted": ada(IN_DOMAIN, named(DNS("ba.test"))),
    "with an excluded name": ada(IN_DOMAIN, named(DNS("x.not.a.test"))),
    "with a mailbox that is not permitted": ada(IN_DOMAIN, named(MAIL("ada@b.test"))),
    "with a URI that is not permitted": ada(IN_DOMAIN, named(URI("spiffe://a.test/ada"))),
    "with an address that is not permitted": ada(IN_RANGE, named(address("192.0.2.1"))),
    "with two uids": Certificate(f"CN=ada,{UID}=1,{UID}=2", issuer=ROOT),
    "with an empty uid": Certificate(f"CN=ada,{UID}=", issuer=ROOT),
    "foreign, without a name": Certificate("O=staff", issuer=STRANGER),
}
each_tls = pytest.mark.parametrize("tls", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])


@pytest.fixture(scope="module")
def server(start_with_flags, tmp_path_factory):
    authorities = tmp_path_factory.mktemp("clients") / "ca.crt"
    authorities.write_bytes(b"".join(each.pem for each in (ROOT, *LISTED.values())))
    return start_with_flags(f"--client-ca-file={authorities}")


@each_tls
@pytest.mark.parametrize("case", ACCEPTED)
async def test_a_good_certificate_signs_in_and_counts_before_a_token(server, tmp_path, tls, case):
    options = {"certificate": ACCEPTED[case].write(tmp_path, "ada"), "newest_tls": tls}
    assert [await name_of(server, token, **options) for token in (None, "admin", "wrong")] == ["ada"] * 3


@each_tls
@pytest.mark.parametrize("case", REFUSED)
async def test_a_bad_certificate_gets_401_but_does_not_stand_in_a_tokens_way(server, tmp_path, tls, case):
    options = {"certificate": REFUSED[case].write(tmp_path, "other"), "newest_tls": tls}
    assert [await name_of(server, token, **options) for token in (None, "admin")] == [None, "admin"]


async def test_issuers_may_come_in_any_order_but_must_come(server, tmp_path):
    lower = authority("lower", issuer=MIDDLE)
    expired_copy = authority("middle", issuer=ROOT, key=MIDDLE.key, days=(-2, -1))
    foreign_copy = authority("middle", issuer=STRANGER, key=MIDDLE.key)
    user = ada(lower)
    for issuers in ([ROOT, STRANGER, MIDDLE, lower], [lower, expired_copy, foreign_copy, MIDDLE]):
        assert await name_of(server, certificate=user.write(tmp_path, "ada", issuers)) == "ada"
    for issuers in ([], [lower], [MIDDLE], [lower, expired_copy]):
        assert await name_of(server, certificate=user.write(tmp_path, "ada", issuers)) is None


async def test_a_good_certificate_without_a_name_counts_as_none(server, tmp_path):
    certificate = Certificate("O=system:masters", issuer=ROOT).write(tmp_path, "nobody")
    assert await name_of(server, certificate=certificate) == "system:anonymous"


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        # Such a string lists the parts last first.
        ("CN=ada,OU=unit,O=a,O=b,O=a", {"username": "ada", "groups": ["a", "b", "a", "system:authenticated"]}),
        ("CN=last,CN=first", {"username": "last", "groups": ["system:authenticated"]}),
        ("CN=Åsa Ö,O=b+O=a", {"username": "Åsa Ö", "groups": ["a", "b", "system:authenticated"]}),
        (f"CN=ada,{UID}=1234", {"username": "ada", "uid": "1234", "groups": ["system:authenticated"]}),
        ("CN=ada,UID=1234", {"username": "ada", "groups": ["system:authenticated"]}),
        ("CN=ada,O=a,O=system:authenticated", {"username": "ada", "groups": ["system:authenticated", "a"]}),
        ("CN=system:anonymous,O=system:masters", {"username": "system:anonymous", "groups": ["system:masters"]}),
    ],
)
async def test_the_subject_names_the_user(server, tmp_path, subject, expected):
    certificate = Certificate(subject, issuer=ROOT)
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate.pem.decode())).hexdigest()
    extra = {"authentication.kubernetes.io/credential-id": [f"X509SHA256={fingerprint}"]}
    assert await who(server, certificate=certificate.write(tmp_path, "user")) == {**expected, "extra": extra}


@pytest.mark.filterwarnings("ignore:Attribute's length")
async def test_a_name_may_be_longer_than_x509_allows(server, tmp_path):
    """As a node's often is."""
    name = "system:node:" + "n" * 70
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name, _validate=False)])
    assert await name_of(server, certificate=Certificate(subject, issuer=ROOT).write(tmp_path, "node")) == name


def visit(server, tls, session):
    """The user's name or None, the session, and whether it was resumed."""
    url = urlsplit(server.url)
    plain = socket.create_connection((url.hostname, url.port))
    with tls.wrap_socket(plain, server_hostname=url.hostname, session=session) as secured:
        connection = http.client.HTTPConnection(url.hostname, url.port)
        connection.sock = secured
        connection.request("POST", WHO, "{}", {"Content-Type": "application/json"})
        response = connection.getresponse()
        status = json.loads(response.read())["status"]
        name = None if response.status == 401 else status["userInfo"]["username"]
        seen = name, secured.session, secured.session_reused
        # OpenSSL forgets a session that does not end in good order.
        secured.unwrap()
    return seen


@each_tls
@pytest.mark.parametrize(
    ("certificate", "expected"), [(ada(ROOT), "ada"), (ada(MIDDLE), "ada"), (ada(STRANGER), None)], ids=range(3)
)
def test_a_client_that_resumes_its_session_stays_who_it_was(server, tmp_path, tls, certificate, expected):
    context = client_tls(server, certificate.write(tmp_path, "ada"), tls)
    first, session, _ = visit(server, context, None)
    second, _, is_resumed = visit(server, context, session)
    assert (first, second) == (expected, expected)
    # Under TLS 1.3 we issue no tickets, so there the second handshake is a whole one.
    assert is_resumed or tls == ssl.TLSVersion.TLSv1_3
