import socketserver
import threading

import pytest

from tests.support.objects import pod


def shout(call):
    """Repeats a line in capitals: its last argument, or else its input. Its first argument is its exit code."""
    _, code, *words = call.argv
    line = words[0].encode() if words else call.stdin.readline()
    call.stdout.write(line.upper())
    call.stderr.write(b"done\n")
    return int(code)


class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.readline())


@pytest.fixture
def shell(apiserver):
    """A running pod whose log ends with "ready", whose command is `shout`, and whose port 7 echoes a line."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as echo:
        threading.Thread(target=echo.serve_forever, args=(0.02,)).start()
        try:
            apiserver.script(name="shell", logs="starting\nready\n", on_exec=shout, ports={7: echo.server_address[1]})
            apiserver.apply(pod("shell"))
            apiserver.wait_for("pods", "shell", "Ready")
            yield
        finally:
            echo.shutdown()


@pytest.fixture(autouse=True)
def unoptimised_go(monkeypatch):
    """A first run compiles Kubernetes' libraries, which takes half as long so. All programs share what is compiled."""
    monkeypatch.setenv("GOFLAGS", "-buildvcs=false '-gcflags=all=-N -l -dwarf=false' -ldflags=-w")
