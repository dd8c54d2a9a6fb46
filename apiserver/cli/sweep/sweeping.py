"""The course of `apiserver sweep`: the run without faults, the runs with them, and the report."""

import asyncio
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from apiserver.cli.sweep import reports
from apiserver.cli.sweep.clusters import Setup
from apiserver.cli.sweep.runs import run_attached, run_captured
from apiserver.config import StartupError
from apiserver.meta.text import printable
from apiserver.sweep.findings import Findings, Verdict, sequel_text, verdict_on
from apiserver.sweep.outcomes import Outcome
from apiserver.sweep.pairs import SLOW_CLUSTER, Pair
from apiserver.sweep.progress import Progress

PAIR_FAILED = 1
NOTHING_SWEPT = 2
_SECONDS_OF_SILENCE = 30
_MOST_SORTS = 20
_OWN_WRITES_HINT = (
    "A test's own writes are faulted too, and a test rarely retries them. With --excuse-own-writes those runs do not "
    "count. To leave them out, use --skip VERB:RESOURCE, --user, or --user-agent if the operator has its own."
)
_NO_WRITES_HINT = (
    "No cluster of this run got a write. The command must use KUBECONFIG, or envtest with KUBEBUILDER_ASSETS. "
    "A suite with DownloadBinaryAssets: true starts the real programs instead."
)


@dataclass(frozen=True)
class Settings:
    jobs: int
    timeout: float | None
    junit: Path | None
    json: Path | None
    excuses_own_writes: bool


async def sweep(setup: Setup, settings: Settings) -> int:
    """Returns the exit code. Raises StartupError."""
    assert setup.scope
    progress = Progress(sys.stdout, "sweep: ", is_terminal=sys.stdout.isatty())
    progress.say(f"running without faults: {shlex.join(setup.command)}")
    with _now_and_then(lambda: progress.say("still running without faults")):
        clean = await run_captured(setup, None, settings.timeout)
    if clean.failure:
        print("\n".join(reports.last_lines(clean)))
        return _conclude(settings, clean, None, f"the command fails without faults ({clean.failure})")
    findings = Findings(
        clean,
        setup.scope,
        partial(_replay_command, setup),
        by_agent=clean.has_several_agents,
        spreads=True,
        excuses_own_writes=settings.excuses_own_writes,
    )
    if set(setup.scope.faults) != {SLOW_CLUSTER} and not any(pair.write for pair in findings.pairs):
        if not findings.writes:
            print("\n".join(map(printable, _writes_out_of_scope(clean))))
            return _conclude(settings, clean, None, "no client sent a write that the sweep covers")
        if not findings.pairs:
            return _conclude(settings, clean, None, "no write can meet the faults that were chosen")
    for line in _counted(f"{write.verb}:{write.resource} by {write.writer}" for write in findings.writes):
        progress.say(line)
    progress.begin(len(findings.writes), len(findings.pairs), clean.seconds, settings.jobs)
    try:
        with _now_and_then(partial(progress.show, unless_within=_SECONDS_OF_SILENCE)):
            await _try_pairs(setup, settings, clean, findings, progress)
    except asyncio.CancelledError:
        # Whoever interrupts a long sweep still gets what it has found.
        why = f"it was interrupted after {len(findings.found)} of {len(findings.pairs)} runs"
        _write_reports(settings, clean, findings, f"{findings.summary}. INCOMPLETE: {why}", why)
        raise
    finally:
        progress.clear()
        print("\n".join(["", *findings.failures, *findings.remarks]), flush=True)
    if any(each.fails and each.outcome.is_tests_own_write for each in findings.found):
        print(_OWN_WRITES_HINT)
    return _conclude(settings, clean, findings, _why_nothing_counts(findings))


async def replay(setup: Setup, pair: Pair) -> int:
    _, outcome = await run_attached(setup, pair)
    verdict = verdict_on(outcome)
    details = [f"    {line}" for line in (outcome.failure, sequel_text([outcome])) if line]
    print("\n".join(map(printable, [f"{verdict} {pair}", *details])))
    return {Verdict.PASSED: 0, Verdict.NEVER_CAME: NOTHING_SWEPT}.get(verdict, PAIR_FAILED)


async def _try_pairs(setup: Setup, settings: Settings, clean: Outcome, findings: Findings, progress: Progress) -> None:
    waiting = iter(findings.pairs)
    # Long enough for a test's own timeout to come first, which says more.
    timeout = settings.timeout or 120 + 5 * clean.seconds

    async def work() -> None:
        for pair in waiting:
            outcome = await run_captured(setup, pair, timeout, clean.output)
            outcome.output = "\n".join(reports.last_lines(outcome))
            progress.add(findings.add(outcome))

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(settings.jobs, len(findings.pairs))):
                workers.create_task(work())
    except* StartupError as errors:
        raise errors.exceptions[0] from None


@contextmanager
def _now_and_then(say: Callable[[], None]) -> Iterator[None]:
    """One run may take minutes. If `say` raises, the event loop logs it."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def repeat() -> None:
        nonlocal timer
        timer = loop.call_later(_SECONDS_OF_SILENCE, repeat)
        say()

    timer = loop.call_later(_SECONDS_OF_SILENCE, repeat)
    try:
        yield
    finally:
        timer.cancel()


def _writes_out_of_scope(clean: Outcome) -> list[str]:
    sent = [each for cluster in clean.clusters.values() for each in cluster.sent]
    lines = _counted(f"{each.verb}:{each.resource} by {each.user} ({each.agent})" for each in sent)
    return ["These writes came, and all were left out:", *lines] if lines else [_NO_WRITES_HINT]


def _counted(sorts_of_writes: Iterable[str]) -> list[str]:
    """Lists the sorts of writes with their counts, so that the user sees what a sweep can be narrowed by."""
    sorts = Counter(sorts_of_writes)
    lines = [f"{count:4} {sort}" for sort, count in sorts.items()]
    more = [f"     and {len(lines) - _MOST_SORTS} more sorts"] if len(lines) > _MOST_SORTS else []
    return lines[:_MOST_SORTS] + more


def _why_nothing_counts(findings: Findings) -> str:
    """Empty if a run at a write says something about the code under test, or if none was asked for."""
    verdicts = {each.verdict for each in findings.found if each.pair.write}
    if not verdicts or Verdict.PASSED in verdicts or findings.has_failed:
        return ""
    return "each write that came was the test's own" if Verdict.EXCUSED in verdicts else "no write came a second time"


def _replay_command(setup: Setup, pair: Pair) -> str:
    return shlex.join(["apiserver", "sweep", *setup.flags, "--replay", pair.id, "--", *setup.command])


def _conclude(settings: Settings, clean: Outcome, findings: Findings | None, problem: str) -> int:
    """`problem` says why nothing was swept, or is empty."""
    parts = [findings.summary if findings else "", f"{problem}, so nothing was swept" if problem else ""]
    summary = printable(". ".join(filter(None, parts)))
    print(summary)
    _write_reports(settings, clean, findings, summary, problem)
    if problem:
        return NOTHING_SWEPT
    return PAIR_FAILED if findings and findings.has_failed else 0


def _write_reports(settings: Settings, clean: Outcome, findings: Findings | None, summary: str, problem: str) -> None:
    for path, render in ((settings.json, reports.as_json), (settings.junit, reports.as_junit)):
        if path:
            write_report(path, render(clean, findings, summary, problem))


def write_report(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise StartupError(f"cannot write to {path}: {error.strerror}") from None
