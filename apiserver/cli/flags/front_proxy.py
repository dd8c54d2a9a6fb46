"""A front proxy before this server, and this server as the front proxy of extension servers."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path
from apiserver.config import RequestHeaderConfig, StartupError

# Each is a field of RequestHeaderConfig, and a flag after `--requestheader-`.
_LISTS = {
    "allowed_names": "the common names that a proxy may have (default: any)",
    "username_headers": "such as X-Remote-User",
    "uid_headers": "such as X-Remote-Uid",
    "group_headers": "such as X-Remote-Group",
    "extra_headers_prefix": "such as X-Remote-Extra-",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("front proxies").add_argument
    file: dict[str, Any] = {"type": absolute_path, "metavar": "FILE"}
    add("--requestheader-client-ca-file", **file, help="the CA of proxies that pass their users in headers")
    for name, description in _LISTS.items():
        add(f"--requestheader-{name.replace('_', '-')}", action="append", metavar="NAME,...", help=description)
    add("--proxy-client-cert-file", **file, help="the client certificate for extension servers (default: a new one)")
    add("--proxy-client-key-file", **file, help="that certificate's key")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    if bool(options.proxy_client_cert_file) != bool(options.proxy_client_key_file):
        raise StartupError("--proxy-client-cert-file and --proxy-client-key-file go together")
    lists = {name: _items(name, getattr(options, f"requestheader_{name}")) for name in _LISTS}
    if lists["uid_headers"] and "x-remote-uid" not in map(str.lower, lists["uid_headers"]):
        raise StartupError("--requestheader-uid-headers must have X-Remote-Uid, which extension servers are sent")
    # As on kube-apiserver, the lists have no effect without --requestheader-client-ca-file.
    authority = options.requestheader_client_ca_file
    return {
        "request_header": RequestHeaderConfig(client_ca_file=authority, **lists) if authority else None,
        "proxy_client_cert_file": options.proxy_client_cert_file,
        "proxy_client_key_file": options.proxy_client_key_file,
    }


def _items(name: str, values: list[str] | None) -> tuple[str, ...]:
    items = tuple(item.strip() for value in values or () if value for item in value.split(","))
    if "" in items:
        raise StartupError(f"--requestheader-{name.replace('_', '-')} has an empty item")
    return items
