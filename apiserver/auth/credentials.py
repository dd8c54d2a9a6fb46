"""A server's certificates and its admin token: made at start, and kept in `--cert-dir` if there is one."""

import datetime
import ipaddress
import os
import secrets
import ssl
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from apiserver.config import Config, StartupError

_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_AUTHORITY_DAYS = 3650
# macOS trusts no server certificate that lasts longer than 825 days. Each start issues a new one.
_SERVER_DAYS = 820


@dataclass(frozen=True)
class Credentials:
    authority_pem: bytes
    admin_token: str
    tls: ssl.SSLContext


def obtain_credentials(config: Config) -> Credentials:
    names = tuple(dict.fromkeys([*_LOCAL_NAMES, config.host, *config.tls_names]))
    if not config.cert_dir:
        authority_pem, tls = _ephemeral(names)
        return Credentials(authority_pem, secrets.token_urlsafe(32), tls)
    folder = config.cert_dir
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        key = _read_key(keep(folder / "ca.key", _key_pem(_new_key())))
        authority_pem = keep(folder / "ca.crt", _authority(key))
        token = keep(folder / "admin.token", secrets.token_urlsafe(32).encode()).decode("utf-8-sig").strip()
        if not token:
            raise ValueError("admin.token is empty")
        return Credentials(authority_pem, token, _tls_context(authority_pem, key, names))
    except (OSError, ValueError, TypeError) as error:
        raise StartupError(f"cannot use the certificate folder {folder}: {error}") from None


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
def _ephemeral(names: tuple[str, ...]) -> tuple[bytes, ssl.SSLContext]:
    """Shared by the servers of one process, so that a test suite makes its certificates once."""
    key = _new_key()
    authority_pem = _authority(key)
    return authority_pem, _tls_context(authority_pem, key, names)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _read_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("ca.key is not an elliptic-curve key")
    return key


def _certificate(name: str, key: ec.EllipticCurvePrivateKey, days: int) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _authority(key: ec.EllipticCurvePrivateKey) -> bytes:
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
        _certificate("apiserver-ca", key, _AUTHORITY_DAYS)
        .issuer_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "apiserver-ca")]))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .sign(key, hashes.SHA256())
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
    certificate = (
        _certificate("apiserver", key, _SERVER_DAYS)
        .issuer_name(authority.subject)
        .add_extension(x509.SubjectAlternativeName([_alternative_name(name) for name in names]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    # The ssl module loads a key from a file only.
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder, "server.pem")
        chain.write_bytes(_key_pem(key) + certificate.public_bytes(serialization.Encoding.PEM))
        context.load_cert_chain(chain)
    return context
