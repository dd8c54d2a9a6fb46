"""The `etcd` of an envtest folder. It stores nothing, and answers only the health check.

It is run as a plain script, and imports as little as it can, because envtest waits for it.
"""

import socket
import sys

_FLAG = "--listen-client-urls=http://"
_HEALTHY = b'HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{"health":"true"}'
_REFUSED = b"HTTP/1.1 501 Not Implemented\r\nConnection: close\r\n\r\nThis stand-in for etcd answers only /health.\n"
# Nothing is stored and there are no peers, so these have nothing to change.
_IDLE_FLAGS = ("--advertise-client-urls", "--listen-peer-urls", "--data-dir", "--unsafe-no-fsync")
# These are rejected. Nothing enforces the limit here, so a test of it would prove nothing.
_LIMITS = ("--max-request-bytes",)


def main(arguments: list[str]) -> None:
    address = ""
    for argument in arguments:
        name = argument.partition("=")[0]
        if argument.startswith(_FLAG):
            address = argument.removeprefix(_FLAG)
        elif name in _LIMITS:
            _tell(f"cannot start as etcd: {name} is not supported, since nothing is stored there", is_refusal=True)
            sys.exit(1)
        elif name not in _IDLE_FLAGS:
            _tell(f"warning: etcd's {name!a} has no effect, since its stand-in stores nothing")
    host, _, port = address.rstrip("/").rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        _tell(f"cannot start as etcd: it needs {_FLAG}HOST:PORT, where it can listen: {error!a}", is_refusal=True)
        sys.exit(1)
    while True:
        _answer(listener.accept()[0])


def _tell(text: str, *, is_refusal: bool = False) -> None:
    import runpy
    from pathlib import Path

    output = runpy.run_path(str(Path(__file__).with_name("output.py")))["Output"]()
    output.tell(f"apiserver: {text}", is_refusal=is_refusal)


def _answer(connection: socket.socket) -> None:
    with connection:
        connection.settimeout(1)
        try:
            is_health_check = connection.recv(4096).startswith(b"GET /health")
            connection.sendall(_HEALTHY if is_health_check else _REFUSED)
        except OSError:
            pass  # The client has left, or never spoke.


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
