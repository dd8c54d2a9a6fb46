"""`apiserver serve` in a process of its own, for tests that kill or freeze it."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.etcd import reserved_port

CHECKOUT = Path(__file__).parents[2]


class ServerProcess:
    """Speaks plain HTTP, and keeps its port from one start to the next."""

    def __init__(self, port, log, flags, module):
        self.url, self.log, self.process = f"http://127.0.0.1:{port}", log, None
        self.port = port
        options = ["--plain-http", f"--port={port}", f"--kubeconfig={log.with_suffix('.kubeconfig')}"]
        self._command = [sys.executable, "-m", *module, "serve", *options, *flags]

    def launch(self):
        # A killed server cannot remove its temporary folder, so that goes beside the log.
        environment = {**os.environ, "TMPDIR": str(self.log.parent)}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=log, cwd=CHECKOUT, env=environment
            )

    async def start(self):
        self.launch()
        greeting = await asyncio.to_thread(self.process.stdout.readline)
        assert b"ready" in greeting, self.log.read_text()[-2000:]

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@contextmanager
def server_process(log, *flags, module=("apiserver",)):
    """Not yet started. It is killed when the block ends."""
    with reserved_port() as port:
        server = ServerProcess(port, log, flags, module)
        try:
            yield server
        finally:
            server.kill()
