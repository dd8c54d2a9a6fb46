"""The flags of `apiserver sweep` and `apiserver run`."""

import argparse
import asyncio
import signal
import sys
from collections.abc import Coroutine
from dataclasses import replace
from pathlib import Path
from typing import Any

from apiserver.cli import serve
from apiserver.cli.flags import storage
from apiserver.cli.flags.values import absolute_path, seconds, whole_number
from apiserver.cli.logs import printable
from apiserver.cli.sweep import sweeping
from apiserver.cli.sweep.clusters import Setup
from apiserver.cli.sweep.runs import run_attached
from apiserver.config import StartupError
from apiserver.sweep.pairs import ALL_FAULTS, Pair, Scope

_DESCRIPTIONS = {
    "run": "Runs COMMAND with a new cluster in KUBECONFIG, and exits as it does. envtest starts this server too.",
    "sweep": (
        "Runs COMMAND on a new cluster, and then again for each pair of one of its writes and a fault. "
        "Exits with 1 if a pair failed, and with 2 if nothing was swept."
    ),
}
# Their number depends on timing, and no client relies on one of them being stored.
_SKIPPED_BY_DEFAULT = ("events", "leases")


def main(name: str, arguments: list[str]) -> int:
    """Returns the exit code. Raises StartupError."""
    position = arguments.index("--") if "--" in arguments else len(arguments)
    flags = arguments[:position]
    command = arguments[position + 1 :]
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    if name == "sweep":
        _add_sweep_arguments(own)
    parser = argparse.ArgumentParser(
        prog=f"apiserver {name}",
        usage="%(prog)s [FLAGS] -- COMMAND [ARGUMENT ...]",
        description=_DESCRIPTIONS[name],
        parents=[own],
        allow_abbrev=False,
    )
    serve.add_arguments(parser)
    parser.set_defaults(port=0)
    options = parser.parse_args(flags)
    if not command:
        parser.error(f"give a command after --, as in: apiserver {name} -- go test ./...")
    if sys.platform == "win32":
        raise StartupError(f"`apiserver {name}` does not work on Windows: run it under WSL 2")
    _, serve_flags = own.parse_known_args(flags)
    setup = Setup(command, serve_flags, _for_envtest(serve_flags, options), options.kubeconfig, scope=None)
    if name == "run":
        return asyncio.run(_run(setup))
    if options.kubeconfig or options.data_dir or options.etcd or (options.port and options.jobs > 1):
        parser.error("each run needs a new cluster: leave out --kubeconfig, --data-dir, --etcd, and with -j --port")
    if options.jobs < 1 or options.timeout == 0:
        parser.error("-j and --timeout must be above 0")
    if options.replay and (options.junit or options.json):
        parser.error("--replay makes one run and no report, so it does not go with --junit or --json")
    try:
        setup = replace(setup, scope=_scope(options))
        pair = Pair.parse(options.replay) if options.replay else None
    except ValueError as error:
        parser.error(printable(str(error)))
    if pair:
        return asyncio.run(sweeping.replay(setup, pair))
    settings = sweeping.Settings(options.jobs, options.timeout, options.junit, options.json, options.excuse_own_writes)
    for path in filter(None, (settings.junit, settings.json)):
        # A wrong path shows now and not after an hour, and an older report cannot pass for this sweep's.
        sweeping.write_report(path, "")
    return asyncio.run(_until_terminated(sweeping.sweep(setup, settings)))


def _add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the sweep").add_argument
    add("-j", "--jobs", type=whole_number, default=1, metavar="N", help="how many runs at once (default: 1)")
    add("--replay", metavar="PAIR", help="makes one run under a pair from a report, and shows its output")
    add("--timeout", type=seconds, metavar="SECONDS", help="for a run (default: 120 and five times the first run)")
    add("--junit", "--junit-xml", type=absolute_path, metavar="FILE", help="writes the report as JUnit XML")
    add("--json", type=absolute_path, metavar="FILE", help="writes the report as JSON")
    add(
        "--excuse-own-writes", action="store_true", help="a run does not count if the test itself got the fault's error"
    )
    add = parser.add_argument_group("narrowing the sweep; each but --limit is repeatable").add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--user", **many, metavar="NAME", help="only this user's writes")
    add("--user-agent", **many, metavar="TEXT", help="only writes whose User-Agent has this text")
    add("--resource", **many, metavar="RESOURCE[/SUB]", help="only writes to it (default: all but events and leases)")
    add("--skip", **many, metavar="[VERB:]RESOURCE[/SUB]", help="leaves these writes out, as in create:namespaces")
    add("--fault", "--faults", **many, metavar="NAME,...", help=f"some of {', '.join(ALL_FAULTS)} (default: all)")
    add("--limit", type=whole_number, default=Scope.limit, metavar="N", help="the most runs (default: %(default)s)")


def _scope(options: argparse.Namespace) -> Scope:
    faults = _items(options.fault)
    return Scope(
        users=tuple(options.user),
        user_agents=tuple(options.user_agent),
        resources=_items(options.resource),
        skipped=_items(options.skip) + (() if options.resource else _SKIPPED_BY_DEFAULT),
        faults=ALL_FAULTS if faults in ((), ("all",)) else faults,
        limit=options.limit,
    )


def _items(values: list[str]) -> tuple[str, ...]:
    return tuple(item.strip() for value in values for item in value.split(","))


def _for_envtest(flags: list[str], options: argparse.Namespace) -> list[str]:
    """envtest says where its servers listen. It starts them in a package's folder, so paths are made absolute."""
    dropped = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    serve.add_listening_arguments(dropped)
    storage.add_arguments(dropped)
    values = [each for value in vars(options).values() for each in (value if isinstance(value, list) else [value])]
    paths = {value for value in values if isinstance(value, Path)}

    def absolute(argument: str) -> str:
        flag, equals, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
        return f"{flag}{equals}{absolute_path(value)}" if value and absolute_path(value) in paths else argument

    return [absolute(argument) for argument in dropped.parse_known_args(flags)[1]]


async def _run(setup: Setup) -> int:
    code, outcome = await run_attached(setup, None)
    if outcome.failure and not code:
        raise StartupError(outcome.failure)
    return code


async def _until_terminated(work: Coroutine[Any, Any, int]) -> int:
    """The runs have sessions of their own, so a signal to this process must end them."""
    task = asyncio.create_task(work)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    await asyncio.wait([task])
    if task.cancelled():
        print("the sweep was interrupted, so it is incomplete")
        return 130
    return task.result()
