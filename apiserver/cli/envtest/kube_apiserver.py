"""The `kube-apiserver` of an envtest folder: `apiserver serve`, behind kube-apiserver's flags."""

import argparse
import logging
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from apiserver.cli import logs, serve
from apiserver.cli.envtest.flags import parse, serving_certificate, translate
from apiserver.cli.envtest.output import Output
from apiserver.config import StartupError
from apiserver.meta.requests import RequestInfo

if TYPE_CHECKING:
    from apiserver.server import Server

FLAGS_VARIABLE = "APISERVER_FLAGS"
# The folder's script puts it before envtest's own flags.
VERSION_FLAG = "--kubernetes-version="
_MOST_WARNINGS = 50
# The loggers whose warnings are shown after the start too. Other warnings are about what a test does on purpose.
_ALWAYS_TOLD = ("apiserver.auth", "apiserver.endpoints.filters.absent_apis")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(message)


class _Messages(logging.Handler):
    """Prints messages, including the server's logged warnings, for the person who runs the suite."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.output = Output()
        self.is_starting = True
        # The lines that could be printed nowhere.
        self.unseen: list[str] = []
        self._warnings: set[str] = set()

    def say(self, text: str) -> None:
        line = f"apiserver: {logs.printable(text)}"
        if not self.output.tell(line) and self.is_starting:
            self.unseen.append(line)

    def emit(self, record: logging.LogRecord) -> None:
        if not (self.is_starting or record.levelno > logging.WARNING or record.name.startswith(_ALWAYS_TOLD)):
            return
        text = f"{record.levelname.lower()}: {record.getMessage()}"
        if record.exc_info:
            text += f": {record.exc_info[1]!r}"
        if text not in self._warnings and len(self._warnings) < _MOST_WARNINGS:
            self._warnings.add(text)
            self.say(text)


def main(arguments: Sequence[str]) -> int:
    messages = _Messages()
    try:
        _serve(arguments, messages)
    except StartupError as error:
        _refuse(f"cannot start as kube-apiserver: {error}", arguments, messages.output)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        traceback.print_exc()
        _refuse(f"crashed as kube-apiserver: {error!r}", arguments, messages.output)
        return 1
    return 0


def _serve(arguments: Sequence[str], messages: _Messages) -> None:
    version = [each for each in arguments[:1] if each.startswith(VERSION_FLAG)]
    translation = translate(arguments[len(version) :])
    parser = _Parser(prog="kube-apiserver", allow_abbrev=False)
    serve.add_arguments(parser)
    parser.set_defaults(controllers=None)
    options = parser.parse_args([*version, *translation.arguments, *_own_flags()])
    _fill_in_defaults(options)
    for note in translation.notes:
        messages.say(f"warning: {note}")
    if messages.output.is_discarded:
        logging.getLogger("apiserver").addHandler(messages)
    serve.run(
        options,
        when_ready=partial(_announce, messages),
        enabled_admission_plugins=frozenset(translation.enabled_plugins),
        disabled_admission_plugins=frozenset(translation.disabled_plugins),
        unseen_warnings=messages.unseen,
    )


def _fill_in_defaults(options: argparse.Namespace) -> None:
    """Applies kube-apiserver's defaults, where they differ from those of `apiserver serve`."""
    if options.controllers is None:
        # kube-apiserver runs no controllers. But whoever asks for nodes wants pods to be created and scheduled.
        options.controllers = "default" if options.nodes or options.full_cluster else "none"
    if not (options.authorization_mode or options.authorization_config):
        options.authorization_mode = "AlwaysAllow"
    if options.anonymous_auth is None and not _configures_anonymous(options):
        options.anonymous_auth = "true"


def _configures_anonymous(options: argparse.Namespace) -> bool:
    if not options.authentication_config:
        return False
    from apiserver.auth.oidc.configuration import read_configuration

    return read_configuration(options.authentication_config, ()).anonymous is not None


async def _announce(messages: _Messages, server: "Server") -> None:
    """Raises StartupError."""
    if messages.output.is_under_envtest:
        await _check_health_check(server)
    messages.say(
        f"envtest runs on apiserver, not on the real kube-apiserver. It answers as {server.release.git_version}"
    )
    messages.is_starting = False


async def _check_health_check(server: "Server") -> None:
    """envtest asks for /healthz without credentials, and would wait in vain. Raises StartupError."""
    from apiserver.auth.identities import ANONYMOUS

    access = server.context.access
    info = RequestInfo(verb="get", path="/healthz")
    problem = "envtest's health check, an anonymous GET of /healthz, would fail here as on the real server"
    if not access.authenticator.admits_anonymous(info):
        raise StartupError(
            f"{problem}. See --anonymous-auth, `anonymous` in --authentication-config, "
            "and --authorization-mode=AlwaysAllow, which turns anonymous requests off"
        )
    if not access.is_roles_only:
        decision = await access.decide(ANONYMOUS, info)
        # A webhook that fails has been warned of, and may yet come up.
        if not decision.allowed and not decision.error:
            raise StartupError(f"{problem}: no authorizer allows it")


def _own_flags() -> list[str]:
    try:
        return shlex.split(os.environ.get(FLAGS_VARIABLE, ""))
    except ValueError as error:
        raise StartupError(f"cannot read {FLAGS_VARIABLE}: {error}") from None


def _refuse(text: str, arguments: Sequence[str], output: Output) -> None:
    line = f"apiserver: {logs.printable(text)}"
    if output.tell(line, is_refusal=True):
        return
    from apiserver.cli.envtest.refusing_server import refuse_every_request

    # Without a usable port and certificate, the reason cannot be reported at all.
    with suppress(StartupError, KeyError, ValueError, OverflowError, OSError):
        flags = dict(parse(arguments))
        if files := serving_certificate(flags):
            refuse_every_request(flags.get("bind-address", "127.0.0.1"), int(flags["secure-port"]), *files, line)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
