"""The `apiserver` command."""

import argparse
import sys
from collections.abc import Sequence

from apiserver.cli import cache, inspection, logs, serve
from apiserver.cli.envtest import assets
from apiserver.cli.remote import CommandError
from apiserver.config import StartupError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="apiserver", description="A Kubernetes API server.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve.add_arguments(commands.add_parser("serve", help="run the server", allow_abbrev=False))
    cache.add_arguments(commands.add_parser("cache", help="show, pause or resume a running server's cachers"))
    assets.add_arguments(commands.add_parser("envtest", help="write a folder for envtest's KUBEBUILDER_ASSETS"))
    inspection.add_settle_arguments(commands.add_parser("settle", help="wait until a running cluster is at rest"))
    inspection.add_history_arguments(commands.add_parser("history", help="show who changed an object, and how"))
    inspection.add_rbac_arguments(
        commands.add_parser("rbac-for", aliases=["rbac_for"], help="print the smallest roles for what a user has done")
    )
    commands.add_parser("run", help="run a command on a new cluster")
    commands.add_parser("sweep", help="run a command again and again, under a fault at each of its writes")
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words[:1] in (["run"], ["sweep"]):
            # These parse their own arguments, since argparse drops each `--` from the command that follows them.
            from apiserver.cli.sweep import command

            return command.main(words[0], words[1:])
        options = parser.parse_args(words)
        options.run(options)
    except (StartupError, CommandError) as error:
        print(f"apiserver: {logs.printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
