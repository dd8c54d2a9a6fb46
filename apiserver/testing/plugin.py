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

from apiserver.testing import overhead, versions
from apiserver.testing.not_run import NotRunSummary

if TYPE_CHECKING:
    from apiserver.sweep.pairs import Pair, Scope
    from apiserver.testing.api_server import ApiServer

_FIXTURES = ("apiserver", "apiserver_session")
_DEVELOPERS_KUBECONFIG = os.environ.get("KUBECONFIG")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("apiserver")
    group.addoption(
        "--apiserver-sweep", action="store_true", help="run each apiserver test again under a fault at each write"
    )
    group.addoption(
        "--apiserver-spread", type=int, default=1, metavar="N", help="cut each sweep into N tests, for xdist's workers"
    )
    group.addoption("--apiserver-replay", metavar="PAIR", help="run them once, under one fault from a sweep's report")
    group.addoption(
        "--apiserver-keep", action="store_true", help="keep a failed test's cluster running until Enter is pressed"
    )
    group.addoption(
        "--apiserver-versions",
        metavar="LIST",
        help="run each apiserver test as each of these versions, as in 1.33,1.37",
    )
    parser.addini(
        "apiserver_kubernetes_version", "the version of every apiserver, or several to run each test as", default=""
    )
    parser.addini("apiserver_load", "manifests that every apiserver starts with", type="args")
    parser.addini("apiserver_images", "a file that says which program each image stands for", default="")
    parser.addini("apiserver_nodes", "how many simulated nodes every apiserver has", default="0")
    parser.addini("apiserver_full_cluster", "whether every apiserver is a full cluster", type="bool", default=False)
    parser.addini("apiserver_controllers", "none, default, all, or names with commas between", default="default")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    overhead.PlainImports().install(early_config)


def pytest_configure(config: pytest.Config) -> None:
    options = (
        "nodes=0, load=[], controllers='default', services={}, service_account_admission=False, full_cluster=False"
    )
    config.addinivalue_line(
        "markers",
        f"apiserver({options}, runtime='simulated', images=None, kubernetes_version='1.34', feature_gates={{}}, "
        f"runtime_config={{}}, latency=0, sweep=False): configures the apiserver fixture",
    )
    config.pluginmanager.register(NotRunSummary())
    config.pluginmanager.register(overhead.HeapFreezer(config, _FIXTURES), overhead.FREEZER_NAME)
    if config.getoption("apiserver_keep") and config.getoption("numprocesses", None):
        raise pytest.UsageError("--apiserver-keep needs the terminal, so it does not go with -n")
    if config.getoption("apiserver_spread") < 1:
        raise pytest.UsageError("--apiserver-spread must be 1 or more")
    if config.getoption("apiserver_replay"):
        _replayed_pair(config)
    _check_versions(config)


def _check_versions(config: pytest.Config) -> None:
    for version in versions.of_suite(config):
        from apiserver.catalog.release import minor_of
        from apiserver.config import StartupError

        try:
            minor_of(version)
        except StartupError as error:
            raise pytest.UsageError(str(error)) from None


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    versions.parametrize(metafunc)
    _spread_sweep(metafunc)


def _replayed_pair(config: pytest.Config) -> Pair | None:
    from apiserver.sweep.pairs import Pair

    text = config.getoption("apiserver_replay")
    try:
        return Pair.parse(text) if text else None
    except ValueError as error:
        raise pytest.UsageError(f"--apiserver-replay: {error}") from None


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
        from apiserver.private_parts import private_part

        parser = private_part(config, "_parser", library="pytest", needed_for=f"the setting {name}")
        parser.addini(name, "", type=native_type)
        return config.getini(name)


def _test_options(request: pytest.FixtureRequest) -> dict[str, Any]:
    """The nearest marker wins, but manifests add up."""
    options = _suite_options(request.config)
    for marker in reversed(list(request.node.iter_markers("apiserver"))):
        if marker.args:
            raise pytest.UsageError("pytest.mark.apiserver takes keywords only, as in nodes=3")
        given = marker.kwargs.get("load", [])
        if isinstance(given, (str, Path)):
            given = [given]
        paths = [_locate(Path(path), request) for path in given]
        options = {**options, **marker.kwargs, "load": [*options["load"], *paths]}
    options.pop("sweep", None)
    options.pop("kubernetes_version", None)
    options["images"] = _image_map(request.config, options, request)
    return options


def _image_map(config: pytest.Config, options: dict[str, Any], request: pytest.FixtureRequest | None = None) -> Any:
    """Maps add up, the nearest first. The suite's is left out where a test has no use for it."""
    maps = []
    if request:
        for marker in request.node.iter_markers("apiserver"):
            if (images := marker.kwargs.get("images")) is not None:
                is_file = isinstance(images, (str, os.PathLike))
                maps.append((_locate(Path(images), request) if is_file else images, request.path.parent))
    has_nodes = options["nodes"] or options["full_cluster"]
    if (file := config.getini("apiserver_images")) and has_nodes and options.get("runtime") != "simulated":
        maps.append((file, config.inipath.parent if config.inipath else config.invocation_params.dir))
    if not maps:
        return None
    from apiserver.manifests.images import read_images

    return tuple(image for images, folder in maps for image in read_images(images, folder))


def _sweep_option(item: pytest.Item) -> Any:
    """The nearest marker's, or else what the command line says."""
    for marker in item.iter_markers("apiserver"):
        if "sweep" in marker.kwargs:
            return marker.kwargs["sweep"]
    return _has_own_cluster(item) and item.config.getoption("apiserver_sweep")


def _has_own_cluster(item: pytest.Item) -> bool:
    return "apiserver" in getattr(item, "fixturenames", ())


def _sweep_scope(item: pytest.Item) -> Scope | None:
    """None for a test that runs as usual. Raises ValueError."""
    option = _sweep_option(item)
    is_replayed = _has_own_cluster(item) and item.config.getoption("apiserver_replay")
    if option is False and not is_replayed:
        return None
    if not _has_own_cluster(item):
        raise ValueError("a sweep needs a new cluster for each run, so the test must use the apiserver fixture")
    if pytest.__version__.startswith("6."):
        raise ValueError("a sweep needs pytest 7 or later")
    from apiserver.sweep.pairs import Scope

    return Scope() if option is False else Scope.parse(option)


def _spread_sweep(metafunc: pytest.Metafunc) -> None:
    config = metafunc.config
    count = config.getoption("apiserver_spread")
    if count == 1 or config.getoption("apiserver_replay") or "apiserver" not in metafunc.fixturenames:
        return
    if _sweep_option(metafunc.definition) is not False:
        from apiserver.testing.reruns import PART_ARGUMENT, Part

        parts = [Part(number, count) for number in range(1, count + 1)]
        metafunc.fixturenames.append(PART_ARGUMENT)
        metafunc.parametrize(PART_ARGUMENT, parts, ids=[part.id for part in parts])


def _locate(path: Path, request: pytest.FixtureRequest) -> Path:
    beside_test = request.path.parent / path
    return beside_test if beside_test.exists() else request.config.rootpath / path


@pytest.fixture
def apiserver(request: pytest.FixtureRequest) -> Iterator[ApiServer]:
    """A new Kubernetes API server for this test. KUBECONFIG points to it."""
    from apiserver.testing.api_server import ApiServer, thread_of

    options = _test_options(request) | versions.chosen(request)
    run = getattr(request.node, "apiserver_run", None)
    if run and run.pair and run.pair.extra_latency:
        options["latency"] = options.get("latency", 0) + run.pair.extra_latency
    with ApiServer(**options) as server:
        if run:
            thread = thread_of(server)
            thread.call(lambda: run.begin(thread.server))
            vars(request.node)["apiserver_end_run"] = lambda: thread.run(run.end())
        yield server


@pytest.fixture(scope="session")
def apiserver_session(request: pytest.FixtureRequest, pytestconfig: pytest.Config) -> Iterator[ApiServer]:
    """One Kubernetes API server for the whole session, or for each xdist worker."""
    from apiserver.testing.api_server import ApiServer

    options = _suite_options(pytestconfig) | versions.chosen(request)
    with ApiServer(**options, images=_image_map(pytestconfig, options)) as server:
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    try:
        scope = _sweep_scope(item)
    except ValueError:
        return None  # The test's setup reports it.
    if scope is None:
        return None
    from apiserver.testing import reruns

    reruns.sweep(item, nextitem, scope, _replayed_pair(item.config))
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    try:
        _sweep_scope(item)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    if environment := sys.modules.get("apiserver.testing.environment"):
        environment.redirect_again(_DEVELOPERS_KUBECONFIG)


def _servers(item: pytest.Item) -> dict[str, ApiServer]:
    """By the fixture's name. A suite may have a fixture of its own under one of these names."""
    module = sys.modules.get("apiserver.testing.api_server")
    values = getattr(item, "funcargs", None) or {}
    return {name: values[name] for name in _FIXTURES if module and isinstance(values.get(name), module.ApiServer)}


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs after a test that has passed. Fails it if a part of its cluster, or a script's function, has raised."""
    __tracebackhide__ = True
    for server in _servers(item).values():
        server._crashes.raise_unreported()
        server._scripts.raise_failure()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.when == "teardown":
        if server := _servers(item).get("apiserver_session"):
            from apiserver.testing import failures

            failures.end_shared_test(report, server)
        return
    if report.failed:
        for name, server in _servers(item).items():
            from apiserver.testing import failures

            failures.note_crash(server, call.excinfo.value if call.excinfo else None)
            failures.explain(report, name, server, str(call.excinfo.value) if call.excinfo else "")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """What the fixtures write as they end meets no fault."""
    if end_run := vars(item).pop("apiserver_end_run", None):
        end_run()


@pytest.hookimpl(tryfirst=True, optionalhook=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    """A sweep starts pytest-timeout's timer anew for each run."""
    if not settings.func_only:
        vars(item)["apiserver_timeout"] = settings


def pytest_exception_interact(node: pytest.Item, report: pytest.TestReport) -> None:
    if node.config.getoption("apiserver_keep") and getattr(report, "when", "") in ("setup", "call") and _servers(node):
        from apiserver.testing import failures

        failures.keep(node.config, report, list(_servers(node).values()))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = [report for group in terminalreporter.stats.values() for report in group]
    swept = [report for report in reports if hasattr(report, "apiserver_sweep")]
    if swept:
        terminalreporter.section("apiserver sweep")
    for report in sorted(swept, key=lambda report: report.nodeid):
        summary, *remarks = report.apiserver_sweep
        terminalreporter.line(f"{report.nodeid}: {summary}")
        for line in remarks:
            terminalreporter.line(f"    {line}")
