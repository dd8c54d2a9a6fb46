"""Signing in with a client certificate.

A certificate that this server does not accept must not end the handshake, since its holder may have a valid token.
Python's `ssl` has no setting for that. So each client's certificates are looked at as they arrive. Those that lead to
one of our authorities are left to OpenSSL to verify. Any others are marked as foreign and waved through.
"""

import datetime
import hashlib
import ssl
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from apiserver.auth.identities import CREDENTIAL_ID, with_implied_group
from apiserver.meta.users import User

_HANDSHAKE_RECORD = 22
_CERTIFICATE_MESSAGE = 11
_LONGEST_CHAIN = 8
# OpenSSL's X509_V_FLAG_NO_CHECK_TIME. Dates are checked here instead.
_NO_CHECK_TIME = 0x200000
# What OpenSSL appends to a certificate that is trusted for client authentication, whatever it says of itself.
_TRUSTED_FOR_CLIENTS = bytes.fromhex("300c300a06082b06010505070302")
_CLIENT_USAGES = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_UNREADABLE = (ValueError, TypeError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType)


class Holder(NamedTuple):
    user: User
    # A connection can outlast its certificate.
    expires: float


class _Connection(ssl.SSLObject):
    has_our_certificate = False


def ask_for_certificates(context: ssl.SSLContext, authorities: Sequence[x509.Certificate]) -> None:
    """Has a server's context take client certificates, of which `holder_of` then tells."""
    context.verify_mode = ssl.CERT_OPTIONAL
    context.load_verify_locations(cadata=b"".join(each.public_bytes(Encoding.DER) for each in authorities))
    # As in Go, an authority need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
    # A resumed or renegotiated session would not show its certificates again.
    context.options |= ssl.OP_NO_TICKET | ssl.OP_NO_RENEGOTIATION
    context.num_tickets = 0
    context.sslobject_class = _Connection

    def watch_handshake(connection: Any, direction: str, version: int, record: int, kind: int, data: bytes) -> None:
        if (direction, record, kind) != ("read", _HANDSHAKE_RECORD, _CERTIFICATE_MESSAGE):
            return
        chain = _certificates_in(data, version)
        connection.has_our_certificate = _leads_to(authorities, chain)
        if chain and not connection.has_our_certificate:
            connection.context = _trusting(chain)

    context._msg_callback = watch_handshake  # type: ignore[attr-defined]


def holder_of(connection: ssl.SSLObject | None) -> Holder | None:
    """Call it once, when the handshake is over."""
    if not isinstance(connection, _Connection):
        return None
    certificate: Any = connection.getpeercert()
    # The context has done its work, and would go on calling `watch_handshake` for every record.
    connection.context = _idle_context()
    if not connection.has_our_certificate:
        return None
    subject = [attribute for part in certificate["subject"] for attribute in part]
    name = dict(subject).get("commonName")
    if not name:
        return None
    groups = [value for key, value in subject if key == "organizationName"]
    fingerprint = hashlib.sha256(connection.getpeercert(binary_form=True) or b"").hexdigest()
    user = User(name, with_implied_group(name, groups), "", {CREDENTIAL_ID: [f"X509SHA256={fingerprint}"]})
    return Holder(user, ssl.cert_time_to_seconds(certificate["notAfter"]))


def _certificates_in(message: bytes, version: int) -> tuple[bytes, ...]:
    """From TLS's Certificate message. OpenSSL reads it next, and ends the handshake if it is malformed."""
    is_modern = version == ssl.TLSVersion.TLSv1_3
    # After the message's head, TLS 1.3 has a request context. Then comes the length of the list.
    position = 4 + (1 + int.from_bytes(message[4:5]) if is_modern else 0) + 3
    certificates: list[bytes] = []
    while position < len(message) and len(certificates) < _LONGEST_CHAIN:
        start = position + 3
        position = start + int.from_bytes(message[position:start])
        certificates.append(message[start:position])
        if is_modern:
            extensions = int.from_bytes(message[position : position + 2])
            position += 2 + extensions
    return tuple(certificates)


def _leads_to(authorities: Sequence[x509.Certificate], chain: tuple[bytes, ...]) -> bool:
    """Whether the first certificate is in date, is for a client, and descends from an authority by the others."""
    try:
        certificate, *unused = map(x509.load_der_x509_certificate, chain)
        while _is_usable(certificate):
            if certificate in authorities:
                return True
            candidates = (each for each in (*authorities, *unused) if _is_usable(each) and _issued(each, certificate))
            issuer = next(candidates, None)
            if issuer is None:
                return False
            unused = [each for each in unused if each != issuer]
            certificate = issuer
    except _UNREADABLE:
        pass
    return False


def _is_usable(certificate: x509.Certificate) -> bool:
    now = datetime.datetime.now(datetime.UTC)
    if not certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc:
        return False
    usages = [each.value for each in certificate.extensions if isinstance(each.value, x509.ExtendedKeyUsage)]
    return not usages or not _CLIENT_USAGES.isdisjoint(usages[0])


def _issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    constraints = [each.value for each in issuer.extensions if isinstance(each.value, x509.BasicConstraints)]
    if issuer.version is x509.Version.v3 and not (constraints and constraints[0].ca):
        return False
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


@cache
def _idle_context() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


@lru_cache(maxsize=32)
def _trusting(chain: tuple[bytes, ...]) -> ssl.SSLContext:
    """A context in which a foreign chain passes."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    blocks = [ssl.DER_cert_to_PEM_cert(certificate + _TRUSTED_FOR_CLIENTS) for certificate in chain]
    # Only a file can say what a certificate is trusted for.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "chain.pem")
        file.write_text("".join(blocks).replace(" CERTIFICATE-", " TRUSTED CERTIFICATE-"))
        try:
            context.load_verify_locations(file)
        except ssl.SSLError:
            return _idle_context()
    return context
