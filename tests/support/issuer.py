"""An OpenID Connect issuer on loopback."""

import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.certificates import write_certificates


@contextmanager
def serving_json(folder, answer, asks_for_certificate=False):
    """Yields its URL and its authority's file. `answer(request, body)` gives a status and a document, in a thread."""
    authority, certificate, key = write_certificates(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    if asks_for_certificate:
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_verify_locations(authority)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            status, document = answer(
                self, json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "0")
            )
            body = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = respond  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        # A caller that distrusts the certificate, or gives up waiting, is no fault of the test.
        server.handle_error = lambda *arguments: None
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", authority
        finally:
            server.shutdown()
            thread.join()


class Issuer:
    def __init__(self):
        self.url = ""
        self.authority = None
        self.rotate()

    def rotate(self):
        self.key = ec.generate_private_key(ec.SECP256R1())

    def token(self, key=None, **changes):
        """A claim that is None is left out."""
        claims = {"iss": self.url, "aud": "api", "exp": int(time.time()) + 600, "email": "ada@a.test", **changes}
        payload = json.dumps({name: value for name, value in claims.items() if value is not None})
        return jwt.api_jws.encode(payload.encode(), key or self.key, "ES256")

    def answer(self, request, body):
        if request.path == "/keys":
            return 200, {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)]}
        return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}


@contextmanager
def serving_issuer(folder):
    issuer = Issuer()
    with serving_json(folder, issuer.answer) as (issuer.url, issuer.authority):
        yield issuer
