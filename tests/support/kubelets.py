"""A server with two pods that a test can watch: `near` on its own kubelet, and `far` behind a real one's API."""

import asyncio
import hashlib
import os
import re
import socket
import ssl
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial

import httpx

from apiserver.config import Config, RealNodesConfig
from apiserver.machines.container_log import ContainerLog
from apiserver.meta import errors
from apiserver.server import running
from apiserver.streams.pipes import SocketPipe, splice
from tests.support.certificates import write_certificates
from tests.support.objects import pod
from tests.support.programs import program

SPDY_ONLY = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false", "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false"}
BLOCK = bytes(range(256)) * 256


class Programs:
    """A Kubelet whose commands are its methods."""

    def __init__(self):
        self.log = ContainerLog()
        self.ports = {}
        self.written = 0
        self.digests = []
        self.events = defaultdict(asyncio.Event)

    def has_node(self, name):
        return name == "own"

    async def logs(self, pod, container, options):
        if options.previous:
            raise errors.bad_request("previous terminated container not found")
        return self.log.read(options)

    async def exec(self, pod, container, command):
        if command[0] == "refuse":
            raise errors.internal("container not found")
        return partial(getattr(self, command[0]), *command[1:])

    async def attach(self, pod, container):
        return self.cat

    async def open_port(self, pod, port):
        if port not in self.ports:
            raise errors.unavailable("connection refused")
        return socket.create_connection(("127.0.0.1", self.ports[port]))

    dial = open_port

    async def say(self, out, error, code, stdio):
        await stdio.stdout(out.encode())
        await stdio.stderr(error.encode())
        return int(code)

    async def fail(self, stdio):
        raise errors.internal("executable file not found")

    async def cat(self, stdio):
        async for data in stdio.stdin:
            await stdio.stdout(data)
        return 0

    async def size(self, stdio):
        await stdio.stdout("{}x{}".format(*await anext(stdio.resizes)).encode())
        return 0

    async def digest(self, stdio):
        """Reads nothing until the test says so."""
        await self.events["read"].wait()
        self.digests.append(hashlib.sha256(b"".join([data async for data in stdio.stdin])).digest())
        return 0

    async def flood(self, blocks, stdio):
        try:
            for _ in range(int(blocks)):
                await stdio.stdout(BLOCK)
                self.written += len(BLOCK)
        finally:
            self.events["flood ended"].set()
        return 0


class Cluster:
    def __init__(self, server, kubeconfig, programs):
        self.server = server
        self.client = server.context.client
        self.kubeconfig = kubeconfig
        self.programs = programs
        self.tls = ssl.create_default_context(cadata=server.credentials.authority_pem.decode())
        self.headers = {"Authorization": f"Bearer {server.credentials.admin_token}"}
        self.http = httpx.AsyncClient(
            base_url=server.url, verify=self.tls, headers=self.headers, trust_env=False, timeout=30
        )
        # The head of each request that reached the far kubelet.
        self.far_requests = []

    async def add_pod(self, name, node, **spec):
        manifest = pod(name, nodeName=node, **spec)
        manifest["metadata"]["namespace"] = "default"
        created = await self.client.create("pods", manifest)
        return await self.client.update_status("pods", created, {**created["status"], "phase": "Running"})

    async def add_node(self, name, port, labels=None):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        }
        await self.client.create("nodes", {"metadata": {"name": name, "labels": labels or {}}, "status": status})

    async def start_kubectl(self, *arguments, environment=None):
        return await asyncio.create_subprocess_exec(
            program("kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.kubeconfig.parent / 'cache'}",
            *arguments,
            env={**os.environ, **(environment or {})},
            **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
        )

    async def kubectl(self, *arguments, stdin=b"", environment=None):
        process = await self.start_kubectl(*arguments, environment=environment)
        out, error = await process.communicate(stdin)
        return process.returncode, out, error.decode()

    async def serve_as_kubelet(self, reader, writer):
        """Passes a request in a kubelet's terms on to the pod `near`."""
        with closing(SocketPipe(reader, writer)) as caller:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            self.far_requests.append(head)
            method, route, query, rest = re.match(r"(\w+) /(\w+)/default/far[^? ]*(\S*) (.*)", head, re.S).groups()
            for theirs, ours in {"input": "stdin", "output": "stdout", "error": "stderr", "port": "ports"}.items():
                query = query.replace(f"{theirs}=", f"{ours}=")
            subresource = "log" if route == "containerLogs" else route.lower()
            rest = rest.replace("\r\n", f"\r\nAuthorization: {self.headers['Authorization']}\r\n", 1)
            url = httpx.URL(self.server.url)
            with closing(SocketPipe(*await asyncio.open_connection(url.host, url.port, ssl=self.tls))) as near:
                await near.write(f"{method} /api/v1/namespaces/default/pods/near/{subresource}{query} {rest}".encode())
                await splice(caller, near, patience=0.1)


@asynccontextmanager
async def cluster_with_kubelets(folder, **settings):
    """The far kubelet demands a client certificate. Settings replace those of the Config."""
    authority, certificate, key = write_certificates(folder / "kubelet")
    real_nodes = RealNodesConfig(ca_file=authority, cert_file=certificate, key_file=key)
    config = Config(**{"kubeconfig": folder / "kubeconfig", "real_nodes": real_nodes, **settings})
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(certificate, key)
    async with AsyncExitStack() as stack:
        relays = await stack.enter_async_context(asyncio.TaskGroup())
        server = await stack.enter_async_context(running(config))
        server.machines.kubelet = Programs()
        cluster = Cluster(server, config.kubeconfig, server.machines.kubelet)
        await stack.enter_async_context(cluster.http)

        def relay(reader, writer):
            relays.create_task(cluster.serve_as_kubelet(reader, writer))

        kubelet = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=tls)
        stack.callback(kubelet.close)
        cluster.kubelet_port = kubelet.sockets[0].getsockname()[1]
        await cluster.add_node("real", cluster.kubelet_port)
        await cluster.add_pod("near", "own")
        await cluster.add_pod("far", "real")
        yield cluster
