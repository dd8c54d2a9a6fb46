"""Finds the real programs that tests run: etcd, kubectl, kube-apiserver and the like."""

import os
import shutil
import socket
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"
# Set by `--quick`.
are_left_out = False


def program(name):
    """From KUBE_BIN, the checkout's own tools, or PATH. Without it the test is skipped, or under CI fails."""
    if are_left_out:
        pytest.skip("needs an outside program, so it is left to `make test`")
    folders = [os.environ.get("KUBE_BIN", ""), str(TOOLS), os.environ.get("PATH", "")]
    if found := shutil.which(name, path=os.pathsep.join(filter(None, folders))):
        return found
    refuse = pytest.fail if os.environ.get("CI") else pytest.skip
    return refuse(f"needs {name}: put it in KUBE_BIN or on PATH, or install micromamba and run `make tools`")


def free_ports(count):
    held = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in held]
    for each in held:
        each.close()
    return ports
