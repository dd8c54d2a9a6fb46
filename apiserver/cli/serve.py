"""`apiserver serve`: flags to a Config, and a server until a signal ends it."""

import argparse
import asyncio
import os
import re
import shlex
import signal
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apiserver.cli import logs, real_nodes, sign_in, startup
from apiserver.config import Config, EtcdConfig, StartupError, as_full_cluster
from apiserver.manifests.documents import read_items
from apiserver.node.descriptions import node_settings

if TYPE_CHECKING:
    from apiserver.server import Server

PASSWORD_VARIABLE = "APISERVER_ETCD_PASSWORD"


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _nodes(text: str) -> int | Path:
    if text.isascii() and text.isdigit():
        return int(text)
    if not _path(text).exists():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, nor a file")
    return _path(text)


def _node_settings(nodes: int | Path) -> dict[str, Any]:
    if isinstance(nodes, int):
        return {"nodes": nodes}
    described = read_items(nodes)
    if not described:
        raise StartupError(f"{nodes}: the file describes no node")
    return node_settings(described)


def _service(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([a-z0-9-]+/[a-z0-9-]+)=(https?://[^/\s]+\S*)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAMESPACE/NAME=https://HOST:PORT")
    return found[1], found[2]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add = parser.add_argument_group("listening").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=_port, default=6443, help="0 takes a free one (default: %(default)s)")
    add(
        "--kubeconfig",
        type=_path,
        metavar="FILE",
        help="written once ready; its other clusters are kept (default: a temporary file)",
    )
    add(
        "--cert-dir",
        type=_path,
        metavar="DIR",
        help="keeps the certificate authority and the admin token across restarts",
    )
    add(
        "--tls-san",
        action="append",
        default=[],
        metavar="NAME",
        help="another name for the certificate; repeatable",
    )
    add("--plain-http", action="store_true", help="no TLS and no sign-in, on loopback only")

    add = parser.add_argument_group("storage (default: in memory)").add_argument
    add("--data-dir", type=_path, metavar="DIR", help="keeps the embedded store in an SQLite file there")
    add("--etcd", metavar="URL[,URL...]", help="stores in etcd 3.4 or later")
    add("--etcd-prefix", metavar="PREFIX", help="where in etcd the keys are (default: /registry)")
    add("--etcd-cafile", type=_path, metavar="FILE", help="the authority that signed etcd's certificate")
    add("--etcd-certfile", type=_path, metavar="FILE", help="a client certificate for etcd")
    add("--etcd-keyfile", type=_path, metavar="FILE", help="that certificate's key")
    add(
        "--etcd-user",
        metavar="NAME[:PASSWORD]",
        help=f"an etcd user; the password may come from {PASSWORD_VARIABLE}",
    )

    add("--read-only", action="store_true", help="refuses writes, and neither writes to nor compacts the store")

    add = parser.add_argument_group("behaviour").add_argument
    add(
        "--service-cluster-ip-range",
        default=Config.service_cluster_ip_range,
        metavar="CIDR[,CIDR]",
        help="where Service addresses come from (default: %(default)s)",
    )
    add(
        "--service-account-admission",
        action="store_true",
        help="gives pods their service account and its token volume, as a full cluster does",
    )
    add(
        "--service",
        type=_service,
        action="append",
        default=[],
        metavar="NAMESPACE/NAME=URL",
        help="where webhooks that name this Service are reached; repeatable",
    )
    add(
        "--unready",
        choices=["fallback", "reject"],
        default="fallback",
        help="while a cacher is not ready: read from storage, or answer 429 (default: %(default)s)",
    )
    add(
        "--load",
        type=_path,
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder of manifests to apply at start; repeatable",
    )
    add("--allow-faults", action="store_true", help="lets clients inject faults through /debug/faults")
    add("--log-format", choices=["text", "json"], default="text", help="(default: %(default)s)")
    add("--log-requests", action="store_true", help="logs a line for every request")
    add(
        "--controllers",
        default="default",
        metavar="none|default|all|NAME,...",
        help="which controllers run; -NAME leaves one out (default: housekeeping, and workloads with --nodes)",
    )
    add(
        "--full-cluster",
        action="store_true",
        help="as kind: three nodes, all controllers, service account admission, a default StorageClass",
    )
    add(
        "--nodes",
        type=_nodes,
        default=0,
        metavar="N|FILE",
        help="adds simulated nodes: so many, or those whose labels, taints and capacity a YAML or JSON file lists",
    )
    add(
        "--scripts",
        type=_path,
        action="append",
        default=[],
        metavar="FILE",
        help="says what simulated containers do; repeatable",
    )
    add(
        "--runtime",
        choices=["simulated", "process"],
        default="simulated",
        help="with process, a container's command really runs on this machine (default: %(default)s)",
    )
    sign_in.add_arguments(parser)
    real_nodes.add_arguments(parser)

    add = parser.add_argument_group("audit").add_argument
    add("--audit-policy-file", type=_path, metavar="FILE", help="an audit.k8s.io/v1 Policy: what is recorded")
    add("--audit-log-path", default="", metavar="FILE", help="where the events go; - is standard output")
    add("--audit-log-format", choices=["json", "legacy"], default="json", help="(default: %(default)s)")
    add("--audit-log-maxsize", type=_count, default=0, metavar="MB", help="rotates the log at this size (default: 100)")
    add("--audit-log-maxbackup", type=_count, default=0, metavar="N", help="rotated files to keep (default: all)")
    add("--audit-log-maxage", type=_count, default=0, metavar="DAYS", help="how long to keep them (default: for ever)")

    add = parser.add_argument_group("flow control").add_argument
    add(
        "--enable-priority-and-fairness",
        choices=["true", "false"],
        default="true",
        help="false leaves only the two limits on requests in flight (default: %(default)s)",
    )
    add(
        "--max-requests-inflight",
        type=_count,
        default=Config.max_requests_inflight,
        metavar="N",
        help="with the next, the seats that the priority levels share (default: %(default)s)",
    )
    add(
        "--max-mutating-requests-inflight",
        type=_count,
        default=Config.max_mutating_requests_inflight,
        metavar="N",
        help="(default: %(default)s)",
    )


def _etcd_config(options: argparse.Namespace) -> EtcdConfig | None:
    if options.etcd is None:
        if given := [name for name, value in vars(options).items() if name.startswith("etcd_") and value]:
            raise StartupError(f"--{given[0].replace('_', '-')} needs --etcd")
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


def _config(options: argparse.Namespace, scratch: Path) -> Config:
    if options.plain_http and (options.cert_dir or options.tls_san):
        raise StartupError("--plain-http has no use for --cert-dir or --tls-san")
    if options.read_only and options.load:
        raise StartupError("--load writes, so it cannot go with --read-only")
    config = Config(
        host=options.host,
        port=options.port,
        plain_http=options.plain_http,
        tls_names=tuple(options.tls_san),
        cert_dir=options.cert_dir,
        kubeconfig=options.kubeconfig or scratch / "kubeconfig",
        etcd=_etcd_config(options),
        data_dir=options.data_dir,
        read_only=options.read_only,
        unready=options.unready,
        load=tuple(options.load),
        controllers=tuple(name.strip() for name in options.controllers.split(",")),
        **_node_settings(options.nodes),
        runtime=options.runtime,
        script_files=tuple(options.scripts),
        real_nodes=real_nodes.config(options),
        **sign_in.settings(options),
        allow_faults=options.allow_faults,
        log_requests=options.log_requests,
        service_cluster_ip_range=options.service_cluster_ip_range,
        service_account_admission=options.service_account_admission,
        services=dict(options.service),
        audit_policy_file=options.audit_policy_file,
        audit_log_path=options.audit_log_path,
        audit_log_format=options.audit_log_format,
        audit_log_maxsize=options.audit_log_maxsize,
        audit_log_maxbackup=options.audit_log_maxbackup,
        audit_log_maxage=options.audit_log_maxage,
        enable_priority_and_fairness=options.enable_priority_and_fairness == "true",
        max_requests_inflight=options.max_requests_inflight,
        max_mutating_requests_inflight=options.max_mutating_requests_inflight,
    )
    return as_full_cluster(config) if options.full_cluster else config


def run(options: argparse.Namespace, **settings: Any) -> None:
    """`settings` are fields of the Config that have no flag."""
    startup.begin()
    from apiserver.server import loop_factory

    logs.configure(options.log_format)
    with (
        tempfile.TemporaryDirectory(prefix="apiserver-") as scratch,
        asyncio.Runner(loop_factory=loop_factory()) as runner,
    ):
        runner.run(_serve(replace(_config(options, Path(scratch)), **settings), Path(scratch)))


async def _serve(config: Config, scratch: Path) -> None:
    from apiserver.server import running

    task = asyncio.current_task()
    assert task
    with suppress(NotImplementedError):  # Windows has Ctrl+C only, which asyncio handles.
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        async with running(config) as server:
            print(_greeting(config, server, scratch), flush=True)
            startup.finish()
            await asyncio.Event().wait()


def _greeting(config: Config, server: "Server", scratch: Path) -> str:
    curl = "curl"
    if server.credentials:
        # In a file, the token stays out of logs and of the shell's history.
        (scratch / "ca.crt").write_bytes(server.credentials.trust_pem)
        (scratch / "token-header").write_text(f"Authorization: Bearer {server.credentials.admin_token}\n")
        curl += f" --cacert {shlex.quote(str(scratch / 'ca.crt'))} -H {shlex.quote(f'@{scratch}/token-header')}"
    store = "etcd" if config.etcd else str(config.data_dir or "memory")
    return (
        f"apiserver is ready at {server.url}, storing in {store}. In another terminal, try:\n\n"
        f"export KUBECONFIG={shlex.quote(str(config.kubeconfig))}\n"
        "kubectl run web --image=nginx && kubectl get pods\n"
        f"{curl} {server.url}/api/v1/pods\n"
    )
