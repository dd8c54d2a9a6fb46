"""How real kubelets are reached."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path, refuse_stray
from apiserver.config import RealNodesConfig, StartupError

_ADDRESS_TYPES = ("InternalIP", "ExternalIP", "Hostname", "InternalDNS", "ExternalDNS")


def _address_types(text: str) -> tuple[str, ...]:
    types = tuple(text.split(","))
    if not set(types) <= set(_ADDRESS_TYPES):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {', '.join(_ADDRESS_TYPES)}")
    return types


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("real nodes").add_argument
    add("--real-nodes", action="store_true", help="dials real kubelets and their pods, for logs, exec and proxies")
    add(
        "--kubelet-certificate-authority",
        type=absolute_path,
        metavar="FILE",
        help="the CA that signed the kubelets' certificates (default: they are not checked)",
    )
    add(
        "--kubelet-client-certificate", type=absolute_path, metavar="FILE", help="a client certificate for the kubelets"
    )
    add("--kubelet-client-key", type=absolute_path, metavar="FILE", help="that certificate's key")
    add(
        "--kubelet-preferred-address-types",
        type=_address_types,
        metavar="TYPE,...",
        help=f"which of a node's addresses is dialled (default: {','.join(RealNodesConfig.address_types)})",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    return {"real_nodes": _config(options)}


def _config(options: argparse.Namespace) -> RealNodesConfig | None:
    if not options.real_nodes:
        refuse_stray(options, "kubelet_", "--real-nodes")
        return None
    if bool(options.kubelet_client_certificate) != bool(options.kubelet_client_key):
        raise StartupError("--kubelet-client-certificate and --kubelet-client-key go together")
    return RealNodesConfig(
        ca_file=options.kubelet_certificate_authority,
        cert_file=options.kubelet_client_certificate,
        key_file=options.kubelet_client_key,
        address_types=options.kubelet_preferred_address_types or RealNodesConfig.address_types,
    )
