"""What a wait is for: which objects, the state that they are to reach, and what to say if they do not."""

import ast
import asyncio
import inspect
import linecache
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

import msgspec

from apiserver.client.objects import key_of
from apiserver.codec import yaml
from apiserver.inspection.causes import paragraph
from apiserver.inspection.differences import hide_secret_values
from apiserver.inspection.history import changes_of, lines_for_report
from apiserver.journal import Journal
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.errors import ApiError
from apiserver.meta.options import ListOptions
from apiserver.meta.selectors import FieldTerm, parse_labels
from apiserver.registry import queries
from apiserver.registry.client import LocalClient
from apiserver.registry.registry import Registry

Condition = str | Object | Callable[[Object], object] | None
_MOST_NAMES = 10


class Target(msgspec.Struct, frozen=True):
    """One object by its name, or all that have some labels."""

    resource: str
    namespace: str
    name: str | None
    labels: str | None

    def __post_init__(self) -> None:
        if (self.name is None) == (self.labels is None):
            raise ValueError("give either a name or labels=")

    def __str__(self) -> str:
        return (
            f"{self.resource} {self.name!r}" if self.labels is None else f"{self.resource} with labels {self.labels!r}"
        )

    async def read(self, client: LocalClient) -> list[Object]:
        if self.name is None:
            return await client.select(self.resource, self.namespace, labels=self.labels or "")
        found = await client.get(self.resource, self.name, self.namespace)
        return [found] if found else []

    async def read_next(self, client: LocalClient, seen: list[Object], seconds: float) -> list[Object]:
        """The objects, once they differ from those `seen` or the time is up."""
        options = ListOptions(
            fields=(FieldTerm("metadata.name", self.name),) if self.name else (),
            labels=parse_labels(self.labels or ""),
            watch=True,
            match="NotOlderThan",
            send_initial_events=False,
        )
        # A fault may end the watch with an error. If the trouble lasts, the read that follows raises it.
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(seconds):
                watch = await queries.watch(client.call(self.resource, namespace=self.namespace), options)
                if (objects := await self.read(client)) != seen:
                    return objects
                async with aclosing(watch.stream()) as stream:
                    await anext(stream, None)
        return await self.read(client)


class Goal:
    def __init__(self, target: Target, condition: Condition, *, deleted: bool, count: int | None) -> None:
        if deleted and (condition is not None or count is not None):
            raise ValueError("deleted=True goes with neither a condition nor a count")
        if count is not None and (target.labels is None or count < 0):
            raise ValueError("count= goes with labels=, and cannot be negative")
        self.target = target
        self._condition = condition
        self._deleted = deleted
        self._count = count
        self._trouble = ""
        # Of the objects that were last seen.
        self._meeting: list[Object] = []
        self._others: list[Object] = []

    @property
    def calls_user_code(self) -> bool:
        return callable(self._condition)

    @property
    def result(self) -> Object | list[Object]:
        """What `wait_for` returns, once the goal is reached."""
        if self.target.labels is not None:
            return self._meeting
        return {} if self._deleted else self._meeting[0]

    def is_reached(self, objects: list[Object]) -> bool:
        self._meeting = []
        self._others = []
        for obj in objects:
            group = self._meeting if not self._deleted and self._is_met(obj) else self._others
            group.append(obj)
        if self._deleted:
            return not objects
        if self._count is None:
            return bool(objects) and not self._others
        return len(self._meeting) == self._count

    def _is_met(self, obj: Object) -> bool:
        condition = self._condition
        if isinstance(condition, str):
            kind, _, status = condition.partition("=")
            found = (each for each in at(obj, "status", "conditions") or () if each.get("type") == kind)
            return any(each.get("status") == (status or "True") for each in found)
        if not callable(condition):
            return _contains(obj, condition or {})
        try:
            return bool(condition(obj))
        except (LookupError, StopIteration) as error:
            # `lambda pod: pod["status"]["podIP"]` means that the field is to appear.
            self._trouble = f" The condition raised {error!r}."
            return False

    def timed_out(self, seconds: float, causes: list[str]) -> TimeoutError:
        counted = "" if self._count is None else f"exactly {self._count} "
        opening = f"waited {seconds} s for {counted}{self.target} {self._wanted()}.{self._trouble}"
        if not self._meeting and not self._others:
            opening += " It does not exist." if self.target.name else " There are none."
        elif self.target.labels is not None and not self._deleted:
            opening += f" {len(self._meeting)} of {len(self._meeting) + len(self._others)} did."
        return TimeoutError("\n\n".join([opening, *causes, *self._last_state()]))

    def history(self, journal: Journal, registry: Registry) -> list[str]:
        """A paragraph on the object that was waited for, or on the first of those that kept the wait from ending."""
        target = self.target
        name = target.name
        namespace = target.namespace
        if name is None and self._others:
            namespace, name = key_of(self._others[0])
        if name is None or not registry.find(target.resource).resource.is_stored:
            return []
        changes = changes_of(journal, registry, target.resource, name, namespace)
        return (
            [paragraph(f"The history of {name!r}", lines_for_report(changes, names_objects=False))] if changes else []
        )

    def _wanted(self) -> str:
        if self._deleted:
            return "to be deleted"
        if self._condition is None:
            return "to exist"
        return f"to meet {_source(self._condition) if callable(self._condition) else repr(self._condition)}"

    def _last_state(self) -> list[str]:
        """Of an object that kept the wait from ending, the parts that the condition is about."""
        if not self._others:
            return []
        obj = self._others[0]
        obj["metadata"].pop("managedFields", None)
        hide_secret_values(obj)
        parts = list(obj)
        if self._deleted:
            parts = ["metadata"]
        elif isinstance(self._condition, str):
            parts = ["status"]
        elif isinstance(self._condition, dict):
            parts = list(self._condition)
        shown = yaml.encode({name: obj.get(name) for name in parts}).decode()
        if self.target.name:
            return [f"It last was:\n\n{shown}"]
        names = [each["metadata"]["name"] for each in self._others[:_MOST_NAMES]]
        return [f"Still waiting for {', '.join(names)}. The first last was:\n\n{shown}"]


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(value, dict):
        return all(_contains(value.get(name), item) for name, item in wanted.items())
    return bool(value == wanted)


def _source(function: Callable[[Object], object]) -> str:
    """A lambda's text, or another function's name."""
    if not inspect.isfunction(function):
        return repr(function)
    if function.__name__ != "<lambda>":
        return f"{function.__name__}()"
    code = function.__code__
    # Several lambdas may start on one line. This one is the smallest whose body holds its instructions.
    starts = {(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end}
    candidates = []
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            first = (node.lineno, node.col_offset)
            last = (node.end_lineno or 0, node.end_col_offset or 0)
            if all(first <= start <= last for start in starts):
                candidates.append(ast.unparse(node))
    return f"`{min(candidates, key=len)}`" if candidates else repr(function)
