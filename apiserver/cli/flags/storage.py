"""Where objects are stored: in memory, in a folder or in etcd."""

import argparse
import os
from typing import Any

from apiserver.cli.flags.values import absolute_path, refuse_stray
from apiserver.config import EtcdConfig, StartupError

PASSWORD_VARIABLE = "APISERVER_ETCD_PASSWORD"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("storage (default: in memory)").add_argument
    add("--data-dir", type=absolute_path, metavar="DIR", help="keeps the embedded store in an SQLite file there")
    add("--etcd", metavar="URL[,URL...]", help="stores in etcd 3.4 or later")
    add("--etcd-prefix", metavar="PREFIX", help="where in etcd the keys are (default: /registry)")
    add("--etcd-cafile", type=absolute_path, metavar="FILE", help="the CA that signed etcd's certificate")
    add("--etcd-certfile", type=absolute_path, metavar="FILE", help="a client certificate for etcd")
    add("--etcd-keyfile", type=absolute_path, metavar="FILE", help="that certificate's key")
    add(
        "--etcd-user",
        metavar="NAME[:PASSWORD]",
        help=f"an etcd user; the password may come from {PASSWORD_VARIABLE}",
    )

    add("--read-only", action="store_true", help="refuses writes, and neither writes to nor compacts the store")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "etcd": _etcd_config(options),
        "data_dir": options.data_dir,
        "read_only": options.read_only,
    }


def _etcd_config(options: argparse.Namespace) -> EtcdConfig | None:
    if options.etcd is None:
        refuse_stray(options, "etcd_", "--etcd")
        return None
    if options.data_dir:
        raise StartupError("--etcd and --data-dir name two stores: give one")
    if bool(options.etcd_certfile) != bool(options.etcd_keyfile):
        raise StartupError("--etcd-certfile and --etcd-keyfile go together")
    user, _, password = (options.etcd_user or "").partition(":")
    return EtcdConfig(
        endpoints=tuple(url.strip() for url in options.etcd.split(",")),
        prefix=options.etcd_prefix or EtcdConfig.prefix,
        ca_file=options.etcd_cafile,
        cert_file=options.etcd_certfile,
        key_file=options.etcd_keyfile,
        user=user,
        password=password or os.environ.get(PASSWORD_VARIABLE, ""),
    )
