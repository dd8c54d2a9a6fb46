"""`apiserver cache`: shows, pauses and resumes the cachers of the server that a kubeconfig points to."""

import argparse
import base64
import http.client
import json
import os
import shutil
import ssl
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote, urlsplit

from apiserver.auth.kubeconfig import read_kubeconfig
from apiserver.cli.logs import printable
from apiserver.meta import Object

_COLUMNS = ("resource", "state", "revision", "objects", "watchers")
_TIMEOUT_SECONDS = 60
_REFRESH_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


class CommandError(Exception):
    """The message is one line, meant for the user."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    where = "default: $KUBECONFIG, or ~/.kube/config"
    parser.add_argument("--kubeconfig", metavar="FILE", help=where)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    purposes = {
        "status": "show every cacher",
        "pause": "serve a resource from storage",
        "resume": "serve it from memory again",
    }
    for name, purpose in purposes.items():
        action = actions.add_parser(name, help=purpose)
        action.add_argument("--kubeconfig", metavar="FILE", default=argparse.SUPPRESS, help=where)
        if name == "status":
            action.add_argument("--watch", "-w", action="store_true", help="keeps the table up to date until Ctrl+C")
        else:
            action.add_argument("resource", metavar="RESOURCE", help="as kubectl names it: pods, deployments.apps")


def run(options: argparse.Namespace) -> None:
    cluster, user = _current_context(options.kubeconfig)
    if options.action == "status" and options.watch:
        _follow(cluster, user)
    if options.action == "status":
        cachers = _request(cluster, user, "GET", "/debug/cachers")["items"]
    else:
        cachers = [
            _request(cluster, user, "POST", f"/debug/cachers/{quote(options.resource, safe='')}/{options.action}")
        ]
    print(_table(cachers))


def _follow(cluster: Object, user: Object) -> NoReturn:
    """On a terminal the table is redrawn in place, busiest first. Elsewhere it is printed again when it changes."""
    shown = ""
    while True:
        try:
            cachers = _request(cluster, user, "GET", "/debug/cachers")["items"]
        except CommandError as error:
            if not shown:
                raise
            table = printable(str(error))
        else:
            if sys.stdout.isatty():
                cachers.sort(key=lambda cacher: (cacher["state"] == "ready", -cacher["watchers"], -cacher["objects"]))
                cachers = cachers[: shutil.get_terminal_size().lines - 2]
            table = _table(cachers)
        if table != shown:
            print(_CLEAR_SCREEN + table if sys.stdout.isatty() else table + "\n", flush=True)
        shown = table
        time.sleep(_REFRESH_SECONDS)


def _table(cachers: list[Object]) -> str:
    rows = [[*(name.upper() for name in _COLUMNS), ""]]
    rows += [[*(str(cacher[name]) for name in _COLUMNS), printable(cacher.get("error", ""))] for cacher in cachers]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _current_context(given: str | None) -> tuple[Object, Object]:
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
    return cluster, entry("user", context.get("user"))


def _connect(cluster: Object, user: Object) -> http.client.HTTPConnection:
    url = urlsplit(cluster["server"])
    if url.scheme != "https":
        return http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT_SECONDS)
    authority = base64.b64decode(cluster.get("certificate-authority-data", "")).decode() or None
    tls = ssl.create_default_context(cafile=cluster.get("certificate-authority"), cadata=authority)
    if "client-certificate-data" in user:
        # cryptography is slow to import.
        from apiserver.auth.keys import load_identity

        blocks = [base64.b64decode(user.get(name, "")) for name in ("client-key-data", "client-certificate-data")]
        load_identity(tls, b"\n".join(blocks))
    elif "client-certificate" in user:
        tls.load_cert_chain(user["client-certificate"], user.get("client-key"), password="")
    return http.client.HTTPSConnection(url.netloc, timeout=_TIMEOUT_SECONDS, context=tls)


def _request(cluster: Object, user: Object, method: str, path: str) -> Any:
    try:
        with closing(_connect(cluster, user)) as connection:
            connection.request(
                method, path, headers={"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
            )
            response = connection.getresponse()
            body = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise CommandError(f"cannot reach {cluster['server']}: {error}") from None
    try:
        answer = json.loads(body)
    except ValueError:
        raise CommandError(f"{cluster['server']} has no /debug/cachers: it is not an apiserver") from None
    if response.status != 200:
        raise CommandError(answer.get("message", response.reason))
    return answer
