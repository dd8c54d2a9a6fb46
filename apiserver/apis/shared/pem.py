"""Reads the PEM text in a signing request. It arrives in base64, as all bytes in JSON do."""

import base64
import re

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from apiserver.meta.problems import Problems, invalid

_BLOCK = re.compile(rb"^-----BEGIN ([^\r\n-]*+)-----[ \t\r]*+\n([^-]*+)-----END \1-----", re.MULTILINE)
_UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def _blocks(encoded: str, label: str, *, most: int | None = None) -> list[bytes]:
    """Text between the blocks is ignored."""
    found = _BLOCK.findall(base64.b64decode(encoded))[:most]
    if not found or any(name != label.encode() for name, _ in found):
        raise ValueError(f"must hold PEM blocks of the type {label}")
    return [base64.b64decode(b"".join(body.split()), validate=True) for _, body in found]


def signing_request(encoded: str) -> x509.CertificateSigningRequest:
    return x509.load_der_x509_csr(_blocks(encoded, "CERTIFICATE REQUEST", most=1)[0])


def organisations(encoded_request: str) -> list[str | bytes]:
    """The groups that a client with this certificate would be in."""
    subject = signing_request(encoded_request).subject
    return [attribute.value for attribute in subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)]


def signed_request(encoded: str) -> Problems:
    try:
        organisations(encoded)
        is_signed = signing_request(encoded).is_signature_valid
    except _UNREADABLE as error:
        return [invalid("", "<request>", str(error))]
    return () if is_signed else [invalid("", "<request>", "its signature is not valid")]


def certificates(encoded: str) -> Problems:
    try:
        for der in _blocks(encoded, "CERTIFICATE"):
            x509.load_der_x509_certificate(der)
    except _UNREADABLE as error:
        return [invalid("", "<certificate data>", str(error))]
    return ()
