"""Requests to the running server that a kubeconfig points to."""

import argparse
import base64
import http.client
import json
import os
import ssl
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from apiserver.auth.kubeconfig import read_kubeconfig
from apiserver.meta import Object

_TIMEOUT_SECONDS = 60


class CommandError(Exception):
    """The message is one line, meant for the user."""


def add_kubeconfig_flag(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", default=default, help="default: $KUBECONFIG, or ~/.kube/config")


class Remote:
    def __init__(self, kubeconfig: str | None) -> None:
        self._cluster, self._user, self.namespace = _current_context(kubeconfig)

    def request(self, method: str, path: str, *, extra_seconds: float = 0) -> Any:
        """The answer's JSON. `extra_seconds` is how long the server is asked to wait. Raises CommandError."""
        server = self._cluster["server"]
        headers = {"Authorization": f"Bearer {self._user['token']}"} if "token" in self._user else {}
        try:
            with closing(_connect(self._cluster, self._user, _TIMEOUT_SECONDS + extra_seconds)) as connection:
                connection.request(method, path, headers=headers)
                response = connection.getresponse()
                body = response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise CommandError(f"cannot reach {server}: {error}") from None
        try:
            answer = json.loads(body)
        except ValueError:
            page = "/".join(urlsplit(path).path.split("/")[:3])
            raise CommandError(f"{server} has no {page}: it is not an apiserver") from None
        if response.status != 200:
            raise CommandError(answer.get("message", response.reason))
        return answer


def _current_context(given: str | None) -> tuple[Object, Object, str]:
    """Its cluster, its user and its namespace."""
    paths = [given] if given else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    files = [read_kubeconfig(Path(path).expanduser()) for path in paths if path]

    def entry(section: str, name: Any) -> Object:
        entries = (each for file in files for each in file.get(f"{section}s") or ())
        found = next((each.get(section) for each in entries if each.get("name") == name), None)
        return found if isinstance(found, dict) else {}

    context = entry("context", next((file["current-context"] for file in files if file.get("current-context")), None))
    cluster = entry("cluster", context.get("cluster"))
    if "server" not in cluster:
        raise CommandError(
            f"no current cluster in {os.pathsep.join(paths)}: set KUBECONFIG as `apiserver serve` printed it"
        )
    return cluster, entry("user", context.get("user")), context.get("namespace") or "default"


def _connect(cluster: Object, user: Object, timeout: float) -> http.client.HTTPConnection:
    url = urlsplit(cluster["server"])
    if url.scheme != "https":
        return http.client.HTTPConnection(url.netloc, timeout=timeout)
    authority = base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None
    tls = ssl.create_default_context(cafile=cluster.get("certificate-authority"), cadata=authority)
    if "client-certificate-data" in user:
        # cryptography is slow to import.
        from apiserver.auth.keys import load_identity

        blocks = [base64.b64decode(user.get(name, "")) for name in ("client-key-data", "client-certificate-data")]
        load_identity(tls, b"\n".join(blocks))
    elif "client-certificate" in user:
        tls.load_cert_chain(user["client-certificate"], user.get("client-key"), password="")
    return http.client.HTTPSConnection(url.netloc, timeout=timeout, context=tls)
