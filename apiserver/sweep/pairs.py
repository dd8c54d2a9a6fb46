"""How a write is identified, which faults apply to it, and what narrows a sweep."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from apiserver.faults import WRITES

CRASH = "crash"
# The one fault that belongs to no write.
SLOW_CLUSTER = "slow-cluster"
# What pytest tries unless it is told otherwise.
BASIC_FAULTS = ("error", "conflict", "throttle", "timeout-after-commit", "lag", "expire-history")
ALL_FAULTS = (*BASIC_FAULTS, CRASH, SLOW_CLUSTER)
# For each fault that answers with an error, a part of that error's message.
ERROR_TEXTS = {
    "error": "Internal Server Error (injected)",
    "conflict": "the object has been modified; please apply",
    "throttle": "Too many requests, please try again later",
    "timeout-after-commit": "a timeout was injected",
}
_SLOW_CLUSTER_SECONDS = 0.5
_PAIR = re.compile(
    r"(?P<fault>[-a-z]+):(?P<verb>[a-z]+):(?P<resource>[^:]+):(?P<place>[1-9][0-9]{0,8}):(?P<user>.+?)"
    r"(,agent=(?P<agent>[^,]+))?(,cluster=(?P<cluster>[^,]+))?"
)
_KEYS = ("user", "resource", "faults", "limit", "user_agent", "skip")


class Write(NamedTuple):
    """Identifies a write across runs. It has no object name, since names and the order of objects can vary."""

    user: str
    verb: str
    # With its group and any subresource: "deployments.apps/status".
    resource: str
    # Among the writes that are the same in all else, from 1.
    place: int
    # These two are empty where they are not needed to tell writes apart.
    agent: str = ""
    cluster: str = ""

    @property
    def writer(self) -> str:
        agent = f" ({self.agent})" if self.agent else ""
        cluster = f" in {self.cluster}" if self.cluster else ""
        return f"{self.user}{agent}{cluster}"

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} #{self.place} by {self.writer}"


class Pair(NamedTuple):
    fault: str
    write: Write | None = None

    def __str__(self) -> str:
        return f"{self.fault} at {self.write}" if self.write else self.fault

    @property
    def extra_latency(self) -> float:
        return _SLOW_CLUSTER_SECONDS if self.fault == SLOW_CLUSTER else 0

    @property
    def id(self) -> str:
        write = self.write
        if write is None:
            return self.fault
        optional = {"agent": write.agent, "cluster": write.cluster}
        suffix = "".join(f",{name}={quote(value, safe='/@')}" for name, value in optional.items() if value)
        return f"{self.fault}:{write.verb}:{write.resource}:{write.place}:{write.user}{suffix}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads an `id`. Raises ValueError."""
        if text == SLOW_CLUSTER:
            return cls(text)
        found = _PAIR.fullmatch(text)
        if not found or found["fault"] not in (*BASIC_FAULTS, CRASH):
            raise ValueError(f"{text!r} is not FAULT:VERB:RESOURCE:PLACE:USER, as a sweep's report gives it")
        agent, cluster = (unquote(found[name] or "") for name in ("agent", "cluster"))
        write = Write(found["user"], found["verb"], found["resource"], int(found["place"]), agent, cluster)
        return cls(found["fault"], write)


@dataclass(frozen=True)
class Scope:
    """Which pairs a sweep tries. An empty `users`, `user_agents` or `resources` stands for any."""

    users: tuple[str, ...] = ()
    # Each is a part of the User-Agent header.
    user_agents: tuple[str, ...] = ()
    # As kubectl names them, optionally with a subresource.
    resources: tuple[str, ...] = ()
    # Each is RESOURCE or VERB:RESOURCE.
    skipped: tuple[str, ...] = ()
    faults: tuple[str, ...] = BASIC_FAULTS
    # Of runs with a fault.
    limit: int = 200

    def __post_init__(self) -> None:
        """Raises ValueError."""
        if not self.faults or any(fault not in ALL_FAULTS for fault in self.faults):
            raise ValueError(f"a sweep's faults are all, or a list with some of {', '.join(ALL_FAULTS)}")
        if type(self.limit) is not int or self.limit < 1:
            raise ValueError("a sweep's limit must be a number above 0")
        for text in self.skipped:
            verb, colon, resource = text.rpartition(":") if isinstance(text, str) else ("", "", "")
            if not resource or (colon and verb not in WRITES):
                raise ValueError(f"a sweep skips RESOURCE or VERB:RESOURCE, as in create:secrets, and not {text!r}")

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Reads what `sweep=` says. Raises ValueError."""
        if given is True:
            return cls()
        if not isinstance(given, Mapping) or not set(given) <= set(_KEYS):
            raise ValueError(f"sweep= takes True, False, or a dict with some of {', '.join(_KEYS)}")
        faults = given.get("faults", BASIC_FAULTS)
        if faults == "all":
            faults = ALL_FAULTS
        skipped = given.get("skip", ())
        if not isinstance(skipped, (list, tuple)):
            raise ValueError("a sweep's skip is a list, as in ['create:secrets']")
        return cls(
            users=_one_name(given, "user"),
            user_agents=_one_name(given, "user_agent"),
            resources=_one_name(given, "resource"),
            skipped=tuple(skipped),
            faults=tuple(faults) if isinstance(faults, (list, tuple)) else (),
            limit=given.get("limit", cls.limit),
        )


def _one_name(given: Mapping[str, Any], key: str) -> tuple[str, ...]:
    name = given.get(key)
    if name is not None and not isinstance(name, str):
        raise ValueError(f"a sweep's {key} is one name")
    return () if name is None else (name,)
