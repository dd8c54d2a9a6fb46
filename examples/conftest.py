"""Puts the programs that an example needs on PATH, for this project's own test runs. A copy does without it."""

import os
from pathlib import Path

import pytest

from tests.support.programs import program

# A suite of its own, with a plugin that the other tests must not load. tests/versions/run.sh runs it.
collect_ignore = ["pytest-kubernetes"]
PROGRAMS = {"helm-operator": ["helm", "bwrap"], "two-tier": ["helm", "bwrap", "redis-server"]}


@pytest.fixture(autouse=True)
def programs(request, monkeypatch, tmp_path):
    if names := PROGRAMS.get(request.path.parent.name):
        folders = [str(Path(program(name)).parent) for name in names]
        monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
        for kind in ("CACHE", "CONFIG", "DATA"):
            monkeypatch.setenv(f"HELM_{kind}_HOME", str(tmp_path))
