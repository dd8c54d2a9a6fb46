"""Has the TLS handshake ask for a client's certificates, and accept whichever come.

That is Go's `tls.RequestClientCert`, which kube-apiserver uses. The handshake only proves that the client holds the
key. Whether the certificate is good is decided for each request, since a client with a bad one may have a good token.

Python's `ssl` has no such mode: a chain that OpenSSL cannot verify ends the handshake. So the chain is read as it
arrives, and the connection moves to a context that trusts just that chain.

This is the only file that uses private parts of `ssl`: the message callback, and before Python 3.13 the peer's chain.
"""

import _ssl
import ssl
import tempfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from apiserver.auth.chains import LONGEST_CHAIN, UNREADABLE, Chain, extension, is_signed_by
from apiserver.auth.keys import new_key
from apiserver.private_parts import private_part

_HANDSHAKE_RECORD = 22
_CERTIFICATE_MESSAGE = 11
# OpenSSL's flags for which `ssl` has no name.
_X509_V_FLAG_IGNORE_CRITICAL = 0x10
_X509_V_FLAG_NO_CHECK_TIME = 0x200000
_SSL_OP_NO_RX_CERTIFICATE_COMPRESSION = 1 << 33
# What OpenSSL appends to a certificate that is trusted for client authentication, whatever it says of itself.
_TRUSTED_FOR_CLIENTS = bytes.fromhex("300c300a06082b06010505070302")
# Each context takes about 30 kB.
_REMEMBERED_CHAINS = 256


def ask_for_certificates(context: ssl.SSLContext) -> None:
    """Has a server's context take any client certificate. Raises StartupError if this Python cannot."""
    # The class in `ssl` wraps the callback in one that makes three enums for each record, at ten times the cost.
    callback_slot = _private(_private(_ssl, "_SSLContext"), "_msg_callback")
    _private(_private(_ssl, "_SSLSocket"), "get_unverified_chain")
    callback_slot.__set__(context, _on_message)
    context.verify_mode = ssl.CERT_OPTIONAL
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _X509_V_FLAG_NO_CHECK_TIME | _X509_V_FLAG_IGNORE_CRITICAL
    # A ticket holds a client's own certificate but not its issuers. TLS 1.2 still resumes, from the session cache.
    context.options |= ssl.OP_NO_TICKET | ssl.OP_NO_RENEGOTIATION
    context.num_tickets = 0
    if ssl.OPENSSL_VERSION_INFO >= (3, 2):
        # The callback could not read a compressed chain (RFC 8879). Go does not offer to take one either.
        context.options |= _SSL_OP_NO_RX_CERTIFICATE_COMPRESSION


def finish_handshake(connection: ssl.SSLObject) -> Chain:
    """The certificates that the client sent, in this handshake or in the one that it resumes. None is verified yet."""
    # The server's own context would go on calling `_on_message` for every record.
    connection.context = _quiet_context()
    if connection.getpeercert(binary_form=True) is None:
        return ()
    if hasattr(connection, "get_unverified_chain"):
        return tuple(connection.get_unverified_chain()[:LONGEST_CHAIN])
    sent = _private(connection, "_sslobj").get_unverified_chain()
    return tuple(each.public_bytes(_ssl.ENCODING_DER) for each in sent[:LONGEST_CHAIN])


def _private(owner: object, name: str) -> Any:
    return private_part(owner, name, library="Python", needed_for="client certificates")


def _on_message(connection: ssl.SSLObject, direction: str, version: int, record: int, kind: int, data: bytes) -> None:
    if kind == _CERTIFICATE_MESSAGE and record == _HANDSHAKE_RECORD and direction == "read":
        chain = _certificates_in(data, version)
        if chain:
            connection.context = _context_that_trusts(chain)


def _certificates_in(message: bytes, version: int) -> Chain:
    """From TLS's Certificate message. OpenSSL reads it next, and ends the handshake if it is malformed."""
    is_modern = version == ssl.TLSVersion.TLSv1_3
    # After the message's head, TLS 1.3 has a request context. Then comes the length of the list.
    position = 4 + (1 + int.from_bytes(message[4:5]) if is_modern else 0) + 3
    certificates: list[bytes] = []
    while position < len(message) and len(certificates) < LONGEST_CHAIN:
        start = position + 3
        position = start + int.from_bytes(message[position:start])
        certificates.append(message[start:position])
        if is_modern:
            extensions = int.from_bytes(message[position : position + 2])
            position += 2 + extensions
    return tuple(certificates)


@cache
def _quiet_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Or `getpeercert` would not decode the certificate.
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


@lru_cache(maxsize=_REMEMBERED_CHAINS)
def _context_that_trusts(chain: Chain) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A weak key or signature is refused later, with 401.
    context.set_ciphers("ECDHE+AESGCM:@SECLEVEL=0")
    trusted = [chain[0], *_faultless_issuer(chain)]
    blocks = [ssl.DER_cert_to_PEM_cert(certificate + _TRUSTED_FOR_CLIENTS) for certificate in trusted]
    # Only a file can say what a certificate is trusted for.
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write("".join(blocks).replace(" CERTIFICATE-", " TRUSTED CERTIFICATE-").encode())
    try:
        with suppress(ssl.SSLError):
            context.load_verify_locations(file.name)
    finally:
        Path(file.name).unlink()
    return context


def _faultless_issuer(chain: Chain) -> list[bytes]:
    """A stand-in for the issuer that the client sent, with its name and key, and none of its limits.

    OpenSSL finds fault with the issuers even of a certificate that it trusts. It looks no further than a trusted
    issuer, but then it checks the usages of the client's own certificate. So there is a stand-in only if those pass.
    """
    with suppress(*UNREADABLE):
        own, *others = map(x509.load_der_x509_certificate, chain)
        issuer = next((each for each in others if is_signed_by(own, each)), None)
        if issuer and _has_usages_that_openssl_takes(own):
            stand_in = x509.CertificateBuilder(
                issuer_name=issuer.issuer,
                subject_name=issuer.subject,
                public_key=issuer.public_key(),
                serial_number=issuer.serial_number,
                not_valid_before=issuer.not_valid_before_utc,
                not_valid_after=issuer.not_valid_after_utc,
            ).add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            return [stand_in.sign(new_key(), hashes.SHA256()).public_bytes(Encoding.DER)]
    return []


def _has_usages_that_openssl_takes(certificate: x509.Certificate) -> bool:
    purposes = extension(certificate, x509.ExtendedKeyUsage)
    key_usage = extension(certificate, x509.KeyUsage)
    is_for_clients = purposes is None or ExtendedKeyUsageOID.CLIENT_AUTH in purposes
    return is_for_clients and (key_usage is None or key_usage.digital_signature or key_usage.key_agreement)
