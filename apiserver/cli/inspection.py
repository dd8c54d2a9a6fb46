"""`apiserver settle`, `history` and `rbac-for`: questions to a server that runs with --allow-faults."""

import argparse
import json
from typing import Any
from urllib.parse import urlencode

from apiserver.cli.flags.values import seconds
from apiserver.cli.logs import printable
from apiserver.cli.remote import CommandError, Remote, add_kubeconfig_flag


def add_settle_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_settle)
    add_kubeconfig_flag(parser)
    add = parser.add_argument
    add("--quiet", type=seconds, metavar="SECONDS", help="for how long no client may have written (default: 0.25)")
    add("--timeout", type=seconds, metavar="SECONDS", help="(default: 10)")


def add_history_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_history)
    parser.add_argument("resource", metavar="RESOURCE", help="as kubectl names it: pods, deployments.apps")
    parser.add_argument("name", metavar="NAME")
    _add_common_flags(parser, "text")


def add_rbac_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_rbac_for)
    subject = parser.add_mutually_exclusive_group(required=True)
    subject.add_argument("user", nargs="?", metavar="USER")
    subject.add_argument("--service-account", metavar="NAME")
    _add_common_flags(parser, "yaml")


def _add_common_flags(parser: argparse.ArgumentParser, output: str) -> None:
    add_kubeconfig_flag(parser)
    parser.add_argument("--namespace", "-n", help="default: that of the kubeconfig's context")
    parser.add_argument("--output", "-o", choices=[output, "json"], default=output, help="(default: %(default)s)")


def _path(page: str, **parameters: Any) -> str:
    return f"/debug/{page}?{urlencode({name: value for name, value in parameters.items() if value is not None})}"


def _settle(options: argparse.Namespace) -> None:
    path = _path("settle", quiet=options.quiet, timeout=options.timeout)
    Remote(options.kubeconfig).request("GET", path, extra_seconds=options.timeout or 0)


def _history(options: argparse.Namespace) -> None:
    remote = Remote(options.kubeconfig)
    namespace = options.namespace or remote.namespace
    answer = remote.request("GET", _path("history", resource=options.resource, name=options.name, namespace=namespace))
    if options.output == "json":
        print(json.dumps(answer, indent=2))
        return
    if not answer["items"]:
        raise CommandError(f"the journal has no change of {options.resource} {options.name!r}")
    for change in answer["items"]:
        print(printable(change["line"]))


def _rbac_for(options: argparse.Namespace) -> None:
    from apiserver.codec import yaml

    remote = Remote(options.kubeconfig)
    namespace = options.namespace or remote.namespace
    path = _path("rbac", user=options.user, serviceAccount=options.service_account, namespace=namespace)
    answer = remote.request("GET", path)
    if options.output == "json":
        print(json.dumps(answer, indent=2))
        return
    manifests = "---\n".join(yaml.encode(role).decode() for role in answer["roles"])
    print(manifests or "# It has done nothing that needs a role.\n", end="")
    for role, rules in answer["unused"].items():
        print(f"# Never used, of {printable(role)}:")
        for rule in rules:
            print(f"#   {json.dumps(rule)}")
