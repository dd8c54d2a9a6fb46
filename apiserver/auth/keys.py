"""The keys that sign and verify service accounts' tokens: RSA or ECDSA, given as files or made by the server."""

import base64
import hashlib
import re
import ssl
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509 import load_pem_x509_certificate

from apiserver.config import StartupError
from apiserver.files import read_pem

PrivateKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_ALGORITHMS_BY_CURVE = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z ]+)-----.*?-----END \1-----", re.DOTALL)


class PublicKey(NamedTuple):
    key: ec.EllipticCurvePublicKey | rsa.RSAPublicKey
    algorithm: str
    id: str

    @classmethod
    def of(cls, key: object) -> "PublicKey":
        """Raises ValueError."""
        if isinstance(key, rsa.RSAPublicKey):
            algorithm = "RS256"
        elif isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _ALGORITHMS_BY_CURVE:
            algorithm = _ALGORITHMS_BY_CURVE[key.curve.name]
        else:
            raise ValueError("a key must be RSA, or ECDSA on P-256, P-384 or P-521")
        # Derived as upstream derives it, so that both name the same key alike.
        encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
        return cls(key, algorithm, base64.urlsafe_b64encode(hashlib.sha256(encoded).digest()).decode().rstrip("="))


class AccountKeys:
    def __init__(self, signing: PrivateKey | None = None, others: Sequence[PublicKey] = ()) -> None:
        """Without a signing key, one is made when it is first needed. The `others` only verify."""
        self._given = signing
        self._others = others

    @cached_property
    def private(self) -> PrivateKey:
        return self._given or new_key()

    @cached_property
    def own(self) -> PublicKey:
        return PublicKey.of(self.private.public_key())

    @cached_property
    def public(self) -> list[PublicKey]:
        return list({key.id: key for key in (self.own, *self._others)}.values())


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key: PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def load_identity(context: ssl.SSLContext, key_and_certificates_pem: bytes) -> None:
    """The ssl module loads a key from a file only."""
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder, "chain.pem")
        chain.write_bytes(key_and_certificates_pem)
        context.load_cert_chain(chain, password="")


def read_signing_key(path: Path) -> PrivateKey:
    """Raises StartupError."""
    try:
        key = _private_key(read_pem(path))
        PublicKey.of(key.public_key())
    except ValueError as error:
        raise StartupError(f"{path} cannot sign tokens: {error}") from None
    return key


def read_public_keys(path: Path) -> list[PublicKey]:
    """The file may hold any number of public keys, private keys and certificates. Raises StartupError."""
    keys = []
    try:
        for block in _PEM_BLOCK.finditer(read_pem(path)):
            if block[1].endswith(b"PUBLIC KEY"):
                keys.append(PublicKey.of(serialization.load_pem_public_key(block[0])))
            elif block[1].endswith(b"PRIVATE KEY"):
                keys.append(PublicKey.of(_private_key(block[0]).public_key()))
            elif block[1] == b"CERTIFICATE":
                keys.append(PublicKey.of(load_pem_x509_certificate(block[0]).public_key()))
        if not keys:
            raise ValueError("it holds no key in PEM")
    except (ValueError, UnsupportedAlgorithm) as error:
        raise StartupError(f"{path} cannot verify tokens: {error}") from None
    return keys


def _private_key(pem: bytes) -> PrivateKey:
    try:
        # The operator's own key is trusted, and to test its primes would take longer than the rest of the start.
        key = serialization.load_pem_private_key(pem, password=None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("it holds no private key in PEM without a password") from None
    if not isinstance(key, PrivateKey):
        raise ValueError("a key must be RSA or ECDSA")
    return key
