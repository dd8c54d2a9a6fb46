"""Names in pytest's closing summary each container that the process runtime left simulated, also if its test passed."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Generator
from typing import Any

import pytest

# The process runtime writes one line to it for each such container.
_log = logging.getLogger("apiserver.not_run")
_MOST_LINES = 50


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        # Servers' threads add to it.
        self.lines: deque[str] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


class NotRunSummary:
    """The lines travel on the tests' reports, so that they arrive from xdist's workers too."""

    def __init__(self) -> None:
        self._collector = _Collector()
        self._lines: dict[str, None] = {}
        # A suite's own log level must not silence it.
        _log.setLevel(logging.WARNING)
        _log.addHandler(self._collector)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if lines := self._collector.lines:
            report.apiserver_not_run = [lines.popleft() for _ in range(len(lines))]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for line in getattr(report, "apiserver_not_run", ()):
            self._lines[f"{report.nodeid}: {line}"] = None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._lines:
            return
        terminalreporter.section("apiserver: containers that did not run", yellow=True)
        for line in list(self._lines)[:_MOST_LINES]:
            terminalreporter.line(line)
        if len(self._lines) > _MOST_LINES:
            terminalreporter.line(f"and {len(self._lines) - _MOST_LINES} more")
        terminalreporter.line("An image map (`images=`) gives each image a program, or says that it is `simulated`.")

    def pytest_unconfigure(self) -> None:
        _log.removeHandler(self._collector)
