"""What a sweep found, and its report."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from apiserver.inspection.contents import described
from apiserver.meta.text import printable
from apiserver.sweep.outcomes import Outcome, Sequel, pairs_for, writes_in_scope
from apiserver.sweep.pairs import Pair, Scope

_MOST_NAMES = 5
_LONGEST_REASON = 400
# Under these the write itself succeeds, so there is nothing to retry.
_LAGS = ("lag", "expire-history")
_OWN_WRITE = "probably a false alarm: the test itself got the error, from its own write or from code that it calls"
_FLAKY = "probably not this fault's doing: the test also failed like this in a run that had met no fault"
# A Go test's failure up to its line. What follows may differ from run to run, as a printed map's order does.
_UP_TO_LINE = re.compile(r".*?_test\.go:\d+:")
# What differs from run to run of the same failure: addresses, uids, times, ports, temporary paths, generated names.
_INCIDENTAL = re.compile(
    r"0x[0-9a-f]+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\d+(?:[.:]\d+)+|\d{4,}|apiserver-\w{8}\b"
    r"|(?<=-)[bcdfghjklmnpqrstvwxz2456789]{5,10}\b"
)


class Verdict(StrEnum):
    PASSED = "PASSED"
    FAILED = "FAILED"
    NEVER_CAME = "NEVER CAME"
    # The run failed before its write, so the fault is not the cause.
    BROKEN = "BROKEN"
    # It failed at the test's own write, and the user has asked that this does not count.
    EXCUSED = "EXCUSED"


@dataclass(frozen=True)
class Finding:
    pair: Pair
    outcome: Outcome
    verdict: Verdict
    left_over: list[str]
    restarted: list[str]

    @property
    def fails(self) -> bool:
        return self.verdict in (Verdict.FAILED, Verdict.BROKEN)


def verdict_on(outcome: Outcome) -> Verdict:
    if outcome.is_hit:
        return Verdict.FAILED if outcome.failure else Verdict.PASSED
    return Verdict.BROKEN if outcome.failure else Verdict.NEVER_CAME


def without_incidentals(text: str) -> str:
    return _INCIDENTAL.sub("*", text)


class Findings:
    def __init__(
        self,
        clean: Outcome,
        scope: Scope,
        replay: Callable[[Pair], str],
        *,
        by_agent: bool,
        spreads: bool = False,
        excuses_own_writes: bool = False,
    ) -> None:
        """`replay` gives the command that runs one pair again."""
        self.replay = replay
        self.writes = writes_in_scope(clean, by_agent=by_agent)
        every_pair = pairs_for(self.writes, scope, spreads=spreads)
        # Those that are to be tried.
        self.pairs = every_pair[: scope.limit]
        self.cut = len(every_pair) - len(self.pairs)
        self._has_pairs = bool(every_pair)
        self._clean = clean
        self._excuses_own_writes = excuses_own_writes
        self._found: dict[Pair, Finding] = {}
        # Where the test has failed before any fault.
        self._flaky_places: set[str] = set()

    def add(self, outcome: Outcome) -> Finding:
        assert outcome.pair
        # A test that stops at its own write leaves things over only because it has stopped.
        is_telling = outcome.is_hit and not outcome.is_tests_own_write
        left_over = _left_over(self._clean, outcome) if is_telling else []
        restarted = _restarted(self._clean, outcome) if is_telling else []
        verdict = Verdict.EXCUSED if self._excuses_own_writes and outcome.is_tests_own_write else verdict_on(outcome)
        if verdict is Verdict.BROKEN:
            self._flaky_places.add(_place_of(outcome))
        self._found[outcome.pair] = Finding(outcome.pair, outcome, verdict, left_over, restarted)
        return self._found[outcome.pair]

    def is_flaky(self, finding: Finding) -> bool:
        """Whether another run has failed as this one did, before it came to its fault."""
        outcome = finding.outcome
        is_finding = finding.verdict is Verdict.FAILED and not outcome.is_tests_own_write
        return is_finding and _place_of(outcome) in self._flaky_places

    @property
    def found(self) -> list[Finding]:
        """In the order of the pairs, however the runs ended."""
        return [self._found[pair] for pair in self.pairs if pair in self._found]

    @property
    def has_failed(self) -> bool:
        return any(finding.fails for finding in self.found)

    @property
    def summary(self) -> str:
        if not self._has_pairs and self.writes:
            return f"none of the {len(self.writes)} writes can meet the faults that were chosen, so no fault was tried"
        if not self._has_pairs:
            return "no client sent a write that the sweep covers, so no fault was tried"
        found = self.found
        counts = Counter(finding.verdict for finding in found)
        text = (
            f"{len(self.writes)} writes, {len(found)} runs: {counts[Verdict.FAILED]} failed, "
            f"{counts[Verdict.PASSED]} passed, {counts[Verdict.NEVER_CAME]} never came to their write, "
            f"{sum(bool(finding.left_over) for finding in found)} left objects over"
        )
        if restarted := sum(bool(finding.restarted) for finding in found):
            text += f", {restarted} restarted a container"
        if counts[Verdict.EXCUSED]:
            text += f", {counts[Verdict.EXCUSED]} were excused as the test's own writes"
        if counts[Verdict.BROKEN]:
            text += f", {counts[Verdict.BROKEN]} failed before their write"
        if own := sum(finding.fails and finding.outcome.is_tests_own_write for finding in found):
            text += f". Of the failures, {own} seem to be at the test's own writes"
        if flaky := sum(map(self.is_flaky, found)):
            text += f". {flaky} failed as the test also did without a fault"
        if found and not any(finding.outcome.is_hit for finding in found):
            text += ". NO FAULT HAPPENED"
        if self.cut:
            text += f". CUT at its limit: {self.cut} more pairs were not tried"
        return text

    @property
    def failures(self) -> list[str]:
        """Pairs that fail alike share their lines. The likely false alarms come last."""
        groups: dict[object, list[Finding]] = {}
        for finding in sorted(self.found, key=lambda each: (each.outcome.is_tests_own_write, self._is_by_chance(each))):
            if self._is_by_chance(finding):
                groups.setdefault((finding.verdict, _place_of(finding.outcome)), []).append(finding)
            elif finding.fails:
                groups.setdefault(_likeness(finding), []).append(finding)
        return [line for group in groups.values() for line in self.lines_for(group)]

    @property
    def remarks(self) -> list[str]:
        """What is worth knowing of the pairs that did not fail."""
        lines = []
        for finding in self.found:
            if finding.verdict is Verdict.PASSED and (finding.left_over or finding.restarted):
                lines += self.lines_for([finding])
        for verdict in (Verdict.NEVER_CAME, Verdict.EXCUSED):
            lines += [printable(f"{verdict} {finding.pair}") for finding in self.found if finding.verdict is verdict]
        return lines

    def lines_for(self, group: list[Finding]) -> list[str]:
        first = group[0]
        details = [first.outcome.failure[:_LONGEST_REASON]]
        if first.verdict is Verdict.BROKEN:
            details.append("no fault had happened yet: the test is flaky, or keeps state from one run to the next")
        elif self.is_flaky(first):
            details.append(_FLAKY)
        else:
            details.append(sequel_text([finding.outcome for finding in group]))
            details.append(_OWN_WRITE if first.outcome.is_tests_own_write else "")
            details += [f"left over: {each}" for each in first.left_over]
            details += [f"restarted: {each}" for each in first.restarted]
        details += [f"replay: {self.replay(finding.pair)}" for finding in group]
        lines = [f"{finding.verdict} {finding.pair}" for finding in group]
        return [printable(line) for line in (*lines, *(f"    {detail}" for detail in details if detail))]

    def _is_by_chance(self, finding: Finding) -> bool:
        return finding.verdict is Verdict.BROKEN or self.is_flaky(finding)


def _place_of(outcome: Outcome) -> str:
    found = _UP_TO_LINE.match(outcome.failure)
    return without_incidentals(found[0] if found else outcome.failure)


def sequel_text(outcomes: list[Outcome]) -> str:
    """For runs whose clients did alike. Empty if no write met a fault."""
    sequels = [outcome.sequel for outcome in outcomes if outcome.sequel]
    if not sequels:
        return ""
    seconds = _span(sequels)
    kind = _sequel_kind(outcomes[0])
    if kind == "retried":
        return f"the client retried after {seconds}"
    if kind == "went on":
        return (
            f"the client went on without retrying, to {sequels[0].next_write}; the test ended {seconds} after the fault"
        )
    if kind == "had not retried":
        return f"the client had not retried when the test ended, {seconds} after the fault"
    if kind == "repeated":
        return f"the write succeeded, and the client sent one like it {seconds} later"
    return f"the write succeeded, and the client sent no other like it in the {seconds} until the test ended"


def _sequel_kind(outcome: Outcome) -> str:
    if not outcome.sequel or not outcome.pair:
        return ""
    if outcome.pair.fault in _LAGS:
        return "repeated" if outcome.sequel.kind == "retried" else "not repeated"
    return outcome.sequel.kind


def _span(sequels: list[Sequel]) -> str:
    seconds = sorted(sequel.seconds for sequel in sequels)
    return " to ".join(dict.fromkeys(f"{each:.2f}" for each in (seconds[0], seconds[-1]))) + " s"


def _likeness(finding: Finding) -> object:
    sequel = finding.outcome.sequel
    kind = _sequel_kind(finding.outcome)
    next_write = sequel.next_write if sequel and kind == "went on" else ""
    texts = (finding.outcome.failure, next_write, *finding.left_over, *finding.restarted)
    return finding.verdict, kind, finding.outcome.is_tests_own_write, tuple(map(without_incidentals, texts))


def _left_over(clean: Outcome, run: Outcome) -> list[str]:
    """Names may be generated, so only the number of each resource's objects is compared."""
    objects = run.objects
    # Several clusters may each have an object of the same name.
    new = Counter(objects) - Counter(clean.objects)
    surplus = Counter(each[0] for each in objects) - Counter(each[0] for each in clean.objects)
    lines = []
    for resource, count in surplus.items():
        names = [described("", *each[1:]).strip() for each in new.elements() if each[0] == resource]
        among = "" if len(names) == count else "among "
        lines.append(f"{count} more {resource} than without a fault, {among}{', '.join(names[:_MOST_NAMES])}")
    return lines


def _restarted(clean: Outcome, run: Outcome) -> list[str]:
    """Pods' names may be generated, so containers are compared by their own names."""
    surplus = Counter(each[2] for each in run.restarts) - Counter(each[2] for each in clean.restarts)
    lines = []
    for container, count in surplus.items():
        pods = list(dict.fromkeys(f"{each[0]}/{each[1]}" for each in run.restarts if each[2] == container))
        times = "once" if count == 1 else f"{count} times"
        lines.append(
            f"the container {container}, {times} more than without a fault, in {', '.join(pods[:_MOST_NAMES])}"
        )
    return lines
