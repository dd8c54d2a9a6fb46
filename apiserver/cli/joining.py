"""How a server takes part in a run: the one in KUBECONFIG, and each that the command starts through envtest.

It finds the run's socket by an environment variable. Each message is a line of JSON:

1. The server sends `Hello`, and gets a `Plan`.
2. Once it serves, it sends an empty line.
3. When it is told to stop, or the run closes its end, it sends what it has `Observed`, and ends.
"""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import msgspec

from apiserver.config import Config, StartupError
from apiserver.sweep.pairs import Pair, Scope

if TYPE_CHECKING:
    from apiserver.server import Server

SOCKET_VARIABLE = "APISERVER_RUN"


def folder_of_run() -> str | None:
    """The run removes it, also after killing a server. None for a server that is no part of a run."""
    folder = os.path.dirname(os.environ.get(SOCKET_VARIABLE, ""))
    return folder if os.path.isdir(folder) else None


class Hello(msgspec.Struct):
    # In ASCII, since a path need not be valid Unicode.
    folder: str


class Plan(msgspec.Struct):
    # None for `apiserver run`, which sweeps nothing.
    scope: Scope | None
    # None also if the write of the pair is for another cluster.
    pair: Pair | None
    is_under_envtest: bool


class Member:
    """The server's end."""

    def __init__(self, plan: Plan, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._plan = plan
        self._reader = reader
        self._writer = writer

    @classmethod
    async def join(cls) -> Self | None:
        """None for a server that is no part of a run. Raises StartupError."""
        path = os.environ.get(SOCKET_VARIABLE)
        if not path:
            return None
        try:
            reader, writer = await asyncio.open_unix_connection(path)
            writer.write(msgspec.json.encode(Hello(ascii(os.getcwd())[1:-1])) + b"\n")
            return cls(msgspec.json.decode(await reader.readline(), type=Plan), reader, writer)
        except (OSError, msgspec.DecodeError) as error:
            raise StartupError(f"the run that {SOCKET_VARIABLE} names has ended: {error}") from None

    def adjusted(self, config: Config) -> Config:
        pair = self._plan.pair
        return replace(config, allow_faults=True, latency=config.latency + (pair.extra_latency if pair else 0))

    async def take_part(self, server: "Server") -> None:
        """Returns when the run has ended."""
        from apiserver.sweep.outcomes import Observed
        from apiserver.sweep.run import Run

        plan = self._plan
        run = Run(plan.scope, plan.pair, is_under_envtest=plan.is_under_envtest) if plan.scope else None
        if run:
            run.begin(server)
        self._writer.write(b"\n")
        try:
            with suppress(OSError):
                await self._reader.read()
        finally:
            if run:
                await run.end()
            observed = run.observed if run else Observed()
            observed.crash = str(server.supervisor.failures[0]) if server.supervisor.failures else ""
            # The run may have been killed, and then nobody waits for this.
            with suppress(OSError, RuntimeError):
                self._writer.write(msgspec.json.encode(observed) + b"\n")
                self._writer.close()
                await self._writer.wait_closed()
