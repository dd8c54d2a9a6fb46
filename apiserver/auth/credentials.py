"""A server's certificates, keys and admin token: made at start, and kept in `--cert-dir` if there is one."""

import datetime
import ipaddress
import os
import secrets
import ssl
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from apiserver.config import Config, StartupError

FRONT_PROXY_NAME = "front-proxy-client"
_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
# By these a pod's processes reach the server.
_CLUSTER_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
_AUTHORITY_DAYS = 3650
# macOS trusts no server certificate that lasts longer than 825 days. Each start issues a new one.
_SERVER_DAYS = 820


class SigningKey:
    """Signs tokens. Unless one is given, it is made when it is first needed."""

    def __init__(self, given: ec.EllipticCurvePrivateKey | None = None) -> None:
        self._given = given

    @cached_property
    def private(self) -> ec.EllipticCurvePrivateKey:
        return self._given or _new_key()


@dataclass(frozen=True)
class Credentials:
    authority_pem: bytes
    authority_key: ec.EllipticCurvePrivateKey
    tls: ssl.SSLContext
    admin_token: str = field(repr=False)
    signing_key: SigningKey

    def client_certificate(self, username: str, groups: Iterable[str] = (), days: int = 365) -> tuple[bytes, bytes]:
        """A certificate with which a user signs in, and its key, both in PEM."""
        key, authority = _new_key(), x509.load_pem_x509_certificate(self.authority_pem)
        draft = _certificate(username, key, days, groups)
        return _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, self.authority_key), _key_pem(key)


def obtain_credentials(config: Config) -> Credentials:
    names = tuple(dict.fromkeys([*_LOCAL_NAMES, *_CLUSTER_NAMES, config.host, *config.tls_names]))
    if not config.cert_dir:
        return Credentials(*_ephemeral(names), secrets.token_urlsafe(32), SigningKey())
    folder = config.cert_dir
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        key = _kept_key(folder / "ca.key")
        authority_pem = keep(folder / "ca.crt", _authority(key))
        token = keep(folder / "admin.token", secrets.token_urlsafe(32).encode()).decode("utf-8-sig").strip()
        if not token:
            raise ValueError("admin.token is empty")
        signing_key = _kept_key(folder / "service-account.key")
        if not isinstance(signing_key.curve, ec.SECP256R1):
            raise ValueError("service-account.key is not on the curve P-256")
        return Credentials(authority_pem, key, _tls_context(authority_pem, key, names), token, SigningKey(signing_key))
    except (OSError, ValueError, TypeError) as error:
        raise StartupError(f"cannot use the certificate folder {folder}: {error}") from None


class FrontProxy(NamedTuple):
    """What the server shows to extension servers. Its authority signs nothing else, so no user can pose as it."""

    authority_pem: bytes
    key_and_certificate_pem: bytes


@cache
def front_proxy_credentials(folder: Path | None) -> FrontProxy:
    """Made once in a process, so that extension servers go on trusting a server that restarts."""
    try:
        key = _kept_key(folder / "front-proxy-ca.key") if folder else _new_key()
        authority_pem = _authority(key, "front-proxy-ca")
        if folder:
            authority_pem = keep(folder / "front-proxy-ca.crt", authority_pem)
        authority = x509.load_pem_x509_certificate(authority_pem)
    except (OSError, ValueError, TypeError) as error:
        raise StartupError(f"cannot use the certificate folder {folder}: {error}") from None
    client_key = _new_key()
    draft = _certificate(FRONT_PROXY_NAME, client_key, _SERVER_DAYS)
    certificate = _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, key)
    return FrontProxy(authority_pem, _key_pem(client_key) + certificate)


def keep(path: Path, candidate: bytes) -> bytes:
    """A file's content, which becomes `candidate` if there is no file. Servers that race end up agreeing."""
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            draft.write(candidate)
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_bytes()


@cache
def _ephemeral(names: tuple[str, ...]) -> tuple[bytes, ec.EllipticCurvePrivateKey, ssl.SSLContext]:
    """Shared by the servers of one process, so that a test suite makes its certificates once."""
    key = _new_key()
    authority_pem = _authority(key)
    return authority_pem, key, _tls_context(authority_pem, key, names)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _kept_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(keep(path, _key_pem(_new_key())), password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError(f"{path.name} is not an elliptic-curve key")
    return key


def _certificate(
    name: str, key: ec.EllipticCurvePrivateKey, days: int, groups: Iterable[str] = ()
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _authority(key: ec.EllipticCurvePrivateKey, name: str = "apiserver-ca") -> bytes:
    denied = (
        "content_commitment",
        "key_encipherment",
        "data_encipherment",
        "key_agreement",
        "encipher_only",
        "decipher_only",
    )
    usage = x509.KeyUsage(digital_signature=True, key_cert_sign=True, crl_sign=True, **dict.fromkeys(denied, False))
    return (
        _certificate(name, key, _AUTHORITY_DAYS)
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


def _issue(
    draft: x509.CertificateBuilder,
    usage: x509.ObjectIdentifier,
    authority: x509.Certificate,
    authority_key: ec.EllipticCurvePrivateKey,
) -> bytes:
    return (
        draft.issuer_name(authority.subject)
        .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .sign(authority_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        if not name or not name.isascii():
            raise StartupError(f"{name!r} is neither an IP address nor an ASCII host name") from None
        return x509.DNSName(name)


def _tls_context(
    authority_pem: bytes, authority_key: ec.EllipticCurvePrivateKey, names: tuple[str, ...]
) -> ssl.SSLContext:
    authority, key = x509.load_pem_x509_certificate(authority_pem), _new_key()
    if authority.public_key() != authority_key.public_key():
        raise ValueError("ca.crt and ca.key do not belong together")
    alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
    draft = _certificate("apiserver", key, _SERVER_DAYS).add_extension(alternatives, critical=False)
    certificate = _issue(draft, ExtendedKeyUsageOID.SERVER_AUTH, authority, authority_key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(cadata=authority.public_bytes(serialization.Encoding.DER))
    context.set_alpn_protocols(["http/1.1"])
    # The ssl module loads a key from a file only.
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder, "server.pem")
        chain.write_bytes(_key_pem(key) + certificate)
        context.load_cert_chain(chain)
    return context
