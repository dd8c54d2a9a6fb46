"""The course of `apiserver sweep`: the run without faults, the runs with them, and the report."""

import asyncio
import math
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from apiserver.cli.sweep import reports
from apiserver.cli.sweep.clusters import OWN, Setup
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
_ENVTEST_HINT = (
    "Under envtest a test's own writes are faulted too, and a test rarely retries them. Leave them out with "
    "--skip VERB:RESOURCE, or give the manager's config a UserAgent and pass --user-agent."
)


@dataclass(frozen=True)
class Settings:
    jobs: int
    timeout: float | None
    junit: Path | None
    json: Path | None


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
    findings = Findings(clean, setup.scope, partial(_replay_command, setup), by_agent=clean.has_several_agents)
    if set(setup.scope.faults) != {SLOW_CLUSTER} and not any(pair.write for pair in findings.pairs):
        if not findings.writes:
            return _conclude(settings, clean, None, "no client sent a write that the sweep covers")
        if not findings.pairs:
            return _conclude(settings, clean, None, "no write can meet the faults that were chosen")
    for line in _sorts_of_writes(findings):
        progress.say(line)
    rounds = math.ceil(len(findings.pairs) / settings.jobs)
    progress.begin(len(findings.writes), len(findings.pairs), clean.seconds * rounds)
    try:
        with _now_and_then(partial(progress.show, unless_within=_SECONDS_OF_SILENCE)):
            await _try_pairs(setup, settings, clean, findings, progress)
    finally:
        # Whoever interrupts a long sweep still gets what it has found.
        progress.clear()
        print("\n".join(["", *findings.failures, *findings.remarks]), flush=True)
    if not (setup.scope.users or setup.scope.user_agents) and _may_be_the_tests_own_writes(clean, findings):
        print(_ENVTEST_HINT)
    is_any_hit = any(each.outcome.is_hit and each.pair.write for each in findings.found)
    is_empty = not is_any_hit and not findings.has_failed and any(pair.write for pair in findings.pairs)
    return _conclude(settings, clean, findings, "no write came a second time" if is_empty else "")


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
    """One run may take minutes."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(_SECONDS_OF_SILENCE)
            say()

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()


def _sorts_of_writes(findings: Findings) -> list[str]:
    """What there is to narrow a sweep by."""
    sorts = Counter(f"{write.verb}:{write.resource} by {write.writer}" for write in findings.writes)
    lines = [f"{count:4} {sort}" for sort, count in sorts.items()]
    more = [f"     and {len(lines) - _MOST_SORTS} more sorts"] if len(lines) > _MOST_SORTS else []
    return lines[:_MOST_SORTS] + more


def _may_be_the_tests_own_writes(clean: Outcome, findings: Findings) -> bool:
    is_under_envtest = any(cluster.sent for name, cluster in clean.clusters.items() if name != OWN)
    refusals = [each for each in findings.found if each.fails and each.pair.fault in ("error", "conflict")]
    is_unretried = any(each.outcome.sequel and each.outcome.sequel.kind != "retried" for each in refusals)
    return is_under_envtest and is_unretried and not clean.has_several_agents


def _replay_command(setup: Setup, pair: Pair) -> str:
    return shlex.join(["apiserver", "sweep", *setup.flags, "--replay", pair.id, "--", *setup.command])


def _conclude(settings: Settings, clean: Outcome, findings: Findings | None, problem: str) -> int:
    """`problem` says why nothing was swept, or is empty."""
    parts = [findings.summary if findings else "", f"{problem}, so nothing was swept" if problem else ""]
    summary = printable(". ".join(filter(None, parts)))
    print(summary)
    for path, render in ((settings.json, reports.as_json), (settings.junit, reports.as_junit)):
        if path:
            write_report(path, render(clean, findings, summary, problem))
    if problem:
        return NOTHING_SWEPT
    return PAIR_FAILED if findings and findings.has_failed else 0


def write_report(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise StartupError(f"cannot write to {path}: {error.strerror}") from None
