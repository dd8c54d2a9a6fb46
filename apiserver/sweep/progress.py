"""Says what a sweep is doing: on a terminal in one line that is redrawn, and elsewhere a line at a time."""

import math
import shutil
from typing import TextIO

from apiserver.clock import real_monotonic
from apiserver.meta.text import printable
from apiserver.sweep.findings import Finding

_CLEAR_LINE = "\r\x1b[K"
_SECONDS_BETWEEN_LINES = 2
_LONGEST_REASON = 200


class Progress:
    def __init__(self, stream: TextIO, prefix: str, *, is_terminal: bool) -> None:
        self._stream = stream
        self._prefix = prefix
        self._is_terminal = is_terminal
        self._total = 0
        self._done = 0
        self._failed = 0
        self._jobs = 1
        # Of the run without faults, and of each since.
        self._seconds = 0.0
        self._last_line: float | None = None

    def begin(self, writes: int, runs: int, first_seconds: float, jobs: int = 1) -> None:
        """`first_seconds` is how long the run without faults took."""
        self._total = runs
        self._jobs = jobs
        self._seconds = first_seconds
        self.say(f"{writes} writes, {runs} runs to make, in about {self._time_left}")

    def add(self, finding: Finding) -> None:
        self._done += 1
        self._seconds += finding.outcome.seconds
        if finding.fails:
            self._failed += 1
            whose = ", probably the test's own write" if finding.outcome.is_tests_own_write else ""
            self.say(f"{finding.verdict} {finding.pair}{whose}: {finding.outcome.failure[:_LONGEST_REASON]}")
        self.show(unless_within=_SECONDS_BETWEEN_LINES)

    def show(self, *, unless_within: float) -> None:
        """Without a terminal, it adds no line so many seconds after the last."""
        now = real_monotonic()
        if not self._is_terminal and self._last_line is not None and now - self._last_line < unless_within:
            return
        self._last_line = now
        text = f"{self._done}/{self._total} runs, {self._failed} failed"
        if self._done:
            text += f", about {self._time_left} left"
        if self._is_terminal:
            # A line that wraps could not be redrawn.
            self._write(_CLEAR_LINE + printable(self._prefix + text)[1 - shutil.get_terminal_size().columns :])
        else:
            self.say(text)

    def say(self, text: str) -> None:
        self.clear()
        self._write(printable(self._prefix + text) + "\n")

    def clear(self) -> None:
        if self._is_terminal:
            self._write(_CLEAR_LINE)

    @property
    def _time_left(self) -> str:
        seconds = self._seconds / (1 + self._done) * math.ceil((self._total - self._done) / self._jobs)
        return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
