"""Picks from what a command printed the few lines that say why it failed."""

import os
import re
from typing import IO

from apiserver.sweep.findings import without_incidentals

_MOST_BYTES = 1 << 20
_MOST_LINES = 3
_LONGEST_LINE = 300
_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_GO_SUBTEST = re.compile(r"(--- FAIL: \S+)/")
# How test runners word a failure. The first pattern that matches any line wins.
_FAILURES = [
    re.compile(pattern)
    for pattern in (
        r"^\[(FAIL|PANICKED!|TIMEDOUT)\] ",  # Ginkgo's summary
        r"^--- FAIL: |^panic: |^\w+_test\.go:\d+: \S",  # go test
        r"^\[ERROR\]   \S",  # Surefire's summary
        r"^(FAILED|ERROR) \S+::",  # pytest's summary
        r"^not ok ",  # TAP
    )
]


def read_output(file: IO[bytes]) -> str:
    """Its end, without colors. The command may still be writing to the file, so its position is left alone."""
    size = os.fstat(file.fileno()).st_size
    data = os.pread(file.fileno(), _MOST_BYTES, max(0, size - _MOST_BYTES))
    return _COLOR.sub("", data.decode(errors="replace"))


def telling_lines(output: str, usual_output: str) -> list[str]:
    """A line that a run also prints when it passes explains nothing."""
    usual = {without_incidentals(line) for line in _lines(usual_output)}
    lines = [line for line in _lines(output) if without_incidentals(line) not in usual]
    # go test fails each parent of a subtest too.
    parents = {subtest[1] for line in lines if (subtest := _GO_SUBTEST.match(line))}
    lines = [line for line in lines if line.rpartition(" (")[0] not in parents]
    for pattern in _FAILURES:
        if found := [line for line in lines if pattern.search(line)]:
            return found[:_MOST_LINES]
    return lines[-1:]


def _lines(output: str) -> list[str]:
    return [line.strip()[:_LONGEST_LINE] for line in output.splitlines() if line.strip()]
