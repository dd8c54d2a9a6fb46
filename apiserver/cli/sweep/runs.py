"""Runs the command once, and leaves nothing of it running."""

import asyncio
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from apiserver.cli.sweep.clusters import Clusters, Setup, running_clusters
from apiserver.cli.sweep.output import read_output, telling_lines
from apiserver.clock import real_monotonic
from apiserver.config import StartupError
from apiserver.sweep.outcomes import Outcome
from apiserver.sweep.pairs import Pair


async def run_captured(setup: Setup, pair: Pair | None, timeout: float | None, usual_output: str = "") -> Outcome:
    """`usual_output` is that of the run without faults. Raises StartupError."""
    began = real_monotonic()
    process = None
    try:
        async with running_clusters(setup, pair, shows_log=False) as clusters:
            # A pipe would stay open for as long as any program that the command has left behind.
            with (clusters.folder / "output").open("w+b") as file:
                process = await _start(setup, clusters, file)
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), timeout)
                code = process.returncode
                output = read_output(file)
            await clusters.end()
    finally:
        if process:
            _kill_session(process.pid)
            await process.wait()
    if code == 0:
        failure = clusters.trouble
    else:
        ending = f"it did not end in {timeout:.0f} s" if code is None else _ending(code)
        failure = ": ".join(filter(None, [ending, " | ".join(telling_lines(output, usual_output))]))
    return Outcome(pair, failure, real_monotonic() - began, clusters.observed, output)


async def run_attached(setup: Setup, pair: Pair | None) -> tuple[int, Outcome]:
    """The command has the terminal. Returns its exit code too, as a shell would give it. Raises StartupError."""
    began = real_monotonic()
    loop = asyncio.get_running_loop()
    async with running_clusters(setup, pair, shows_log=True) as clusters:
        process = await _start(setup, clusters, None)

        def pass_on(number: int) -> None:
            # The terminal sends Ctrl+C to the command too, which may go on, as a shell does.
            if number == signal.SIGINT and _is_in_foreground():
                return
            with suppress(ProcessLookupError):
                process.send_signal(number)

        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            loop.add_signal_handler(number, pass_on, number)
        code = await process.wait()
    failure = _ending(code) if code else clusters.trouble
    return (128 - code if code < 0 else code), Outcome(pair, failure, real_monotonic() - began, clusters.observed)


async def _start(setup: Setup, clusters: Clusters, output: IO[bytes] | None) -> asyncio.subprocess.Process:
    detached: dict[str, Any] = {"stdin": asyncio.subprocess.DEVNULL, "stdout": output, "stderr": output}
    options = {**detached, "start_new_session": True} if output else {}
    try:
        return await asyncio.create_subprocess_exec(*setup.command, env=clusters.environment, **options)
    except OSError as error:
        raise StartupError(f"cannot run {setup.command[0]!r}: {error.strerror}") from None


def _is_in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _ending(code: int) -> str:
    return f"it was ended by signal {-code}" if code < 0 else f"exit code {code}"


def _kill_session(session: int) -> None:
    """envtest gives its programs process groups of their own. Only Linux lists the members of a session."""
    with suppress(OSError):
        os.killpg(session, signal.SIGKILL)
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == session:
                os.kill(int(entry.name), signal.SIGKILL)
