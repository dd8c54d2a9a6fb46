"""What the plugin does when a test that has a cluster fails."""

from __future__ import annotations

import shlex
import sys
from contextlib import suppress

import pytest

from apiserver.inspection.causes import causes, last_activity
from apiserver.testing.api_server import ApiServer, thread_of
from apiserver.testing.crashes import ClusterCrashError
from apiserver.testing.thread import ServerStoppedError


def explain(report: pytest.TestReport, fixture: str, server: ApiServer, error: str) -> None:
    """Adds a section ahead of the captured output, without what the test's own error has said already."""
    thread = thread_of(server)
    try:
        cluster = thread.server
        paragraphs = [each for each in thread.run(causes(cluster.context, cluster.registry)) if each not in error]
        paragraphs += thread.call(lambda: last_activity(thread.journal))
    except Exception as trouble:
        # From this hook, an error would end the whole session and hide the test's own.
        paragraphs = [f"The cluster could not be examined: {trouble!r}"]
    if text := "\n\n".join(filter(None, paragraphs)):
        report.sections.insert(0, (fixture, text))


def note_crash(server: ApiServer, error: BaseException | None) -> None:
    """A test that has failed with its cluster's crash need not fail with it again at teardown."""
    if isinstance(error, ClusterCrashError) and thread_of(server).server.supervisor.failures:
        server._crashes.has_failed_the_test = True


def end_shared_test(teardown: pytest.TestReport, server: ApiServer) -> None:
    """A crash in a server that outlasts the test fails this test, and not the session's last."""
    if not thread_of(server).server.supervisor.failures:
        return
    try:
        server._crashes.raise_unreported()
    except ClusterCrashError as crash:
        if not teardown.failed:
            teardown.outcome = "failed"
            teardown.longrepr = str(crash)
    with suppress(ServerStoppedError):
        thread_of(server).call(server._crashes.forget)


def keep(config: pytest.Config, report: pytest.TestReport, servers: list[ApiServer]) -> None:
    """Holds the test, with its fixtures, until the user has had a look."""
    capture = config.pluginmanager.getplugin("capturemanager")
    if capture:
        capture.suspend(in_=True)
    try:
        terminal = config.get_terminal_writer()
        terminal.line()
        terminal.sep("_", report.nodeid)
        report.toterminal(terminal)
        terminal.line("\nThe cluster of this test is still running. In another terminal:\n")
        for server in servers:
            terminal.line(f"    export KUBECONFIG={shlex.quote(str(server.kubeconfig))}")
        terminal.line("\nPress Enter to end it and go on.")
        terminal.flush()
        with suppress(OSError):
            sys.stdin.readline()
    finally:
        if capture:
            capture.resume()
