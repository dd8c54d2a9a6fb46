"""A cacher's states, what moves it between them, and who answers a read in each.

A cacher is *initializing* until it has listed its resource, and *ready* while it follows the feed. A gap in the
feed, or a value that cannot be decoded, sends it back to initializing. *Paused* is entered and left on request
only. *Stopped* is final.
"""

from enum import StrEnum
from typing import Literal


class State(StrEnum):
    INITIALIZING = "initializing"
    READY = "ready"
    PAUSED = "paused"
    STOPPED = "stopped"


Trigger = Literal["listed", "invalidated", "pause", "resume", "stop"]

# A trigger that a state does not list changes nothing.
TRANSITIONS: dict[State, dict[Trigger, State]] = {
    State.INITIALIZING: {
        "listed": State.READY,
        "invalidated": State.INITIALIZING,
        "pause": State.PAUSED,
        "stop": State.STOPPED,
    },
    State.READY: {"invalidated": State.INITIALIZING, "pause": State.PAUSED, "stop": State.STOPPED},
    State.PAUSED: {"resume": State.INITIALIZING, "stop": State.STOPPED},
    State.STOPPED: {},
}


class Source(StrEnum):
    CACHE = "cache"
    STORAGE = "storage"


def plan(state: State, *, fall_back: bool, cheap: bool) -> Source | Literal[429, 503]:
    """Who answers a read, or the status that refuses it.

    `cheap` reads are those that upstream lets through to storage: one object, an exact revision,
    or a page with no selector.
    """
    if state is State.READY:
        return Source.CACHE
    if state is State.STOPPED:
        return 503
    return Source.STORAGE if fall_back or cheap else 429
