"""Sends 100 MB each way through exec and port-forward, and prints what that costs the server. Linux only.

python -m benchmarks.streams
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.kubelets import SPDY_ONLY
from tests.support.programs import program

MEGABYTES = 100
BLOCK = bytes(1_000_000)
ECHO = """
import socket
with socket.create_server(("127.0.0.1", 7777)) as server:
    print("listening", flush=True)
    while True:
        with server.accept()[0] as peer:
            while data := peer.recv(65536):
                peer.sendall(data)
"""


@contextmanager
def started(*command, environment=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env={**os.environ, **(environment or {})}, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def echo(writer, reader):
    """The reader starts late, so that whatever the server lets in has to wait somewhere."""

    def send():
        for _ in range(MEGABYTES):
            writer.write(BLOCK)
        writer.flush()

    sender = threading.Thread(target=send)
    sender.start()
    time.sleep(2)
    for _ in range(MEGABYTES):
        assert reader.read(len(BLOCK)) == BLOCK
    sender.join()


def through_exec(kubectl, transport):
    with started(*kubectl, "exec", "-i", "echo", "--", "cat", environment=transport) as session:
        echo(session.stdin, session.stdout)


def through_port_forward(kubectl, transport):
    with started(*kubectl, "port-forward", "--address=127.0.0.1", "echo", ":7777", environment=transport) as forward:
        port = int(re.search(rb":(\d+) ->", forward.stdout.readline())[1])
        with socket.create_connection(("127.0.0.1", port)) as connection:
            echo(connection.makefile("wb"), connection.makefile("rb"))


def usage(pid):
    """The most memory that the process has held so far, in MB, and its seconds of CPU."""
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return peak, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def main(kubeconfig):
    kubectl = [program("kubectl"), f"--kubeconfig={kubeconfig}"]
    flags = ["--port=0", f"--kubeconfig={kubeconfig}", "--nodes=1", "--runtime=process"]
    with started(sys.executable, "-m", "apiserver", "serve", *flags) as server:
        server.stdout.readline()
        subprocess.run([*kubectl, "run", "echo", "--image=none", "--command", "--", sys.executable, "-c", ECHO])
        subprocess.run([*kubectl, "wait", "--for=condition=Ready", "pod/echo"], check=True)
        with started(*kubectl, "logs", "-f", "echo") as log:
            assert log.stdout.readline() == b"listening\n"
        print(f"before: peak {usage(server.pid)[0]:.1f} MB")
        for stream in (through_exec, through_port_forward):
            for name, transport in {"WebSocket": {}, "SPDY": SPDY_ONLY}.items():
                _, cpu_before = usage(server.pid)
                stream(kubectl, transport)
                peak, cpu = usage(server.pid)
                print(f"{stream.__name__} over {name}: peak {peak:.1f} MB, {cpu - cpu_before:.2f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "kubeconfig"))
