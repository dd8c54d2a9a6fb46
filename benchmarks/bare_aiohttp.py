"""aiohttp's low-level server with nothing behind it, which is the limit of what a GET can cost here.

It has the server's event loop, kind of TLS key and garbage collector settings. Every answer is the file `body` of the
folder that it is given, and it writes its port there once it listens.
"""

import asyncio
import gc
import ssl
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import uvloop
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def tls_context(file):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=bare"),
        datetime.now(UTC),
    )
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    certificate = draft.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


async def serve(folder):
    body = (folder / "body").read_bytes()

    async def answer(request):
        return web.Response(body=body, content_type="application/json")

    protocol, tls = web.Server(answer, access_log=None), tls_context(folder / "identity.pem")
    server = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0, ssl=tls)
    # Until a block this large has been freed, glibc maps and unmaps memory for each of uvloop's TLS reads.
    # The real server has freed such blocks by the time it has started.
    bytes(1 << 20)
    gc.freeze()
    gc.set_threshold(10_000)
    (folder / "port").write_text(str(server.sockets[0].getsockname()[1]))
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1])))
