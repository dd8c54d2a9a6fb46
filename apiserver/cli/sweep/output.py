"""Picks from what a command printed the few lines that say why it failed."""

import os
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import IO

from apiserver.sweep.findings import without_incidentals

_MOST_BYTES = 1 << 20
_MOST_LINES = 3
_MOST_LINES_OF_A_MESSAGE = 100
_LONGEST_LINE = 1000
_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_GO_SUBTEST = re.compile(r"(--- FAIL: \S+)/")
_GO_MESSAGE = re.compile(r"\s*\w+_test\.go:\d+:")
_GINKGO_MESSAGE = re.compile(r"\s*\[FAILED\] (?!in \[)")
_GINKGO_SUMMARY = re.compile(r"\[(FAIL|PANICKED!|TIMEDOUT)\] (?!in \[)")
_GINKGO_PLACE = re.compile(r"\s*In \[.*\] at: (\S+)")
# Gomega gives an error as its Go type, its text, and then all its fields between braces.
_GOMEGA_TYPE = re.compile(r"\s*<\S+ \| 0x[0-9a-f]+>:\s*$")
_UNITTEST_HEADING = re.compile(r"(FAIL|ERROR): \w+ \([\w.]+\)")
_EXCEPTION = re.compile(r"[\w.]+(Error|Exception)\b")
# How test runners word a failure. The first pattern that matches any line wins.
_FAILURES = [
    re.compile(pattern)
    for pattern in (
        r"^--- FAIL: |^panic: |^\w+_test\.go:\d+: \S",  # go test
        r"^\[ERROR\]   \S",  # Surefire's summary
        r"^(FAILED|ERROR) \S+::",  # pytest's summary
        rf"^{_UNITTEST_HEADING.pattern}",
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
    if specs := list(filter(_GINKGO_SUMMARY.match, lines)):
        # Later specs may have failed only because the first did.
        more = [f"and {len(specs) - 1} more"] if len(specs) > 1 else []
        return [specs[0], *list(filter(_GINKGO_MESSAGE.match, lines))[:1], *more]
    for pattern in _FAILURES:
        if found := [line for line in lines if pattern.search(line)]:
            return found[:_MOST_LINES]
    return lines[-1:]


def _lines(output: str) -> Iterator[str]:
    """A line that begins a failure's message is given with the rest of that message."""
    lines = [line[:_LONGEST_LINE] for line in output.splitlines() if line.strip()]
    for position, line in enumerate(lines):
        rest = lines[position + 1 : position + _MOST_LINES_OF_A_MESSAGE]
        if _GO_MESSAGE.match(line):
            line = _go_message(line, rest)
        elif _GINKGO_MESSAGE.match(line):
            line = _ginkgo_message(line, rest)
        elif _UNITTEST_HEADING.match(line):
            line = _joined([line, next(filter(_EXCEPTION.match, rest), "")])
        # fabric8 repeats an error's message among all the fields of its Status.
        yield line.partition(" Received status: Status(")[0].strip()[:_LONGEST_LINE]


def _go_message(first: str, rest: list[str]) -> str:
    return _joined([first, *takewhile(lambda line: _indent(line) > _indent(first), rest)])


def _ginkgo_message(first: str, rest: list[str]) -> str:
    """With its place first. The fields of an error may push the place too far down."""
    place = next((found[1] for found in map(_GINKGO_PLACE.match, rest) if found), "")
    message = _joined([first.partition("]")[2], *takewhile(lambda line: not _GINKGO_PLACE.match(line), rest)])
    return f"[FAILED] {os.path.basename(place)}: {message}" if place else f"[FAILED] {message}"


def _joined(lines: list[str]) -> str:
    before_fields = takewhile(lambda line: line.strip() != "{", lines)
    return " ".join(word for line in before_fields if not _GOMEGA_TYPE.match(line) for word in line.split())


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
