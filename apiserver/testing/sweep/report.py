"""What a sweep found."""

import shlex
from collections import Counter
from dataclasses import dataclass, field

from apiserver.inspection.contents import described
from apiserver.meta.text import printable
from apiserver.testing.sweep.pairs import Pair
from apiserver.testing.sweep.run import Run

_MOST_NAMES = 5
_LONGEST_REASON = 300


@dataclass
class Findings:
    # What pytest takes to run just this test.
    test: str
    clean: Run
    # How many pairs there are, whether or not all were tried.
    planned: int
    passed: int = 0
    # Each with the first line of its failure.
    failed: dict[Pair, str] = field(default_factory=dict)
    # Those whose write never came, with the failure if there was one all the same.
    missed: dict[Pair, str] = field(default_factory=dict)
    left_over: dict[Pair, list[str]] = field(default_factory=dict)

    def add(self, run: Run, failure: str) -> None:
        assert run.pair
        if not run.is_hit and not failure:
            self.missed[run.pair] = failure
            return
        if failure:
            self.failed[run.pair] = failure
        else:
            self.passed += 1
        if left := _left_over(self.clean, run):
            self.left_over[run.pair] = left

    @property
    def summary(self) -> str:
        if not self.planned:
            return "no client sent a write that the sweep covers, so no fault was tried"
        tried = self.passed + len(self.failed) + len(self.missed)
        text = (
            f"{len(self.clean.writes)} writes, {tried} runs: {len(self.failed)} failed, {self.passed} passed, "
            f"{len(self.missed)} never came to their write, {len(self.left_over)} left objects over"
        )
        if tried < self.planned:
            text += f". CUT at its limit: {self.planned - tried} more pairs were not tried"
        return text

    @property
    def failures(self) -> list[str]:
        lines = []
        for pair, failure in self.failed.items():
            lines += [f"FAILED {pair}", f"    {failure[:_LONGEST_REASON]}", *self._details(pair)]
        return [printable(line) for line in lines]

    @property
    def remarks(self) -> list[str]:
        """What is worth knowing of the pairs that did not fail."""
        lines = []
        for pair in self.left_over:
            if pair not in self.failed:
                lines += [f"PASSED {pair}", *self._details(pair)]
        for pair, failure in self.missed.items():
            lines.append(f"NEVER CAME {pair}")
            if failure:
                lines.append(f"    The test failed without any fault: {failure[:_LONGEST_REASON]}")
        return [printable(line) for line in lines]

    def _details(self, pair: Pair) -> list[str]:
        lines = [f"    left over: {each}" for each in self.left_over.get(pair, ())]
        return [*lines, f"    replay: {shlex.join(['pytest', self.test, f'--apiserver-replay={pair.id}'])}"]


def _left_over(clean: Run, run: Run) -> list[str]:
    """Names may be generated, so only the number of each resource's objects is compared."""
    surplus = Counter(each[0] for each in run.objects) - Counter(each[0] for each in clean.objects)
    known = set(clean.objects)
    lines = []
    for resource, count in surplus.items():
        names = [described("", *each[1:]).strip() for each in run.objects if each[0] == resource and each not in known]
        among = "" if len(names) == count else "among "
        lines.append(f"{count} more {resource} than without a fault, {among}{', '.join(names[:_MOST_NAMES])}")
    return lines
