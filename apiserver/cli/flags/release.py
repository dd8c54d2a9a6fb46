"""Which Kubernetes the server answers as. The gates and the APIs are set as on kube-apiserver."""

import argparse
from typing import Any

from apiserver.config import Config, StartupError

# The spellings of Go's strconv.ParseBool.
_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_FALSE = ("0", "f", "F", "false", "FALSE", "False")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("version of Kubernetes").add_argument
    add(
        "--kubernetes-version",
        default=Config.kubernetes_version,
        metavar="1.N",
        help="the version to answer as (default: %(default)s)",
    )
    add(
        "--feature-gates",
        action="append",
        default=[],
        metavar="NAME=BOOL,...",
        help="turn features on or off, as in ImageVolume=true",
    )
    add(
        "--runtime-config",
        action="append",
        default=[],
        metavar="API=BOOL,...",
        help="turn APIs on or off, as in resource.k8s.io/v1beta2=true",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    gates = switches("--feature-gates", options.feature_gates)
    return {
        "kubernetes_version": options.kubernetes_version,
        "feature_gates": {name.removeprefix("kube:"): value for name, value in gates.items()},
        "runtime_config": switches("--runtime-config", options.runtime_config, when_absent="true"),
    }


def switches(flag: str, values: list[str], when_absent: str = "") -> dict[str, bool]:
    """Reads lists of NAME=BOOL. Of two for one name, the last counts. Raises StartupError."""
    result = {}
    for item in filter(str.strip, ",".join(values).split(",")):
        name, _, text = (part.strip() for part in item.partition("="))
        text = text or when_absent
        if text not in _TRUE + _FALSE:
            raise StartupError(f"{flag}: {name} must be set to true or false, not {text!r}")
        result[name] = text in _TRUE
    return result
