"""Certificates for programs on loopback that check each other's."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
LOOPBACK = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
IS_AUTHORITY = (x509.BasicConstraints(True, None), x509.KeyUsage(*[False] * 5, True, *[False] * 3))


def private_pem(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


class Certificate:
    """With its key. Without an issuer it signs itself. `days` says when it starts and ends, counted from now."""

    def __init__(self, subject, *extensions, issuer=None, days=(-1, 1), key=None, critical=()):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(subject) if isinstance(subject, str) else subject
        self.issuer = issuer
        signer = issuer or self
        start, end = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=day) for day in days)
        serial = x509.random_serial_number()
        draft = x509.CertificateBuilder(signer.subject, self.subject, self.key.public_key(), serial, start, end)
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            draft = draft.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        for extension in critical:
            draft = draft.add_extension(extension, critical=True)
        self.pem = draft.sign(signer.key, hashes.SHA256()).public_bytes(PEM)

    def chain(self):
        """What its holder sends: itself, and its issuers but for the root."""
        return self.pem + (self.issuer.chain() if self.issuer and self.issuer.issuer else b"")

    def write(self, folder, name, issuers=None):
        """The paths of its chain and of its key. `issuers` are sent in place of its own."""
        chain = self.chain() if issuers is None else b"".join(each.pem for each in (self, *issuers))
        (folder / f"{name}.crt").write_bytes(chain)
        (folder / f"{name}.key").write_bytes(private_pem(self.key))
        return folder / f"{name}.crt", folder / f"{name}.key"


def write_certificates(folder):
    """The paths of a new authority, of a certificate that serves for both ends of a connection, and of its key."""
    authority = Certificate("CN=authority", *IS_AUTHORITY)
    folder.mkdir()
    (folder / "ca.crt").write_bytes(authority.pem)
    return [folder / "ca.crt", *Certificate("CN=peer", LOOPBACK, issuer=authority).write(folder, "peer")]
