"""The pytest plugin. It imports nothing of the server until a test asks for one."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from apiserver.testing.api_server import ApiServer

_FIXTURES = ("apiserver", "apiserver_session")
_REPORTED_REQUESTS = 30


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("apiserver_load", "manifests that every apiserver starts with", type="paths")
    parser.addini("apiserver_nodes", "how many simulated nodes every apiserver has", default="0")
    parser.addini("apiserver_controllers", "none, default, all, or names with commas between", default="default")


def pytest_configure(config: pytest.Config) -> None:
    options = "nodes=0, load=[], controllers='default', services={}, service_account_admission=False"
    config.addinivalue_line("markers", f"apiserver({options}): configures the apiserver fixture")


def _suite_options(config: pytest.Config) -> dict[str, Any]:
    nodes = config.getini("apiserver_nodes")
    if not str(nodes).isdigit():
        raise pytest.UsageError(f"apiserver_nodes must be a number, not {nodes!r}")
    return {
        "nodes": int(nodes),
        "load": config.getini("apiserver_load"),
        "controllers": config.getini("apiserver_controllers"),
    }


def _test_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The nearest marker wins, but manifests add up."""
    options = _suite_options(request.config)
    for marker in reversed(list(request.node.iter_markers("apiserver"))):
        if marker.args:
            raise pytest.UsageError("pytest.mark.apiserver takes keywords only, as in nodes=3")
        given = marker.kwargs.get("load", [])
        paths = [_locate(Path(path), request) for path in ([given] if isinstance(given, (str, Path)) else given)]
        options = {**options, **marker.kwargs, "load": [*options["load"], *paths]}
    return options


def _locate(path: Path, request: pytest.FixtureRequest) -> Path:
    beside_test = request.path.parent / path
    return beside_test if beside_test.exists() else request.config.rootpath / path


@pytest.fixture
def apiserver(request: pytest.FixtureRequest) -> Iterator["ApiServer"]:
    """A new Kubernetes API server for this test. KUBECONFIG points to it."""
    from apiserver.testing.api_server import ApiServer

    with ApiServer(**_test_options(request)) as server:
        yield server


@pytest.fixture(scope="session")
def apiserver_session(pytestconfig: pytest.Config) -> Iterator["ApiServer"]:
    """One Kubernetes API server for the whole session, or for each xdist worker."""
    from apiserver.testing.api_server import ApiServer

    with ApiServer(**_suite_options(pytestconfig)) as server:
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        for name in _FIXTURES:
            server = getattr(item, "funcargs", {}).get(name)
            if requests := getattr(server, "requests", None):
                shown = requests[-_REPORTED_REQUESTS:]
                earlier = [each for each in requests[:-_REPORTED_REQUESTS] if each.message][-_REPORTED_REQUESTS:]
                lines = [*earlier, *(["..."] if len(requests) > len(shown) else []), *shown]
                report.sections.append((f"{name}: refusals and last requests", "\n".join(map(str, lines))))
    return report
