"""A client for HTTP-level tests. It knows only a kubeconfig, so it talks to kube-apiserver just as well."""

import asyncio
import base64
import json
import secrets
import ssl
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager

import httpx
import yaml

from tests.support.programs import program

PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",
}
TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


def connection_settings(kubeconfig):
    """Arguments for an httpx client, from a kubeconfig with one cluster and one user."""
    config = yaml.safe_load(kubeconfig.read_text())
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    authority = base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority or "certificate-authority" in cluster:
        tls.load_verify_locations(cafile=cluster.get("certificate-authority"), cadata=authority)
    headers = {"User-Agent": "tests", **({"Authorization": f"Bearer {user['token']}"} if "token" in user else {})}
    return {"base_url": cluster["server"], "verify": tls, "headers": headers, "timeout": 30, "trust_env": False}


class Api:
    """`{ns}` in a path, a query or a body stands for the test's own namespace, which is also a unique word.

    Each verb returns the decoded answer. It asserts success, or else the status given as `expect`.
    Other keywords go into the query. `last` is the latest response.
    """

    def __init__(self, kubeconfig, http, stack):
        self.kubeconfig, self.http, self._stack = kubeconfig, http, stack
        self.ns = f"test{secrets.token_hex(4)}"

    def fill(self, text):
        return text.replace("{ns}", self.ns)

    def _parameters(self, query):
        return {key.rstrip("_"): self.fill(str(value)) for key, value in query.items()}

    async def request(self, method, path, body=None, *, expect=None, headers=None, **query):
        if body is not None and not isinstance(body, bytes):
            body = self.fill(body if isinstance(body, str) else json.dumps(body)).encode()
        headers = {**({"Content-Type": "application/json"} if body is not None else {}), **(headers or {})}
        self.last = response = await self.http.request(
            method, self.fill(path), content=body, headers=headers, params=self._parameters(query) or None
        )
        assert response.status_code == expect if expect else response.is_success, (response, response.text)
        return (
            response.json() if "json" in response.headers.get("Content-Type", "") and response.text else response.text
        )

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def post(self, path, body, **options):
        return await self.request("POST", path, body, **options)

    async def put(self, path, body, **options):
        return await self.request("PUT", path, body, **options)

    async def delete(self, path, body=None, **options):
        return await self.request("DELETE", path, body, **options)

    async def patch(self, path, body, kind="merge", *, headers=None, **options):
        headers = {"Content-Type": PATCH_TYPES[kind], **(headers or {})}
        return await self.request("PATCH", path, body, headers=headers, **options)

    async def watch(self, path, *, headers=None, **query):
        parameters = self._parameters({"watch": "true", **query})
        response = await self._stack.enter_async_context(
            self.http.stream("GET", self.fill(path), params=parameters, headers=headers)
        )
        assert response.status_code == 200, await response.aread()
        return Events(response)

    async def kubectl(self, *arguments, stdin="", check=True):
        """Its output, or with `check=False` the finished process."""
        cache = self.kubeconfig.parent / f"cache-{self.ns}"
        command = [program("kubectl"), "--kubeconfig", self.kubeconfig, "--cache-dir", cache, "-n", self.ns]
        done = await asyncio.to_thread(
            subprocess.run,
            [*command, *map(self.fill, arguments)],
            input=self.fill(stdin),
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout if check else done


class Events:
    def __init__(self, response):
        self.response, self._lines = response, response.aiter_lines()

    async def next(self):
        """The next event, or None once the stream has ended."""
        line = await anext(self._lines, None)
        return line and json.loads(line)

    async def take(self, count):
        """The next events, each as its type and its object's name."""
        events = [await self.next() for _ in range(count)]
        return [(event["type"], event["object"]["metadata"].get("name")) for event in events]


@asynccontextmanager
async def connected(kubeconfig):
    """A client with a new namespace of its own."""
    async with httpx.AsyncClient(**connection_settings(kubeconfig)) as http, AsyncExitStack() as stack:
        api = Api(kubeconfig, http, stack)
        await api.post("/api/v1/namespaces", {"metadata": {"name": api.ns}})
        yield api


def causes(status):
    """A refusal's fields, each with its reason less the common prefix: {"spec.replicas": "Invalid"}."""
    return {cause["field"]: cause["reason"].removeprefix("FieldValue") for cause in status["details"]["causes"]}
