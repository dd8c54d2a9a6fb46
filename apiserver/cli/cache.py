"""`apiserver cache`: shows, pauses and resumes the cachers of the server that a kubeconfig points to."""

import argparse
import shutil
import sys
import time
from typing import NoReturn
from urllib.parse import quote

from apiserver.cli.logs import printable
from apiserver.cli.remote import CommandError, Remote, add_kubeconfig_flag
from apiserver.meta import Object

_COLUMNS = ("resource", "state", "revision", "objects", "watchers")
_REFRESH_SECONDS = 0.5
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add_kubeconfig_flag(parser)
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    purposes = {
        "status": "show every cacher",
        "pause": "serve a resource from storage",
        "resume": "serve it from memory again",
    }
    for name, purpose in purposes.items():
        action = actions.add_parser(name, help=purpose)
        add_kubeconfig_flag(action, argparse.SUPPRESS)
        if name == "status":
            action.add_argument("--watch", "-w", action="store_true", help="keeps the table up to date until Ctrl+C")
        else:
            action.add_argument("resource", metavar="RESOURCE", help="as kubectl names it: pods, deployments.apps")


def run(options: argparse.Namespace) -> None:
    remote = Remote(options.kubeconfig)
    if options.action == "status" and options.watch:
        _follow(remote)
    if options.action == "status":
        cachers = remote.request("GET", "/debug/cachers")["items"]
    else:
        cachers = [remote.request("POST", f"/debug/cachers/{quote(options.resource, safe='')}/{options.action}")]
    print(_table(cachers))


def _follow(remote: Remote) -> NoReturn:
    """On a terminal the table is redrawn in place, busiest first. Elsewhere it is printed again when it changes."""
    shown = ""
    while True:
        try:
            cachers = remote.request("GET", "/debug/cachers")["items"]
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
