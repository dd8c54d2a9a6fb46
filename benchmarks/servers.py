"""Starts the servers that are measured, and reads what they use. Linux only."""

import ctypes
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.sources import CHECKOUT
from tests.support.api import connection_settings
from tests.support.etcd import running_etcd
from tests.support.programs import program
from tests.support.reference import child, kube_apiserver
from tests.support.waiting import until

PEER = "kube-apiserver"
BARE = "aiohttp"
TARGETS = (PEER, "embedded", "data-dir", "etcd")
# Before this release kube-apiserver does not trust etcd's progress reports, and lists past its own cache.
OLDEST_ETCD = (3, 5, 13)
_LIBC = ctypes.CDLL(None)


def process_cpu_seconds(pid):
    """Of all its threads. /proc counts only in hundredths of a second. Raises OSError if the process is gone."""
    clock = ctypes.c_int()
    if _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)


@dataclass
class Running:
    name: str
    kubeconfig: Path | None
    http: httpx.Client
    # The server's process first, then its etcd's.
    pids: list[int]
    start_seconds: float

    def cpu_seconds(self, *, only_etcd=False):
        return sum(map(process_cpu_seconds, self.pids[only_etcd:]))

    def megabytes(self):
        """Of the server's own process."""
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.pids[0]}/status").read_text())[1]) / 1024

    def call(self, method, path, **options):
        return self.http.request(method, path, **options).raise_for_status().json()


def require_recent_etcd():
    output = subprocess.run([program("etcd"), "--version"], capture_output=True, text=True, check=True).stdout
    version = tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", output).groups()))
    if version < OLDEST_ETCD:
        sys.exit(
            f"etcd {'.'.join(map(str, version))} would be unfair to kube-apiserver: 3.5.13 or later is needed.\n"
            "Debian 13 has one (package etcd-server), and so do etcd's own releases. Put it in KUBE_BIN."
        )


@contextmanager
def started(name, folder, etcd=None, flags=(), source=CHECKOUT):
    """The time to start is the server's own: its etcd is already up. `flags` are for ours, and override the usual."""
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        if name in (PEER, "etcd") and not etcd:
            etcd = stack.enter_context(
                running_etcd(folder / "etcd", "--heartbeat-interval=100", "--election-timeout=1000")
            )
        began = time.perf_counter()
        if name == PEER:
            kubeconfig = stack.enter_context(kube_apiserver(folder, etcd_url=etcd.url))
            pid = int((folder / "kube-apiserver.pid").read_text())
        else:
            kubeconfig = folder / "kubeconfig"
            store = {"etcd": etcd and [f"--etcd={etcd.url}"], "data-dir": [f"--data-dir={folder}/data"]}.get(name, [])
            command = source.python("-m", "apiserver", "serve", "--port=0", "--controllers=none", *store)
            process = stack.enter_context(child([*command, *flags, f"--kubeconfig={kubeconfig}"], folder / "log"))
            until(lambda: kubeconfig.exists() or process.poll() is not None)
            assert process.poll() is None, (folder / "log").read_text()
            pid = process.pid
        seconds = time.perf_counter() - began
        http = stack.enter_context(httpx.Client(**{**connection_settings(kubeconfig), "timeout": 120}))
        yield Running(source.label(name), kubeconfig, http, [pid, *([etcd.process.pid] if etcd else [])], seconds)


@contextmanager
def started_bare(folder, body):
    """aiohttp alone, which gives `body` to every request."""
    folder.mkdir(parents=True)
    (folder / "body").write_bytes(body)
    port = folder / "port"
    with child(CHECKOUT.python("-m", "benchmarks.bare_aiohttp", folder), folder / "log") as process:
        url = f"https://127.0.0.1:{until(lambda: port.exists() and port.read_text())}"
        headers = {"Authorization": f"Bearer {'x' * 43}"}
        with httpx.Client(base_url=url, headers=headers, verify=False, trust_env=False) as http:
            yield Running(BARE, None, http, [process.pid], 0)
