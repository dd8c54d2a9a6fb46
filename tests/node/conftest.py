import os
from pathlib import Path

import pytest

from tests.support.programs import program


@pytest.fixture
def bubblewrap(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(program('bwrap')).parent}")
