"""Writes, the faults that each can meet, and which pairs of them a sweep tries."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

FAULTS = ("error", "conflict", "throttle", "timeout-after-commit", "lag", "expire-history")
_PAIR = re.compile(r"(?P<fault>[-a-z]+):(?P<verb>[a-z]+):(?P<resource>[^:]+):(?P<place>[1-9][0-9]*):(?P<user>.+)")


class Write(NamedTuple):
    """Known without its object's name, which may be generated, or be another's turn among concurrent workers."""

    user: str
    verb: str
    # With its group and any subresource: "deployments.apps/status".
    resource: str
    # Among the writes that have the same three, from 1.
    place: int

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} #{self.place} by {self.user}"


class Pair(NamedTuple):
    fault: str
    write: Write

    def __str__(self) -> str:
        return f"{self.fault} at {self.write}"

    @property
    def id(self) -> str:
        write = self.write
        return f"{self.fault}:{write.verb}:{write.resource}:{write.place}:{write.user}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads an `id`. Raises ValueError."""
        found = _PAIR.fullmatch(text)
        if not found or found["fault"] not in FAULTS:
            raise ValueError(f"{text!r} is not FAULT:VERB:RESOURCE:PLACE:USER, as a sweep's report gives it")
        return cls(found["fault"], Write(found["user"], found["verb"], found["resource"], int(found["place"])))


@dataclass(frozen=True)
class Scope:
    """What `sweep=` says."""

    user: str | None = None
    # As kubectl names it, optionally with a subresource.
    resource: str | None = None
    faults: tuple[str, ...] = FAULTS
    # Of runs with a fault.
    limit: int = 200

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Raises ValueError."""
        if given is True:
            return cls()
        known = [field.name for field in fields(cls)]
        if not isinstance(given, Mapping) or not set(given) <= set(known):
            raise ValueError(f"sweep= takes True, False, or a dict with some of {', '.join(known)}")
        faults = given.get("faults", FAULTS)
        if not isinstance(faults, (list, tuple)) or not faults or any(fault not in FAULTS for fault in faults):
            raise ValueError(f"a sweep's faults are a list with some of {', '.join(FAULTS)}")
        scope = cls(**{**given, "faults": tuple(faults)})
        if type(scope.limit) is not int or scope.limit < 1:
            raise ValueError("a sweep's limit must be a number above 0")
        if not isinstance(scope.user or "", str) or not isinstance(scope.resource or "", str):
            raise ValueError("a sweep's user and its resource are each one name")
        return scope

    def pairs(self, writes: list[Write], may_conflict: set[Write]) -> list[Pair]:
        """The first of each sort of write comes first, so that a sweep that is cut has still tried every sort."""
        return [
            Pair(fault, write)
            for write in sorted(writes, key=lambda write: write.place)
            for fault in self.faults
            if fault != "conflict" or write in may_conflict
        ]
