"""Exits with 0 if this Python's OpenSSL compresses a client's certificate (RFC 8879) when the server lets it."""

import ssl
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.certificates import write_certificates

COMPRESSED_CERTIFICATE = 25

contexts = [ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)]
with tempfile.TemporaryDirectory() as folder:
    authority, *identity = write_certificates(Path(folder, "tls"))
    for context in contexts:
        context.load_cert_chain(*identity)
        context.load_verify_locations(authority)
        context.verify_mode = ssl.CERT_REQUIRED
received = []
contexts[1]._msg_callback = lambda connection, direction, version, record, kind, data: received.append(
    (direction, kind)
)
up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
client = contexts[0].wrap_bio(down, up, server_hostname="127.0.0.1")
server = contexts[1].wrap_bio(up, down, server_side=True)
for end in (client, server) * 3:
    with suppress(ssl.SSLWantReadError):
        end.do_handshake()
print(ssl.OPENSSL_VERSION)
sys.exit(0 if ("read", COMPRESSED_CERTIFICATE) in received else "This OpenSSL does not compress certificates.")
