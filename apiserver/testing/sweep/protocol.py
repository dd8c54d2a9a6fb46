"""Runs one test many times under pytest, and reports it as one.

pytest has no public way to do that. As the plugins that rerun tests do, this calls its runner directly.
"""

import os
from functools import partial

import pytest
from _pytest import runner

from apiserver.config import StartupError
from apiserver.private_parts import private_part
from apiserver.testing.sweep.pairs import Pair, Scope
from apiserver.testing.sweep.report import Findings
from apiserver.testing.sweep.run import Run


def sweep(item: pytest.Item, nextitem: pytest.Item | None, scope: Scope, replayed: Pair | None) -> None:
    check_pytest_hooks(item)
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = _replay(item, replayed) if replayed else _sweep(item, scope)
    _tear_down_wider_fixtures(item, nextitem, reports[-1])
    for report in reports:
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


def _sweep(item: pytest.Item, scope: Scope) -> list[pytest.TestReport]:
    """The reports of the run without faults, changed to tell of the others."""
    clean = Run(scope, None)
    reports = _run(item, clean)
    if not all(report.passed for report in reports):
        return reports
    pairs = scope.pairs(clean.writes, clean.may_conflict)
    findings = Findings(_argument_for(item), clean, len(pairs))
    for pair in pairs[: scope.limit]:
        run = Run(scope, pair)
        findings.add(run, _failure(_run(item, run)))
    call = next((report for report in reports if report.when == "call"), None)
    if call is None:
        return reports
    _announce(call, [findings.summary, *findings.remarks])
    if findings.failed:
        # What the run without faults printed would only mislead.
        for report in reports:
            report.sections.clear()
        _fail(
            call, [f"The test passes without faults, but not under all of them. {findings.summary}", *findings.failures]
        )
    return reports


def _argument_for(item: pytest.Item) -> str:
    _, separator, within_file = item.nodeid.partition("::")
    return os.path.relpath(item.path, item.config.invocation_params.dir) + separator + within_file


def _replay(item: pytest.Item, pair: Pair) -> list[pytest.TestReport]:
    run = Run(Scope(), pair)
    reports = _run(item, run)
    _announce(reports[-1], [f"replayed {pair}" if run.is_hit else f"NEVER CAME {pair}"])
    return reports


def _run(item: pytest.Item, run: Run) -> list[pytest.TestReport]:
    item._report_sections.clear()
    vars(item)["apiserver_run"] = run
    try:
        # With the test's parent as what comes next, only the function-scoped fixtures are torn down.
        return runner.runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]
    finally:
        del vars(item)["apiserver_run"]


def _failure(reports: list[pytest.TestReport]) -> str:
    """The first line of what went wrong, or ""."""
    for report in reports:
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            message = str(crash.message if crash else report.longrepr).strip().partition("\n")[0] or "it failed"
            return message if report.when == "call" else f"in {report.when}: {message}"
    return ""


def _announce(report: pytest.TestReport, lines: list[str]) -> None:
    """For the summary at the end. An attribute of a report travels from an xdist worker too."""
    vars(report)["apiserver_sweep"] = lines


def _fail(report: pytest.TestReport, lines: list[str]) -> None:
    report.outcome = "failed"
    report.longrepr = "\n".join(lines)


def _tear_down_wider_fixtures(item: pytest.Item, nextitem: pytest.Item | None, teardown: pytest.TestReport) -> None:
    call = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")
    if call.excinfo:
        teardown.outcome = "failed"
        teardown.longrepr = item.repr_failure(call.excinfo)
