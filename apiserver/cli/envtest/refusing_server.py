"""If the reason why the server cannot start can be printed nowhere, this answers each API request with it.

Exiting would leave only envtest's "timeout waiting for process". envtest also hides the errors of its wait for the
namespace `default`, so that wait is let through.
"""

import json
import socket
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_NAMESPACES = {"name": "namespaces", "kind": "Namespace", "namespaced": False, "verbs": ["get"]}
_ASKED_AT_START: dict[str, object] = {
    "/healthz": "ok",
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [_NAMESPACES]},
    "/api/v1/namespaces/default": {"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "default"}},
}


def refuse_every_request(host: str, port: int, certificate: Path, key: Path, reason: str) -> None:
    """Until a signal ends the process. Raises OSError."""
    refusal = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 501, "message": reason}
    pages = dict(_ASKED_AT_START)

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            self.rfile.read(int(self.headers.get("Content-Length") or 0))
            path = self.path.partition("?")[0]
            page = pages.get(path) if self.command == "GET" else None
            if path == "/api/v1/namespaces/default":
                # The wait is over. With our short discovery, a client would only say that its kind is unknown.
                pages.clear()
            body = json.dumps(page or refusal).encode()
            self.send_response(200 if page else 501)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            # Discovery drops the message of a Status.
            self.send_header("Warning", f"299 - {json.dumps(reason)}")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Server((host, port), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.serve_forever()
