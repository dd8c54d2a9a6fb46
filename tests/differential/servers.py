"""One kept-alive connection to a server, and the objects that a run has stored there."""

import http.client
import json
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from apiserver.server import running
from apiserver.testing.thread import ServerThread
from tests.support.api import PATCH_TYPES, connection_settings
from tests.support.waiting import until
from tests.support.widgets import DEFINITIONS

NAMESPACES = "/api/v1/namespaces"

HUNG_UP = 599


class Answer(NamedTuple):
    code: int
    body: dict
    warnings: list[str]

    @property
    def ok(self):
        return self.code < 300


class Server:
    def __init__(self, kubeconfig):
        settings = connection_settings(kubeconfig)
        self._headers = {**settings["headers"], "Content-Type": "application/json"}
        address = urlsplit(settings["base_url"]).netloc
        self._connection = http.client.HTTPSConnection(address, context=settings["verify"], timeout=70)
        self._stored = []

    def close(self):
        self._connection.close()

    def send(self, method, path, body=None, headers=None):
        # As Go writes a map. kube-apiserver compares embedded JSON by its bytes, and would see a change in mere spaces.
        payload = None if body is None else json.dumps(body, separators=(",", ":"), sort_keys=True).encode()
        self.last_payload = payload and payload.decode()
        try:
            self._connection.request(method, path, payload, {**self._headers, **(headers or {})})
            response = self._connection.getresponse()
        except ConnectionError as error:  # kube-apiserver hangs up when a handler panics.
            self._connection.close()
            return Answer(HUNG_UP, {"message": repr(error)}, [])
        text = response.read().decode()
        decoded = json.loads(text) if text.startswith("{") else {"message": text}
        return Answer(response.status, decoded, response.headers.get_all("Warning", []))

    def store(self, collection, obj):
        answer = self.send("POST", collection, obj)
        if answer.ok:
            self._stored.append(f"{collection}/{obj['metadata']['name']}")
        return answer

    def patch(self, path, patch_type, body, **query):
        return self.send("PATCH", f"{path}?{urlencode(query)}", body, {"Content-Type": PATCH_TYPES[patch_type]})

    def store_by_apply(self, path, obj, manager):
        answer = self.patch(path, "apply", obj, fieldManager=manager)
        if answer.code == 201:
            self._stored.append(path)
        return answer

    @contextmanager
    def defining(self, definition, collection):
        """Serves a custom resource within the block."""
        path = f"{DEFINITIONS}/{definition['metadata']['name']}"
        created = self.send("POST", DEFINITIONS, definition)
        assert created.ok, created
        try:
            until(lambda: self.send("GET", collection).ok, 60)
            yield
        finally:
            self.send("DELETE", path)
            until(lambda: self.send("GET", path).code == 404, 60)

    @contextmanager
    def namespace(self, name):
        """Whatever is stored within the block is removed at its end, with no help from controllers."""
        try:
            created = self.store(NAMESPACES, {"metadata": {"name": name}})
            assert created.ok, created
            yield
        finally:
            while self._stored:
                self._remove(self._stored.pop())

    def _remove(self, path):
        left = self.send("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}).body
        if left.get("metadata", {}).get("finalizers"):
            self.patch(path, "merge", {"metadata": {"finalizers": None}})
        if left.get("kind") == "Namespace":
            self.send("PUT", f"{path}/finalize", {"metadata": {"name": left["metadata"]["name"]}})


def connect(kubeconfig):
    return closing(Server(kubeconfig))


@contextmanager
def our_server(config):
    """Starts it, and connects to it."""
    thread = ServerThread(running(replace(config, allow_faults=True)))
    try:
        with connect(config.kubeconfig) as server:
            yield server
    finally:
        thread.stop()
    assert not thread.server.supervisor.failures, "\n".join(map(str, thread.server.supervisor.failures))
