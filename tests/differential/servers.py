"""One kept-alive connection to a server, and the objects that a run has stored there."""

import http.client
import json
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.api import PATCH_TYPES, connection_settings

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
        payload = None if body is None else json.dumps(body).encode()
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
            self.send("PATCH", path, {"metadata": {"finalizers": None}}, {"Content-Type": PATCH_TYPES["merge"]})
        if left.get("kind") == "Namespace":
            self.send("PUT", f"{path}/finalize", {"metadata": {"name": left["metadata"]["name"]}})


def connect(kubeconfig):
    return closing(Server(kubeconfig))
