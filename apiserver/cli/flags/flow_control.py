"""How many requests are served at once. The flags have kube-apiserver's names."""

import argparse
from typing import Any

from apiserver.cli.flags.values import whole_number
from apiserver.config import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("flow control").add_argument
    add(
        "--enable-priority-and-fairness",
        choices=["true", "false"],
        default="true",
        help="false leaves only the two limits on requests in flight (default: %(default)s)",
    )
    add(
        "--max-requests-inflight",
        type=whole_number,
        default=Config.max_requests_inflight,
        metavar="N",
        help="with the next, the seats that the priority levels share (default: %(default)s)",
    )
    add(
        "--max-mutating-requests-inflight",
        type=whole_number,
        default=Config.max_mutating_requests_inflight,
        metavar="N",
        help="(default: %(default)s)",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "enable_priority_and_fairness": options.enable_priority_and_fairness == "true",
        "max_requests_inflight": options.max_requests_inflight,
        "max_mutating_requests_inflight": options.max_mutating_requests_inflight,
    }
