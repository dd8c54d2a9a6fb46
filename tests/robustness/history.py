"""What the clients of one run saw, and what the store itself says happened."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

# The status of a request that got no answer, or one that says the outcome is not known.
UNKNOWN = 0


class Write(NamedTuple):
    """One entry of the store's own history."""

    revision: int
    # As in "pods/default/web".
    key: str
    # None for a delete.
    value: bytes | None


class Version(NamedTuple):
    """One version of a ConfigMap."""

    name: str
    revision: int
    # Unique to the write that made this version.
    token: str
    # The token of the last write that was not a patch. A patch must carry it over.
    base: str
    colour: str

    @classmethod
    def of(cls, obj, revision=None):
        metadata, data = obj["metadata"], obj["data"]
        revision = revision or int(metadata["resourceVersion"])
        return cls(metadata["name"], revision, data["token"], data["base"], metadata["labels"]["colour"])


class Change(NamedTuple):
    revision: int
    name: str
    # None for a delete.
    version: Version | None

    @classmethod
    def of(cls, write):
        version = write.value and Version.of(msgspec.json.decode(write.value), write.revision)
        return cls(write.revision, write.key.rpartition("/")[2], version)


@dataclass(kw_only=True, slots=True)
class Operation:
    # create, update, patch, delete, get or list; or foreign, for a write made in etcd directly.
    verb: str
    began: float
    ended: float = math.inf
    status: int = UNKNOWN
    name: str = ""
    token: str = ""
    # The revision that a write was conditional on, or that a list had to have.
    expected: int = 0
    # What the answer showed.
    versions: list[Version] = field(default_factory=list)
    revision: int = 0
    # A list's label selector, and whether it had to be up to date.
    colour: str = ""
    consistent: bool = True
    via: str = ""


@dataclass(kw_only=True)
class Stream:
    """One watch request."""

    # The revision that it followed. With initial events, that of the bookmark that ended them.
    after: int
    colour: str = ""
    # Each is a type and a Version, or BOOKMARK and a revision.
    events: list[tuple] = field(default_factory=list)
    expired: bool = False
    via: str = ""

    @property
    def position(self):
        kind, seen = self.events[-1] if self.events else ("BOOKMARK", self.after)
        return seen if kind == "BOOKMARK" else seen.revision


@dataclass
class History:
    operations: list[Operation] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    # In order, read from the store's own history. `last` is its revision when the run ended.
    changes: list[Change] = field(default_factory=list)
    last: int = 0
