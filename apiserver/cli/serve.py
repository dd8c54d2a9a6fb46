"""`apiserver serve`: flags to a Config, and a server until a signal ends it."""

import argparse
import asyncio
import shlex
import signal
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from apiserver.cli import logs, startup
from apiserver.cli.flags import (
    audit,
    authorization,
    flow_control,
    front_proxy,
    nodes,
    oidc,
    real_nodes,
    release,
    sign_in,
    storage,
)
from apiserver.cli.flags.values import absolute_path, port, seconds
from apiserver.cli.joining import Member, folder_of_run
from apiserver.config import Config, StartupError, as_full_cluster, service_mapping_problem

if TYPE_CHECKING:
    from apiserver.server import Server

WhenReady = Callable[["Server"], Awaitable[None]]
_TOPICS = (release, storage, nodes, real_nodes, sign_in, oidc, front_proxy, authorization, audit, flow_control)


def _service(text: str) -> tuple[str, str]:
    service, _, url = text.partition("=")
    if problem := service_mapping_problem(service, url):
        raise argparse.ArgumentTypeError(problem)
    return service, url


def add_listening_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("listening").add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=port, default=6443, help="0 takes a free one (default: %(default)s)")
    add(
        "--kubeconfig",
        type=absolute_path,
        metavar="FILE",
        help="written once ready; its other clusters are kept (default: a temporary file)",
    )
    add(
        "--cert-dir",
        type=absolute_path,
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
    add("--plain-http", action="store_true", help="no TLS and no authentication, on loopback only")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=run)
    add_listening_arguments(parser)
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
        help="while a watch cache is not ready: read from storage, or answer 429 (default: %(default)s)",
    )
    add(
        "--load",
        type=absolute_path,
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder of manifests to apply at start; repeatable",
    )
    add(
        "--latency",
        type=seconds,
        default=0,
        metavar="SECONDS",
        help="delays controllers, the scheduler and the kubelet, and new CRDs, roles, webhooks and policies",
    )
    add("--allow-faults", action="store_true", help="enables /debug for tests: faults, scripts, settle and history")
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
        help="three nodes, all controllers, ServiceAccount admission and a default StorageClass; runs no program",
    )
    for topic in _TOPICS:
        topic.add_arguments(parser)


def _config(options: argparse.Namespace, scratch: Path) -> Config:
    if options.plain_http and (options.cert_dir or options.tls_san):
        raise StartupError("--plain-http has no use for --cert-dir or --tls-san")
    if options.read_only and options.load:
        raise StartupError("--load writes, so it cannot go with --read-only")
    settings: dict[str, Any] = {}
    for topic in _TOPICS:
        settings |= topic.settings(options)
    config = Config(
        host=options.host,
        port=options.port,
        plain_http=options.plain_http,
        tls_names=tuple(options.tls_san),
        cert_dir=options.cert_dir,
        kubeconfig=options.kubeconfig or scratch / "kubeconfig",
        unready=options.unready,
        load=tuple(options.load),
        controllers=tuple(name.strip() for name in options.controllers.split(",")),
        allow_faults=options.allow_faults,
        latency=options.latency,
        log_requests=options.log_requests,
        service_cluster_ip_range=options.service_cluster_ip_range,
        service_account_admission=options.service_account_admission,
        services=dict(options.service),
        **settings,
    )
    return as_full_cluster(config) if options.full_cluster else config


def run(options: argparse.Namespace, when_ready: WhenReady | None = None, **settings: Any) -> None:
    """`settings` are fields of the Config that have no flag."""
    startup.begin()
    from apiserver.server import loop_factory

    logs.configure(options.log_format)
    with (
        tempfile.TemporaryDirectory(prefix="apiserver-", dir=folder_of_run()) as scratch,
        asyncio.Runner(loop_factory=loop_factory()) as runner,
    ):
        runner.run(_serve(replace(_config(options, Path(scratch)), **settings), Path(scratch), when_ready))


async def _serve(config: Config, scratch: Path, when_ready: WhenReady | None) -> None:
    from apiserver.server import running

    task = asyncio.current_task()
    assert task
    with suppress(NotImplementedError):  # Windows has Ctrl+C only, which asyncio handles.
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        member = await Member.join()
        async with running(member.adjusted(config) if member else config) as server:
            server.supervisor.supervise_callbacks()
            if when_ready:
                await when_ready(server)
            print(_greeting(config, server, scratch), flush=True)
            startup.finish()
            await (member.take_part(server) if member else asyncio.Event().wait())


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
