"""The Events that a pod is yet to get, and the warnings that are repeated for as long as their cause lasts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apiserver.node.reports import Notice
from apiserver.node.states import Container

# A container, or None for the pod itself.
Subject = Container | None


class Rhythm(NamedTuple):
    """The wait between two repeats, in seconds. It doubles from the first to the longest."""

    first: float
    longest: float


@dataclass(slots=True)
class _Repeat:
    notices: Sequence[Notice]
    rhythm: Rhythm
    wait: float
    due: float

    def advance(self, now: float) -> int:
        """Returns how many repeats have come due."""
        count = 0
        while self.due <= now:
            self.wait = min(2 * self.wait, self.rhythm.longest)
            steps = int((now - self.due) // self.wait) + 1 if self.wait == self.rhythm.longest else 1
            self.due += steps * self.wait
            count += steps
        return count


class Notices:
    def __init__(self) -> None:
        # The Events that the kubelet has yet to record, with their counts, in the order of their first occurrence.
        self.unrecorded: dict[tuple[Notice, Subject], int] = {}
        self._repeats: dict[Subject, _Repeat] = {}

    def add(self, notice: Notice, subject: Subject = None, times: int = 1) -> None:
        if times:
            self.unrecorded[notice, subject] = self.unrecorded.get((notice, subject), 0) + times

    def add_lasting(self, notices: Sequence[Notice], subject: Subject, rhythm: Rhythm, now: float) -> None:
        """Adds Events that repeat until `end` is called. A subject has one set of them at a time."""
        for notice in notices:
            self.add(notice, subject)
        repeat = self._repeats.get(subject)
        if repeat and repeat.rhythm == rhythm:
            repeat.notices = notices
        else:
            self._repeats[subject] = _Repeat(notices, rhythm, wait=rhythm.first, due=now + rhythm.first)

    def end(self, subject: Subject) -> None:
        self._repeats.pop(subject, None)

    @property
    def due(self) -> float | None:
        return min(repeat.due for repeat in self._repeats.values()) if self._repeats else None

    def take_due(self, now: float) -> Iterator[tuple[Subject, Sequence[Notice], int]]:
        """Yields each repeat that is due, and how often. After a jump of the clock that can be more than once."""
        for subject, repeat in list(self._repeats.items()):
            if times := repeat.advance(now):
                yield subject, repeat.notices, times


def failed_pull(name: str, why: str) -> list[Notice]:
    """The Events of one attempt and its back-off."""
    image = f'image "{name}"'
    return [
        Notice("Normal", "Pulling", f"Pulling {image}"),
        Notice("Warning", "Failed", f"Failed to pull {image}: {why}"),
        Notice("Warning", "Failed", "Error: ErrImagePull"),
        Notice("Normal", "BackOff", f"Back-off pulling {image}"),
        Notice("Warning", "Failed", "Error: ImagePullBackOff"),
    ]
