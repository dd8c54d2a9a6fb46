import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.api import connected
from tests.support.programs import program
from tests.support.quick import Quick

HTTP_TESTS = Path(__file__).parent / "api"


@pytest.fixture
def kubeconfig(request):
    """Leads to a new server of ours or, with --reference, to the real kube-apiserver."""
    if request.config.getoption("--reference"):
        return request.getfixturevalue("reference_kubeconfig")
    return request.getfixturevalue("apiserver").kubeconfig


@pytest.fixture(scope="session")
def reference_kubeconfig(request, tmp_path_factory):
    from tests.support.reference import kube_apiserver

    if given := request.config.getoption("--reference-kubeconfig"):
        yield Path(given)
        return
    with kube_apiserver(tmp_path_factory.mktemp("reference")) as path:
        yield path


@pytest.fixture(scope="module")
def start_with_flags(request, tmp_path_factory):
    """Starts envtest's kube-apiserver of ours or, with --reference, the real one. It lasts as long as the module."""
    from tests.support.sign_in import started_with_flags

    is_real = request.config.getoption("--reference")
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(started_with_flags(tmp_path_factory.mktemp("server"), flags, is_real))


@pytest.fixture
async def api(kubeconfig):
    async with connected(kubeconfig) as client:
        yield client


@pytest.fixture
def bubblewrap(monkeypatch):
    """Puts it on PATH, where the process runtime looks for it, also in the programs that the test starts."""
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(program('bwrap')).parent}")


def pytest_addoption(parser):
    parser.addoption("--reference", action="store_true", help="run the tests that can against a real kube-apiserver")
    parser.addoption("--reference-kubeconfig", help="with --reference: use this running one, and start none")
    parser.addoption("--quick", action="store_true", help="run a sample of every file, without outside programs")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes more than two seconds, so --quick leaves it out")
    if config.getoption("--quick"):
        config.pluginmanager.register(Quick())


def pytest_collection_modifyitems(config, items):
    if config.getoption("--reference"):
        config.hook.pytest_deselected(items=[item for item in items if not runs_on_either_server(item)])
        items[:] = filter(runs_on_either_server, items)


def runs_on_either_server(item):
    return HTTP_TESTS in item.path.parents or "start_with_flags" in item.fixturenames
