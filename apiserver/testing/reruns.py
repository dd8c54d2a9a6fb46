"""Sweeps one test: runs it many times under pytest, and reports it as one.

pytest has no public way to do that. As the plugins that rerun tests do, this calls its runner directly.
"""

import os
import re
import shlex
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import pytest
from _pytest import runner

from apiserver.clock import real_monotonic
from apiserver.config import StartupError
from apiserver.meta.text import printable
from apiserver.private_parts import private_part
from apiserver.sweep.findings import Findings, Verdict, sequel_text
from apiserver.sweep.outcomes import Outcome
from apiserver.sweep.pairs import ALL_FAULTS, Pair, Scope
from apiserver.sweep.progress import Progress
from apiserver.sweep.run import Run

PART_ARGUMENT = "apiserver_sweep_part"


class Part(NamedTuple):
    """One of the tests into which `--apiserver-spread` cuts a sweep."""

    number: int
    of: int

    @property
    def id(self) -> str:
        return f"part{self.number}of{self.of}"

    def has(self, pair: Pair) -> bool:
        """Each part makes its own run without faults, so this must not depend on which other pairs there are."""
        position = ALL_FAULTS.index(pair.fault)
        if write := pair.write:
            position += write.place + zlib.crc32(f"{write.verb} {write.resource}".encode())
        return position % self.of + 1 == self.number


class _Reports(NamedTuple):
    # Of setup, call and teardown.
    phases: list[pytest.TestReport]
    subtests: list[pytest.TestReport]


def sweep(item: pytest.Item, nextitem: pytest.Item | None, scope: Scope, replayed: Pair | None) -> None:
    check_pytest_hooks(item)
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = _replay(item, replayed) if replayed else _sweep(item, scope)
    _tear_down_wider_fixtures(item, nextitem, reports.phases[-1])
    setup, *later = reports.phases
    for report in (setup, *reports.subtests, *later):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def check_pytest_hooks(item: pytest.Item) -> None:
    """Raises UsageError."""
    need = partial(private_part, library="pytest", needed_for="the sweep")
    try:
        need(runner, "runtestprotocol")
        need(item, "_report_sections")
        need(need(item.session, "_setupstate"), "teardown_exact")
    except StartupError as error:
        raise pytest.UsageError(str(error)) from None


def _sweep(item: pytest.Item, scope: Scope) -> _Reports:
    """The reports of the run without faults, changed to tell of the others."""
    reports, clean = _run(item, scope, None)
    call = next((report for report in reports.phases if report.when == "call"), None)
    if clean.failure:
        did = "fails" if any(report.failed for report in (*reports.phases, *reports.subtests)) else "is skipped"
        _announce(reports.phases[-1], [f"the test {did} without faults, so nothing was swept"])
    if clean.failure or call is None:
        return reports
    findings = Findings(clean, scope, partial(_replay_command, item), by_agent=bool(scope.user_agents))
    if part := _part_of(item):
        findings.pairs = [pair for pair in findings.pairs if part.has(pair)]
    if findings.pairs:
        progress = _progress(item)
        progress.begin(len(findings.writes), len(findings.pairs), clean.seconds)
        for pair in findings.pairs:
            progress.add(findings.add(_run(item, scope, pair)[1]))
        progress.clear()
    _announce(call, [findings.summary, *findings.remarks])
    if findings.has_failed:
        # What the run without faults printed would only mislead.
        for report in reports.phases:
            report.sections.clear()
        is_found = any(finding.verdict is Verdict.FAILED for finding in findings.found)
        how = "without faults, but not under all of them" if is_found else "once, but not each time"
        # In a test that is marked xfail, the finding is the expected failure. pytest counts that as a skip.
        call.outcome = "skipped" if hasattr(call, "wasxfail") else "failed"
        call.longrepr = "\n".join([f"The test passes {how}. {findings.summary}", *findings.failures])
    return reports


def _part_of(item: pytest.Item) -> Part | None:
    part: Part | None = getattr(getattr(item, "callspec", None), "params", {}).get(PART_ARGUMENT)
    return part


def _progress(item: pytest.Item) -> Progress:
    config = item.config
    prefix = f"sweep of {item.name}: "
    # An xdist worker shares only its standard error with the terminal.
    if hasattr(config, "workerinput") or not config.pluginmanager.has_plugin("terminalreporter"):
        return Progress(sys.stderr, prefix, is_terminal=False)
    writer = config.get_terminal_writer()
    if writer.width_of_current_line:
        writer.line()
    writer.flush()
    return Progress(sys.stdout, prefix, is_terminal=sys.stdout.isatty())


def _replay_command(item: pytest.Item, pair: Pair) -> str:
    _, separator, within_file = item.nodeid.partition("::")
    if part := _part_of(item):
        within_file = re.sub(rf"\[{part.id}\]|{part.id}-|-{part.id}", "", within_file, count=1)
    test = os.path.relpath(item.path, item.config.invocation_params.dir) + separator + within_file
    return shlex.join(["pytest", test, f"--apiserver-replay={pair.id}"])


def _replay(item: pytest.Item, pair: Pair) -> _Reports:
    reports, outcome = _run(item, Scope(), pair)
    lines = [f"replayed {pair}" if outcome.is_hit else f"NEVER CAME {pair}", sequel_text([outcome])]
    _announce(reports.phases[-1], [printable(line) for line in lines if line])
    return reports


def _run(item: pytest.Item, scope: Scope, pair: Pair | None) -> tuple[_Reports, Outcome]:
    run = Run(scope, pair)
    item._report_sections.clear()
    if pair:
        _start_afresh(item)
    vars(item)["apiserver_run"] = run
    began = real_monotonic()
    try:
        with _subtests_held_back(item) as subtests:
            # With the test's parent as what comes next, only the function-scoped fixtures are torn down.
            phases = runner.runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    finally:
        del vars(item)["apiserver_run"]
    reports = _Reports(phases, subtests)
    return reports, Outcome(pair, _failure(reports), real_monotonic() - began, {"": run.observed})


def _start_afresh(item: pytest.Item) -> None:
    if getattr(item, "cls", None):
        # pytest then makes a new instance of the class, as it does for each test.
        vars(item).pop("_instance", None)
        vars(item)["_obj"] = None
    if settings := getattr(item, "apiserver_timeout", None):
        item.config.hook.pytest_timeout_cancel_timer(item=item)
        item.config.hook.pytest_timeout_set_timer(item=item, settings=settings)


class _HoldingHooks:
    """A node's hooks, but for the one that logs a report."""

    def __init__(self, hooks: Any, held: list[pytest.TestReport]) -> None:
        self._hooks = hooks
        self._held = held

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._held.append(report)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._hooks, name)


@contextmanager
def _subtests_held_back(item: pytest.Item) -> Iterator[list[pytest.TestReport]]:
    """A subtest logs its own report at once, which would name no fault."""
    held: list[pytest.TestReport] = []
    hooks_for = item.session.gethookproxy
    vars(item.session)["gethookproxy"] = lambda path: _HoldingHooks(hooks_for(path), held)
    try:
        yield held
    finally:
        del vars(item.session)["gethookproxy"]


def _failure(reports: _Reports) -> str:
    """The first line of what went wrong, or "". A test that was skipped has not passed."""
    for report in reports.subtests:
        if report.failed:
            return f"in the subtest {report.head_line}: {_first_line(report)}"
    for report in reports.phases:
        if report.failed:
            return _first_line(report) if report.when == "call" else f"in {report.when}: {_first_line(report)}"
        if report.skipped:
            return f"it was skipped: {report.longrepr[2] if isinstance(report.longrepr, tuple) else 'xfail'}"
    return ""


def _first_line(report: pytest.TestReport) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longrepr).strip().partition("\n")[0] or "it failed"


def _announce(report: pytest.TestReport, lines: list[str]) -> None:
    """For the summary at the end. An attribute of a report travels from an xdist worker too."""
    vars(report)["apiserver_sweep"] = lines


def _tear_down_wider_fixtures(item: pytest.Item, nextitem: pytest.Item | None, teardown: pytest.TestReport) -> None:
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")
    if call.excinfo:
        teardown.outcome = "failed"
        teardown.longrepr = item.repr_failure(call.excinfo)
