import os
from pathlib import Path

import pytest

from apiserver.testing import ApiServer
from tests.node.network.support import client_pod, server_pod, service, start
from tests.support.programs import program


@pytest.fixture(scope="module")
def bubblewrap():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(program('bwrap')).parent}")
        yield


@pytest.fixture(scope="module")
def cluster(bubblewrap):
    """The Service `web` leads to the pods `a` and `b`. `client` is on the node of `a`. Tests only add to this."""
    with ApiServer(nodes=2, controllers="all", runtime="process") as server:
        first, second = (node["metadata"]["name"] for node in server.list("nodes"))
        pods = [server_pod("a", nodeName=first), server_pod("b", nodeName=second), client_pod(nodeName=first)]
        start(server, service("web"), *pods)
        yield server
