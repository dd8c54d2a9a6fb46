"""The audit log. The flags have kube-apiserver's names."""

import argparse
from typing import Any

from apiserver.cli.flags.values import absolute_path, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("audit").add_argument
    add("--audit-policy-file", type=absolute_path, metavar="FILE", help="an audit.k8s.io/v1 Policy: what is recorded")
    add("--audit-log-path", default="", metavar="FILE", help="where the events go; - is standard output")
    add("--audit-log-format", choices=["json", "legacy"], default="json", help="(default: %(default)s)")
    add(
        "--audit-log-maxsize",
        type=whole_number,
        default=0,
        metavar="MB",
        help="rotates the log at this size (default: 100)",
    )
    add("--audit-log-maxbackup", type=whole_number, default=0, metavar="N", help="rotated files to keep (default: all)")
    add(
        "--audit-log-maxage",
        type=whole_number,
        default=0,
        metavar="DAYS",
        help="how long to keep them (default: for ever)",
    )


def settings(options: argparse.Namespace) -> dict[str, Any]:
    return {
        "audit_policy_file": options.audit_policy_file,
        "audit_log_path": options.audit_log_path,
        "audit_log_format": options.audit_log_format,
        "audit_log_maxsize": options.audit_log_maxsize,
        "audit_log_maxbackup": options.audit_log_maxbackup,
        "audit_log_maxage": options.audit_log_maxage,
    }
