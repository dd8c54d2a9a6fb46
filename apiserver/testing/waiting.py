"""Waits for an object to come to a wanted state."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from typing import Any

from apiserver.codec import yaml
from apiserver.meta import Object
from apiserver.meta.checks import at
from apiserver.meta.options import ListOptions
from apiserver.meta.selectors import FieldTerm
from apiserver.registry import queries
from apiserver.registry.client import LocalClient

Condition = str | Object | Callable[[Object], object] | None


class Wait:
    """The test's thread judges each state, so that a condition may itself use the server's handle."""

    def __init__(self, what: str, condition: Condition, deleted: bool) -> None:
        if deleted and condition is not None:
            raise ValueError("give a condition or deleted=True, not both")
        self._what, self._condition, self._deleted = what, condition, deleted
        self._last: Object | None = None
        self._trouble = ""

    def is_over(self, obj: Object | None) -> bool:
        self._last = obj
        if obj is None or self._deleted:
            return obj is None and self._deleted
        condition = self._condition
        if isinstance(condition, str):
            kind, _, status = condition.partition("=")
            found = (each for each in at(obj, "status", "conditions") or () if each.get("type") == kind)
            return any(each.get("status") == (status or "True") for each in found)
        if not callable(condition):
            return _contains(obj, condition or {})
        try:
            return bool(condition(obj))
        except LookupError as error:
            # `lambda pod: pod["status"]["podIP"]` means that the field is to appear.
            self._trouble = f" The condition raised {error!r}."
            return False

    def timed_out(self, seconds: float) -> TimeoutError:
        goal = (
            "to be deleted"
            if self._deleted
            else "to exist"
            if self._condition is None
            else f"to meet {self._condition!r}"
        )
        opening = f"waited {seconds} s for {self._what} {goal}.{self._trouble}"
        if self._last is None:
            return TimeoutError(f"{opening} It does not exist.")
        self._last["metadata"].pop("managedFields", None)
        return TimeoutError(f"{opening} It last was:\n\n{yaml.encode(self._last).decode()}")


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(value, dict):
        return all(_contains(value.get(name), item) for name, item in wanted.items())
    return bool(value == wanted)


async def next_state(
    client: LocalClient, resource: str, name: str, namespace: str, seen: Object | None, seconds: float
) -> Object | None:
    """The object, once it differs from `seen` or the time is up."""
    call = client.call(resource, namespace=namespace)
    options = ListOptions(
        fields=(FieldTerm("metadata.name", name),), watch=True, match="NotOlderThan", send_initial_events=False
    )
    watch = await queries.watch(call, options)
    if await client.get(resource, name, namespace) == seen:
        async with aclosing(watch.stream()) as stream:
            arrival = asyncio.ensure_future(anext(stream))
            await asyncio.wait([arrival], timeout=seconds)
            arrival.cancel()
            await asyncio.gather(arrival, return_exceptions=True)
    return await client.get(resource, name, namespace)
