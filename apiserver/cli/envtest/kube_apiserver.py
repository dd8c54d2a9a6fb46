"""The `kube-apiserver` of an envtest folder: `apiserver serve`, behind kube-apiserver's flags."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence

from apiserver.cli import logs, serve
from apiserver.cli.envtest.flags import translate
from apiserver.config import StartupError

FLAGS_VARIABLE = "APISERVER_FLAGS"


def main(arguments: Sequence[str]) -> int:
    try:
        _serve(arguments)
    except StartupError as error:
        _say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _serve(arguments: Sequence[str]) -> None:
    translation = translate(arguments)
    for note in translation.notes:
        _say(note)
    parser = argparse.ArgumentParser(prog="kube-apiserver", usage=argparse.SUPPRESS, allow_abbrev=False)
    serve.add_arguments(parser)
    modes = "Node,RBAC" if "Node" in translation.authorizers else "RBAC"
    parser.set_defaults(controllers=None, authorization_mode=modes)
    options = parser.parse_args([*translation.arguments, *_own_flags()])
    if options.controllers is None:
        # kube-apiserver runs none. But whoever asks for nodes wants pods to be made and scheduled.
        options.controllers = "default" if options.nodes or options.full_cluster else "none"
    serve.run(
        options,
        enabled_admission_plugins=frozenset(translation.enabled_plugins),
        disabled_admission_plugins=frozenset(translation.disabled_plugins),
    )


def _own_flags() -> list[str]:
    try:
        return shlex.split(os.environ.get(FLAGS_VARIABLE, ""))
    except ValueError as error:
        raise StartupError(f"cannot read {FLAGS_VARIABLE}: {error}") from None


def _say(text: str) -> None:
    print(f"kube-apiserver: {logs.printable(text)}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
