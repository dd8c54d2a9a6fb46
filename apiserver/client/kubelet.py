"""How the API reaches a pod's containers, whoever runs them.

The endpoints have already authorized the caller, checked the options and seen that the pod's spec has the container.
What only the node knows, such as that the container is not running, is refused with an ApiError.
"""

import socket
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgspec

from apiserver.meta import Object


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    follow: bool = False
    previous: bool = False
    timestamps: bool = False
    # Seconds since the epoch on the server's clock, from either sinceSeconds or sinceTime.
    since: float | None = None
    tail_lines: int | None = None
    limit_bytes: int | None = None


class TerminalSize(NamedTuple):
    width: int
    height: int


# Returns once the client can take more, which is what slows a fast writer down.
# It never raises: once the client has left, what is written is dropped.
Write = Callable[[bytes], Awaitable[None]]


class Stdio(msgspec.Struct, frozen=True, kw_only=True):
    """The client's end of an exec or an attach. A stream that the client did not ask for is None."""

    # Ends when the client closes its input. The client is held back while nobody reads.
    stdin: AsyncIterator[bytes] | None = None
    stdout: Write | None = None
    # Always None with a terminal, which has one output.
    stderr: Write | None = None
    tty: bool = False
    resizes: AsyncIterator[TerminalSize] | None = None
    # Called when the process has exited, which may be before the last of its output has been written.
    on_exit: Callable[[], None] | None = None


# Runs until the command or the container ends, and returns the exit code (for an attach, 0).
# It is cancelled some time after the client leaves. An ApiError that it raises is shown by the client.
Session = Callable[[Stdio], Awaitable[int]]


class Kubelet(Protocol):
    def has_node(self, name: str) -> bool:
        """Whether this kubelet runs the pods of that node. If so, their addresses are never dialled."""

    async def logs(self, pod: Object, container: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        """Refuses at once, or returns the log in chunks. ContainerLog.read applies every option but `previous`."""

    async def exec(self, pod: Object, container: str, command: Sequence[str]) -> Session:
        """Refuses before the connection is upgraded. Nothing starts until the session is called, if ever."""

    async def attach(self, pod: Object, container: str) -> Session:
        """As `exec`, for the container's own process."""

    async def kill(self, pod: Object) -> None:
        """Sends SIGKILL to each of its containers that runs, and returns once they have ended."""

    async def open_port(self, pod: Object, port: int) -> socket.socket:
        """A stream socket that is connected to a port of the pod's localhost, and that the caller closes.

        One end of a socket pair will do. If nothing listens there, an ApiError says so.
        """

    async def dial(self, pod: Object, port: int) -> socket.socket:
        """As `open_port`, at the pod's address. A server that listens on localhost only is not reached."""


class KubeletHolder(Protocol):
    # Set while this server runs the kubelet.
    kubelet: Kubelet | None
