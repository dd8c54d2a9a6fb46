"""Authentication by client certificate. Follows k8s.io/apiserver's pkg/authentication/request/x509."""

import hashlib
import ssl
from functools import cached_property
from typing import Any

from apiserver.auth.chains import Authorities, Chain
from apiserver.auth.handshake import finish_handshake
from apiserver.auth.identities import CREDENTIAL_ID, CredentialsError, signed_in
from apiserver.meta.users import User

# Kubernetes' own attribute for a user's uid. It is not LDAP's `UID`.
_UID = "1.3.6.1.4.1.57683.2"
_MOST_READ = 256


class ClientCertificate:
    """What a client has shown. It holds the key, and nothing else is proven."""

    def __init__(self, chain: Chain, subject: list[tuple[str, str]]) -> None:
        self.chain = chain
        self._subject = subject
        self.common_name = dict(subject).get("commonName", "")

    def user(self, authorities: Authorities, now: float) -> User | None:
        """Verifies it. Returns None if it is valid but names no user. Raises CredentialsError."""
        if not authorities.vouch_for(self.chain, now):
            raise CredentialsError
        return self._named_user

    @cached_property
    def _named_user(self) -> User | None:
        if not self.common_name:
            return None
        uids = [value for key, value in self._subject if key == _UID]
        if len(uids) > 1 or "" in uids:
            raise CredentialsError
        groups = tuple(value for key, value in self._subject if key == "organizationName")
        extra = {CREDENTIAL_ID: [f"X509SHA256={hashlib.sha256(self.chain[0]).hexdigest()}"]}
        return signed_in(User(self.common_name, groups, uids[0] if uids else "", extra))


class ClientCertificates:
    """Reads each chain once. Over HTTP/1.1 a client shows the same one again for each of its watches."""

    def __init__(self) -> None:
        self._read: dict[Chain, ClientCertificate] = {}

    def of(self, connection: ssl.SSLObject | None) -> ClientCertificate | None:
        """Call it once for a connection, when its handshake is over."""
        if connection is None or not (chain := finish_handshake(connection)):
            return None
        if chain not in self._read:
            if len(self._read) >= _MOST_READ:
                self._read.clear()
            self._read[chain] = _read(connection, chain)
        return self._read[chain]


def _read(connection: ssl.SSLObject, chain: Chain) -> ClientCertificate:
    try:
        # `cryptography` would warn of a common name of over 64 characters, which a node's often has.
        decoded: Any = connection.getpeercert()
    except (ssl.SSLError, ValueError):
        # No authority vouches for an empty chain.
        return ClientCertificate((), [])
    return ClientCertificate(chain, [attribute for part in decoded["subject"] for attribute in part])
