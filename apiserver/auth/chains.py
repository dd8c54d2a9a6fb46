"""Whether a client's certificate descends from a trusted authority. Follows `Verify` in Go's crypto/x509/verify.go.

The verifier in `cryptography` has the rules of the public web, under which most of a cluster's certificates fail.
"""

import ipaddress
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID, ExtensionOID

# What a client sent, in DER: its own certificate, and then its issuers in any order.
Chain = tuple[bytes, ...]
Extension = TypeVar("Extension", bound=x509.ExtensionType)

LONGEST_CHAIN = 16
UNREADABLE = (
    ValueError,
    TypeError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)
# Bounds the search among issuers that have signed each other.
_MOST_ISSUERS_TRIED = 100
_REMEMBERED_CHAINS = 1024
_CLIENT_USAGES = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_MAY_BE_CRITICAL = {
    ExtensionOID.BASIC_CONSTRAINTS,
    ExtensionOID.CERTIFICATE_POLICIES,
    ExtensionOID.CRL_DISTRIBUTION_POINTS,
    ExtensionOID.EXTENDED_KEY_USAGE,
    ExtensionOID.INHIBIT_ANY_POLICY,
    ExtensionOID.KEY_USAGE,
    ExtensionOID.NAME_CONSTRAINTS,
    ExtensionOID.SUBJECT_ALTERNATIVE_NAME,
}


class _Period(NamedTuple):
    """When every certificate on one path to an authority is in date."""

    start: float
    end: float


class Authorities:
    """The CAs that are trusted to sign client certificates. As in Go, one need not be a root."""

    def __init__(self, certificates: Sequence[x509.Certificate]) -> None:
        self.certificates = certificates
        # Signatures are checked once for a chain, and dates for each request.
        self._periods = lru_cache(_REMEMBERED_CHAINS)(self._find_periods)

    def vouch_for(self, chain: Chain, now: float) -> bool:
        for start, end in self._periods(chain):  # noqa: SIM110
            if start <= now <= end:
                return True
        return False

    def _find_periods(self, chain: Chain) -> list[_Period]:
        try:
            own, *sent = map(x509.load_der_x509_certificate, chain)
            return [_period_of(path) for path in self._paths(own, sent)] if _is_for_clients(own) else []
        except UNREADABLE:
            return []

    def _paths(self, own: x509.Certificate, sent: list[x509.Certificate]) -> Iterator[list[x509.Certificate]]:
        """Each starts at the client's own certificate, and ends at an authority."""
        unfinished = [[own]]
        for _ in range(_MOST_ISSUERS_TRIED):
            if not unfinished:
                return
            path = unfinished.pop()
            if path[-1] in self.certificates:
                yield path
                continue
            issuers = [each for each in sent if each.version is x509.Version.v3 and each not in path]
            for issuer in (*issuers, *self.certificates):
                if is_signed_by(path[-1], issuer) and _may_issue(issuer, path):
                    unfinished.append([*path, issuer])


def extension(certificate: x509.Certificate, kind: type[Extension]) -> Extension | None:
    return next((each.value for each in certificate.extensions if isinstance(each.value, kind)), None)


def is_signed_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return not isinstance(certificate.signature_hash_algorithm, hashes.SHA1 | hashes.MD5)


def _period_of(path: list[x509.Certificate]) -> _Period:
    start = max(each.not_valid_before_utc for each in path)
    end = min(each.not_valid_after_utc for each in path)
    return _Period(start.timestamp(), end.timestamp())


def _is_for_clients(certificate: x509.Certificate) -> bool:
    """Holds for each certificate on a path. Go does not look at the key usage of the client's own."""
    if any(each.critical and each.oid not in _MAY_BE_CRITICAL for each in certificate.extensions):
        return False
    usages = extension(certificate, x509.ExtendedKeyUsage)
    return usages is None or not _CLIENT_USAGES.isdisjoint(usages)


def _may_issue(issuer: x509.Certificate, path: list[x509.Certificate]) -> bool:
    """Whether an issuer's limits allow the certificates below it."""
    constraints = extension(issuer, x509.BasicConstraints)
    if issuer.version is x509.Version.v3 and not (constraints and constraints.ca):
        return False
    if constraints and constraints.path_length is not None and len(path) - 1 > constraints.path_length:
        return False
    key_usage = extension(issuer, x509.KeyUsage)
    if key_usage and not key_usage.key_cert_sign:
        return False
    if limits := extension(issuer, x509.NameConstraints):
        names = [name for each in path for name in extension(each, x509.SubjectAlternativeName) or ()]
        if not all(_is_allowed(name, limits) for name in names):
            return False
    return _is_for_clients(issuer)


def _is_allowed(name: x509.GeneralName, limits: x509.NameConstraints) -> bool:
    permitted = [each for each in limits.permitted_subtrees or () if type(each) is type(name)]
    excluded = [each for each in limits.excluded_subtrees or () if type(each) is type(name)]
    if any(_is_within(name, subtree) for subtree in excluded):
        return False
    return not permitted or any(_is_within(name, subtree) for subtree in permitted)


def _is_within(name: x509.GeneralName, subtree: x509.GeneralName) -> bool:
    if isinstance(name, x509.IPAddress):
        return ipaddress.ip_address(str(name.value)) in subtree.value
    if isinstance(name, x509.RFC822Name) and "@" in subtree.value:
        return bool(name.value == subtree.value)
    if isinstance(name, x509.RFC822Name):
        host = name.value.rpartition("@")[2]
    elif isinstance(name, x509.UniformResourceIdentifier):
        host = urlsplit(name.value).hostname or ""
    elif isinstance(name, x509.DNSName):
        host = name.value
    else:
        return False
    # A leading dot stands for the subdomains alone.
    domain = subtree.value.lower()
    return not domain or host.lower() == domain or host.lower().endswith("." + domain.removeprefix("."))
