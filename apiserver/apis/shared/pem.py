"""Reads PEM text. In a signing request it arrives in base64, as all bytes in JSON do."""

import base64
import re

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from apiserver.meta.problems import Problems, invalid

_BLOCK = re.compile(rb"^-----BEGIN ([^\r\n-]*+)-----[ \t\r]*+\n([^-]*+)-----END \1-----", re.MULTILINE)
UNREADABLE = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def _blocks(text: bytes, label: str, *, most: int | None = None) -> list[bytes]:
    """Text between the blocks is ignored."""
    found = _BLOCK.findall(text)[:most]
    if not found or any(name != label.encode() for name, _ in found):
        raise ValueError(f"must hold PEM blocks of the type {label}")
    return [base64.b64decode(b"".join(body.split()), validate=True) for _, body in found]


def signing_request(encoded: str) -> x509.CertificateSigningRequest:
    return x509.load_der_x509_csr(_blocks(base64.b64decode(encoded), "CERTIFICATE REQUEST", most=1)[0])


def organisations(encoded_request: str) -> list[str | bytes]:
    """The groups that a client with this certificate would be in."""
    subject = signing_request(encoded_request).subject
    return [attribute.value for attribute in subject.get_attributes_for_oid(x509.NameOID.ORGANIZATION_NAME)]


def signed_request(encoded: str) -> Problems:
    try:
        organisations(encoded)
        is_signed = signing_request(encoded).is_signature_valid
    except UNREADABLE as error:
        return [invalid("", "<request>", str(error))]
    return () if is_signed else [invalid("", "<request>", "its signature is not valid")]


def certificates(encoded: str) -> Problems:
    try:
        for der in _blocks(base64.b64decode(encoded), "CERTIFICATE"):
            x509.load_der_x509_certificate(der)
    except UNREADABLE as error:
        return [invalid("", "<certificate data>", str(error))]
    return ()


def chain(text: str) -> list[x509.Certificate]:
    """The certificates in a field of text. Raises one of UNREADABLE."""
    return [x509.load_der_x509_certificate(der) for der in _blocks(text.encode(), "CERTIFICATE")]


def authorities(text: str) -> Problems:
    try:
        found = chain(text)
        ordinary = [index for index, certificate in enumerate(found) if not _is_authority(certificate)]
    except (*UNREADABLE, x509.DuplicateExtension) as error:
        return [invalid("", "<value omitted>", str(error))]
    if ordinary:
        return [invalid("", "<value omitted>", f"entry {index} does not have the CA bit set") for index in ordinary]
    return () if len(set(found)) == len(found) else [invalid("", "<value omitted>", "duplicate trust anchor")]


def _is_authority(certificate: x509.Certificate) -> bool:
    values = (extension.value for extension in certificate.extensions)
    return any(isinstance(value, x509.BasicConstraints) and value.ca for value in values)
