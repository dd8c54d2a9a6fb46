"""`make test-quick`: a sample of every test file, for a first verdict within a minute.

1. Each file gives an equal number of its test functions, and one case of each. The more files, the fewer from each.
2. They are chosen by a hash of their names, so a new test changes the sample by at most one test of its own file.
3. A test marked `slow` is never chosen.
4. A test is skipped as soon as it needs an outside program, or starts a process. Those of the command must start one,
   so their files give only one test each.
"""

import sys
import threading
import zlib
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support import programs

_SAMPLE_SIZE = 1400
_COMMAND_TESTS = Path(__file__).parents[1] / "cli"


def _sample(items):
    """In their own order."""
    cases = defaultdict(lambda: defaultdict(list))
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.path][item.originalname].append(item)
    chosen = set()
    for path, functions in cases.items():
        count = 1 if _COMMAND_TESTS in path.parents else max(1, _SAMPLE_SIZE // len(cases))
        for name in sorted(functions, key=_hash)[:count]:
            chosen.add(min(functions[name], key=lambda item: _hash(item.name)))
    return [item for item in items if item in chosen]


def _hash(name):
    return zlib.crc32(name.encode())


class Quick:
    def __init__(self):
        self._forbids_processes = False
        programs.are_left_out = True
        sys.addaudithook(self._audit)

    def pytest_collection_modifyitems(self, config, items):
        chosen = _sample(items)
        config.hook.pytest_deselected(items=list(set(items).difference(chosen)))
        items[:] = chosen

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self._forbids_processes = _COMMAND_TESTS not in item.path.parents
        try:
            return (yield)
        finally:
            self._forbids_processes = False

    def _audit(self, event, arguments):
        # A skip that is raised in a server's thread would not reach the test.
        if event == "subprocess.Popen" and self._forbids_processes and threading.current_thread().name == "MainThread":
            pytest.skip("starts a process, so it is left to `make test`")
