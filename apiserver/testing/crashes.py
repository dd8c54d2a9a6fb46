"""Fails a test whose cluster had an unexpected exception, since a part that crashed has not done its work."""

from apiserver.supervisor import Failure, Supervisor


class ClusterCrashError(RuntimeError):
    def __init__(self, failures: list[Failure]) -> None:
        first = failures[0]
        opening = f"a part of the cluster crashed: {first.what} raised {first.error!r}"
        blame = "This is a bug in apiserver, or in a plugin or a patch that the test gave it."
        super().__init__("\n\n".join([opening, blame, *map(str, failures)]))


class Crashes:
    """A wait raises for a crash, but the test may catch that. So it is raised again until it has failed the test."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.has_failed_the_test = False

    def raise_any(self) -> None:
        __tracebackhide__ = True
        if self._supervisor.failures:
            raise ClusterCrashError(self._supervisor.failures)

    def raise_unreported(self) -> None:
        __tracebackhide__ = True
        if not self.has_failed_the_test:
            self.raise_any()

    def forget(self) -> None:
        """Call it on the server's loop, between two tests that share the server."""
        self._supervisor.forget_failures()
        self.has_failed_the_test = False
