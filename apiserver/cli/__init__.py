"""The `apiserver` command."""

import argparse
import sys
from collections.abc import Sequence

from apiserver.cli import cache, logs, serve
from apiserver.cli.envtest import assets
from apiserver.config import StartupError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="apiserver", description="A Kubernetes API server.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    serve.add_arguments(commands.add_parser("serve", help="run the server", allow_abbrev=False))
    cache.add_arguments(commands.add_parser("cache", help="show, pause or resume a running server's cachers"))
    assets.add_arguments(commands.add_parser("envtest", help="write a folder for envtest's KUBEBUILDER_ASSETS"))
    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except (StartupError, cache.CommandError) as error:
        print(f"apiserver: {logs.printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
