"""Real etcd processes on loopback.

with running_etcd(tmp_path) as etcd:
    config = Config(etcd=etcd.config())
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, contextmanager

from apiserver.config import EtcdConfig
from tests.support.programs import program
from tests.support.waiting import until

# Alone, a member has no election to lose, so its timeouts only delay its start.
QUICK_ALONE = ("--heartbeat-interval=5", "--election-timeout=50")
QUICK_TOGETHER = ("--heartbeat-interval=20", "--election-timeout=200")


@contextmanager
def reserved_port():
    """On Linux nobody else is given the port while the block lasts, though a server that asks for it may listen."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


class Etcd:
    """One member. It keeps its ports and its data from one start to the next."""

    def __init__(self, stack, folder, *flags, name="etcd", member="only", tls=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.program, self.member, self.flags, self.tls = program(name), member, flags, tls
        self.data, self.log = folder / f"{member}.etcd", folder / f"{member}.log"
        self.port, self.peer_port = (stack.enter_context(reserved_port()) for _ in range(2))
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.peer_url = f"http://127.0.0.1:{self.peer_port}"
        self.initial_cluster = f"{member}={self.peer_url}"
        self.process = None
        stack.callback(self.kill)

    def config(self, **settings):
        """With a prefix of its own unless one is given, so that tests can share an etcd."""
        return EtcdConfig(**{"endpoints": (self.url,), "prefix": f"/{secrets.token_hex(4)}", **settings})

    def launch(self):
        command = [
            self.program,
            *self._identity(),
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            "--logger=zap",
            "--log-level=warn",
            "--bcrypt-cost=4",
            *(QUICK_TOGETHER if "," in self.initial_cluster else QUICK_ALONE),
            *self.flags,
        ]
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def start(self):
        self.launch()
        until(self.has_leader, 60)

    def has_leader(self):
        assert self.process.poll() is None, self.log.read_text()[-2000:]
        return "leader" in self.status()

    def status(self):
        """Empty if the member does not answer."""
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls) if self.tls else None
        opener = urllib.request.build_opener(*filter(None, handlers))
        try:
            with opener.open(f"{self.url}/v3/maintenance/status", b"{}", timeout=1) as response:
                return json.load(response)
        except OSError:
            return {}

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def ctl(self, *arguments, stdin=b""):
        """Runs etcdctl, and returns what it printed."""
        command = [program("etcdctl"), f"--endpoints={self.url}", "--command-timeout=30s", *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, env={**os.environ, "ETCDCTL_API": "3"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    def restore(self, snapshot):
        """Replaces a stopped member's data."""
        shutil.rmtree(self.data)
        self.ctl("snapshot", "restore", snapshot, *self._identity())

    def _identity(self):
        return [
            f"--name={self.member}",
            f"--data-dir={self.data}",
            f"--initial-cluster={self.initial_cluster}",
            f"--initial-advertise-peer-urls={self.peer_url}",
        ]


@contextmanager
def running_etcd(folder, *flags, name="etcd", tls=None):
    """`name` is the program: "etcd" or "etcd-3.4". `tls` is a client's context, if the flags turn TLS on."""
    with ExitStack() as stack:
        etcd = Etcd(stack, folder, *flags, name=name, tls=tls)
        etcd.start()
        yield etcd


@contextmanager
def running_cluster(folder, *flags, name="etcd", size=3):
    with ExitStack() as stack:
        members = [Etcd(stack, folder, *flags, name=name, member=f"m{n}") for n in range(size)]
        for member in members:
            member.initial_cluster = ",".join(f"{each.member}={each.peer_url}" for each in members)
            member.launch()
        until(lambda: all(member.has_leader() for member in members), 60)
        yield members


@contextmanager
def running_proxy(etcd):
    """`etcd grpc-proxy` in front of a member. Gives its URL."""
    with reserved_port() as port, etcd.log.with_name("proxy.log").open("ab") as output:
        command = [etcd.program, "grpc-proxy", "start", f"--endpoints={etcd.url}", f"--listen-addr=127.0.0.1:{port}"]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=etcd.log.parent)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(is_listening, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
