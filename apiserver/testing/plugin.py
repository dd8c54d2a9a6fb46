"""The pytest plugin.

pytest loads it into every suite, also into those that never use the fixture. So it imports nothing of the server until
a test asks for one, and it keeps to what pytest 6.2 has.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pytest

if TYPE_CHECKING:
    from apiserver.testing.api_server import ApiServer

_FIXTURES = ("apiserver", "apiserver_session")
_REPORTED_REQUESTS = 30
_DEVELOPERS_KUBECONFIG = os.environ.get("KUBECONFIG")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("apiserver_load", "manifests that every apiserver starts with", type="args")
    parser.addini("apiserver_nodes", "how many simulated nodes every apiserver has", default="0")
    parser.addini("apiserver_full_cluster", "whether every apiserver is a full cluster", type="bool", default=False)
    parser.addini("apiserver_controllers", "none, default, all, or names with commas between", default="default")


def pytest_configure(config: pytest.Config) -> None:
    options = (
        "nodes=0, load=[], controllers='default', services={}, service_account_admission=False, full_cluster=False"
    )
    config.addinivalue_line("markers", f"apiserver({options}): configures the apiserver fixture")


def _suite_options(config: pytest.Config) -> dict[str, Any]:
    nodes = _setting(config, "apiserver_nodes", "int")
    if not str(nodes).isdigit():
        raise pytest.UsageError(f"apiserver_nodes must be a number, not {nodes!r}")
    folder = config.inipath.parent if config.inipath else config.invocation_params.dir
    return {
        "nodes": int(nodes),
        "full_cluster": config.getini("apiserver_full_cluster"),
        "load": [folder / path for path in config.getini("apiserver_load")],
        "controllers": _setting(config, "apiserver_controllers", "args"),
    }


def _setting(config: pytest.Config, name: str, native_type: Literal["int", "args"]) -> Any:
    """A setting that may be text, or of its natural type. pytest 9's own TOML table allows a setting only one type."""
    try:
        return config.getini(name)
    except (TypeError, pytest.UsageError):
        config._parser.addini(name, "", type=native_type)
        return config.getini(name)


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
def apiserver(request: pytest.FixtureRequest) -> Iterator[ApiServer]:
    """A new Kubernetes API server for this test. KUBECONFIG points to it."""
    from apiserver.testing.api_server import ApiServer

    with ApiServer(**_test_options(request)) as server:
        yield server


@pytest.fixture(scope="session")
def apiserver_session(pytestconfig: pytest.Config) -> Iterator[ApiServer]:
    """One Kubernetes API server for the whole session, or for each xdist worker."""
    from apiserver.testing.api_server import ApiServer

    with ApiServer(**_suite_options(pytestconfig)) as server:
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    if environment := sys.modules.get("apiserver.testing.environment"):
        environment.redirect_again(_DEVELOPERS_KUBECONFIG)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test that has passed, and fails it if a function of one of its scripts has raised."""
    __tracebackhide__ = True
    for name in _FIXTURES:
        if scripts := getattr(getattr(item, "funcargs", {}).get(name), "_scripts", None):
            scripts.raise_failure()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for name in _FIXTURES:
            server = getattr(item, "funcargs", {}).get(name)
            if requests := getattr(server, "requests", None):
                shown = requests[-_REPORTED_REQUESTS:]
                earlier = [each for each in requests[:-_REPORTED_REQUESTS] if each.message][-_REPORTED_REQUESTS:]
                lines = [*earlier, *(["..."] if len(requests) > len(shown) else []), *shown]
                report.sections.append((f"{name}: refusals and last requests", "\n".join(map(str, lines))))
