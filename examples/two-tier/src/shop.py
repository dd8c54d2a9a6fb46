"""A shop that counts its visitors in redis: `python -m shop serve`, or `python -m shop migrate VERSION`."""

import json
import os
import signal
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def redis(command):
    """The answer to one command, as text. None for a key that is not set."""
    with socket.create_connection((os.environ["REDIS_HOST"], 6379), timeout=10) as connection:
        connection.sendall(f"{command}\r\n".encode())
        lines = connection.makefile()
        first = lines.readline().strip()
        if not first or first.startswith("-"):
            raise ConnectionError(f"redis answered {first!r}")
        if first == "$-1":
            return None
        return lines.readline().strip() if first.startswith("$") else first[1:]


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            answer = redis("PING") if self.path == "/ready" else self.visit()
        except OSError as error:
            self.send_error(503, explain=str(error))
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def visit(self):
        return {"greeting": os.environ["GREETING"], "schema": redis("GET schema"), "visits": int(redis("INCR visits"))}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    match sys.argv[1:]:
        case ["serve"]:
            ThreadingHTTPServer(("", 8080), Shop).serve_forever()
        case ["migrate", version]:
            redis(f"SET schema {int(version)}")
        case _:
            sys.exit(__doc__)
