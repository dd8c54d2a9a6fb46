"""Scripts: what a test says that simulated containers do. `node.runtimes.simulated` acts them out."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import msgspec

from apiserver.client.kubelet import Stdio
from apiserver.client.objects import labels_of
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.selectors import matches_labels, parse_labels

Behavior = Literal["run", "succeed", "crash", "unready", "image-pull-error", "evict"]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


class ScriptData(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel", omit_defaults=True
):
    """The part of a script that a file can hold. What it leaves out comes from the annotations, or is the default."""

    # Which containers it is for. All but `labels`, a selector, are globs.
    image: str | None = None
    name: str | None = None
    labels: str | None = None
    namespace: str | None = None
    container: str | None = None

    behavior: Behavior | None = None
    run_seconds: Seconds | None = None
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    reason: str | None = None
    message: str | None = None
    logs: str | None = None
    start_seconds: Seconds | None = None
    ready_seconds: Seconds | None = None
    stop_seconds: Seconds | None = None
    # From a container's port to a port on this machine's loopback.
    ports: dict[Port, Port] = {}

    def __post_init__(self) -> None:
        try:
            parse_labels(self.labels or "")
        except ApiError as error:
            raise ValueError(f"labels: {error.message}") from None

    def matches(self, pod: Object, container: Object) -> bool:
        globs = (
            (self.image, container["image"]),
            (self.name, pod["metadata"]["name"]),
            (self.namespace, pod["metadata"]["namespace"]),
            (self.container, container["name"]),
        )
        if not all(glob is None or fnmatchcase(text, glob) for glob, text in globs):
            return False
        return matches_labels(parse_labels(self.labels or ""), labels_of(pod))


class Invocation(msgspec.Struct, frozen=True, kw_only=True):
    """One call of a function that stands in for a container, or for a command in it."""

    pod: Object
    container: str
    argv: Sequence[str]
    env: dict[str, str]
    # What is mounted in the container, by absolute path.
    files: dict[str, bytes]
    stdio: Stdio
    # Set where a process would get SIGTERM. Where it would get SIGKILL, the call is cancelled.
    stopping: asyncio.Event


# Returns the exit code.
Function = Callable[[Invocation], Awaitable[int]]


class Script(msgspec.Struct, frozen=True, eq=False):
    data: ScriptData
    on_exec: Function | None = None
    main: Function | None = None


def parse_script(description: object) -> ScriptData:
    """Raises ValueError."""
    if isinstance(description, dict) and isinstance(description.get("ports"), dict):
        # JSON has only strings for keys, and YAML and Python have numbers too.
        description = {**description, "ports": {str(port): to for port, to in description["ports"].items()}}
    try:
        return msgspec.convert(description, ScriptData, str_keys=True)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
