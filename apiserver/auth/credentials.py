"""A server's certificates, keys and admin token: given as files, or made at start and kept in `--cert-dir`."""

import datetime
import ipaddress
import os
import secrets
import ssl
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from apiserver.auth.chains import Authorities
from apiserver.auth.handshake import ask_for_certificates
from apiserver.auth.keys import (
    AccountKeys,
    PrivateKey,
    key_pem,
    load_identity,
    new_key,
    read_public_keys,
    read_signing_key,
)
from apiserver.auth.request_header import RequestHeaders
from apiserver.auth.token_file import read_token_file
from apiserver.catalog.release import release_for
from apiserver.clock import real_time
from apiserver.config import Config, StartupError
from apiserver.files import check_pem, read_pem
from apiserver.meta.addresses import parse_cidr
from apiserver.meta.users import User

if TYPE_CHECKING:
    from apiserver.auth.oidc.configuration import AuthenticationConfiguration

FRONT_PROXY_NAME = "front-proxy-client"
_LOCAL_NAMES = ("localhost", "127.0.0.1", "::1")
_CLUSTER_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
_AUTHORITY_DAYS = 3650
# macOS trusts no server certificate that lasts longer than 825 days. Each start issues a new one.
_SERVER_DAYS = 820
_SIGN_IN_SETTINGS = (
    "tls_cert_file",
    "tls_private_key_file",
    "client_ca_file",
    "token_auth_file",
    "bootstrap_token_auth",
    "authentication_config",
    "service_account_signing_key_file",
    "service_account_key_files",
    "oidc",
    "request_header",
    "authorization_config",
    "authorization_webhook",
)


@dataclass(frozen=True)
class Credentials:
    # The server's own CA, which signs client certificates.
    authority_pem: bytes
    authority_key: ec.EllipticCurvePrivateKey
    # What a client needs to trust the server: that CA, or the certificates of --tls-cert-file.
    trust_pem: bytes
    tls: ssl.SSLContext
    # The server's own CA, and those of --client-ca-file.
    client_authorities: Authorities
    admin_token: str = field(repr=False)
    account_keys: AccountKeys
    static_tokens: Mapping[str, User] = field(repr=False)
    authentication: "AuthenticationConfiguration | None"
    front_proxies: RequestHeaders | None

    def client_certificate(self, username: str, groups: Iterable[str] = (), days: int = 365) -> tuple[bytes, bytes]:
        """A client certificate for a user, and its key, both in PEM."""
        key = new_key()
        authority = x509.load_pem_x509_certificate(self.authority_pem)
        draft = _certificate(username, key, days, groups)
        return _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, self.authority_key), key_pem(key)


def obtain_credentials(config: Config) -> Credentials | None:
    """None for --plain-http, which has no TLS and no authentication. Raises StartupError."""
    if config.plain_http:
        if config.anonymous_auth is not None or any(getattr(config, name) for name in _SIGN_IN_SETTINGS):
            raise StartupError("--plain-http has no sign-in, so it takes no certificates, keys or tokens")
        return None
    if bool(config.tls_cert_file) != bool(config.tls_private_key_file):
        raise StartupError("--tls-cert-file and --tls-private-key-file go together")
    if config.tls_cert_file and config.tls_names:
        raise StartupError("--tls-san cannot add a name to the certificate of --tls-cert-file")
    names = tuple(dict.fromkeys([*_LOCAL_NAMES, *_names_for_pods(config), config.host, *config.tls_names]))
    own = _kept_secrets(config.cert_dir) if config.cert_dir else _Secrets(*_ephemeral_authority(), _new_token())
    is_ephemeral = not (config.cert_dir or config.tls_cert_file)
    tls = _ephemeral_tls_context(names) if is_ephemeral else _tls_context(config, own, names)
    trusted = _read_certificates(config.tls_cert_file) if config.tls_cert_file else []
    given_authorities = _read_certificates(config.client_ca_file) if config.client_ca_file else []
    signing_file = config.service_account_signing_key_file
    verifying = [key for path in config.service_account_key_files for key in read_public_keys(path)]
    return Credentials(
        authority_pem=own.authority_pem,
        authority_key=own.authority_key,
        trust_pem=b"".join(each.public_bytes(serialization.Encoding.PEM) for each in trusted) or own.authority_pem,
        tls=tls,
        client_authorities=Authorities([x509.load_pem_x509_certificate(own.authority_pem), *given_authorities]),
        admin_token=own.admin_token,
        account_keys=AccountKeys(read_signing_key(signing_file) if signing_file else own.signing_key, verifying),
        static_tokens=read_token_file(config.token_auth_file) if config.token_auth_file else {},
        authentication=_read_authentication(config),
        front_proxies=_front_proxies(config),
    )


def _names_for_pods(config: Config) -> list[str]:
    """The `kubernetes` Service has the first address of the first range."""
    services = parse_cidr(config.service_cluster_ip_range.split(",")[0].strip())
    return [*_CLUSTER_NAMES, *([str(services[1])] if services and services.num_addresses > 1 else [])]


class _Secrets(NamedTuple):
    authority_pem: bytes
    authority_key: ec.EllipticCurvePrivateKey
    admin_token: str
    signing_key: PrivateKey | None = None


def client_authorities(config: Config, credentials: Credentials) -> bytes:
    """Every CA whose client certificates are accepted, in PEM."""
    others = _read_certificates(config.client_ca_file) if config.client_ca_file else []
    return credentials.authority_pem + b"".join(each.public_bytes(serialization.Encoding.PEM) for each in others)


def _new_token() -> str:
    return secrets.token_urlsafe(32)


def _kept_secrets(folder: Path) -> _Secrets:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        key = _kept_key(folder / "ca.key")
        authority_pem = keep(folder / "ca.crt", _authority(key))
        if x509.load_pem_x509_certificate(authority_pem).public_key() != key.public_key():
            raise ValueError("ca.crt and ca.key do not belong together")
        token = keep(folder / "admin.token", _new_token().encode()).decode("utf-8-sig").strip()
        if not token:
            raise ValueError("admin.token is empty")
        keep(folder / "service-account.key", key_pem(new_key()))
    except (OSError, ValueError, TypeError) as error:
        raise StartupError(f"cannot use the certificate folder {folder}: {error}") from None
    return _Secrets(authority_pem, key, token, read_signing_key(folder / "service-account.key"))


def _read_certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_pem(path))
    except (ValueError, x509.InvalidVersion):
        raise StartupError(f"{path} holds no PEM certificate") from None


def _read_authentication(config: Config) -> "AuthenticationConfiguration | None":
    if config.oidc:
        from apiserver.auth.oidc.flags import configuration_of

        return configuration_of(config.oidc, config.service_account_issuers)
    if not config.authentication_config:
        return None
    from apiserver.auth.oidc.configuration import read_configuration

    configuration = read_configuration(config.authentication_config, config.service_account_issuers)
    if configuration.anonymous and config.anonymous_auth is not None:
        raise StartupError(f"--anonymous-auth cannot go with `anonymous` in {config.authentication_config}")
    return configuration


def _front_proxies(config: Config) -> RequestHeaders | None:
    settings = config.request_header
    if settings is None:
        return None
    if settings.uid_headers and not release_for(config).has("RemoteRequestHeaderUID"):
        raise StartupError("--requestheader-uid-headers needs the feature gate RemoteRequestHeaderUID")
    return RequestHeaders(settings, Authorities(_read_certificates(settings.client_ca_file)))


class FrontProxy(NamedTuple):
    """The client certificate for calls to extension servers. Its CA signs nothing else, so no user can pose as it."""

    authority_pem: bytes
    key_and_certificate_pem: bytes


@cache
def front_proxy_credentials(folder: Path | None) -> FrontProxy:
    """Made once in a process, so that extension servers go on trusting a server that restarts."""
    try:
        key = _kept_key(folder / "front-proxy-ca.key") if folder else new_key()
        authority_pem = _authority(key, "front-proxy-ca")
        if folder:
            authority_pem = keep(folder / "front-proxy-ca.crt", authority_pem)
        authority = x509.load_pem_x509_certificate(authority_pem)
    except (OSError, ValueError, TypeError) as error:
        raise StartupError(f"cannot use the certificate folder {folder}: {error}") from None
    client_key = new_key()
    draft = _certificate(FRONT_PROXY_NAME, client_key, _SERVER_DAYS)
    certificate = _issue(draft, ExtendedKeyUsageOID.CLIENT_AUTH, authority, key)
    return FrontProxy(authority_pem, key_pem(client_key) + certificate)


def keep(path: Path, candidate: bytes) -> bytes:
    """Reads a file, after creating it with `candidate` if it is missing. Servers that race get the same content."""
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            draft.write(candidate)
            draft.flush()
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_bytes()


@cache
def _ephemeral_authority() -> tuple[bytes, ec.EllipticCurvePrivateKey]:
    """Shared by the servers of one process, so that a test suite makes its certificates once."""
    key = new_key()
    return _authority(key), key


@cache
def _ephemeral_tls_context(names: tuple[str, ...]) -> ssl.SSLContext:
    return _tls_context(Config(), _Secrets(*_ephemeral_authority(), admin_token=""), names)


def _kept_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(keep(path, key_pem(new_key())), password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError(f"{path.name} is not an elliptic-curve key")
    return key


def _certificate(
    name: str, key: ec.EllipticCurvePrivateKey, days: int, groups: Iterable[str] = ()
) -> x509.CertificateBuilder:
    now = datetime.datetime.fromtimestamp(real_time(), datetime.UTC)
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


def _tls_context(config: Config, own: _Secrets, names: tuple[str, ...]) -> ssl.SSLContext:
    authority = x509.load_pem_x509_certificate(own.authority_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    # Go's clients then get AES-128 with SHA-256, as they do from kube-apiserver. OpenSSL's own first choice is slower.
    context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    ask_for_certificates(context)
    if config.tls_cert_file:
        check_pem(config.tls_cert_file, config.tls_private_key_file)
        try:
            context.load_cert_chain(config.tls_cert_file, config.tls_private_key_file, password="")
        except OSError as error:
            why = "they are not a PEM certificate and its key" if isinstance(error, ssl.SSLError) else error.strerror
            raise StartupError(f"cannot use {config.tls_cert_file} and {config.tls_private_key_file}: {why}") from None
        return context
    key = new_key()
    alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
    draft = _certificate("apiserver", key, _SERVER_DAYS).add_extension(alternatives, critical=False)
    certificate = _issue(draft, ExtendedKeyUsageOID.SERVER_AUTH, authority, own.authority_key)
    load_identity(context, key_pem(key) + certificate)
    return context
