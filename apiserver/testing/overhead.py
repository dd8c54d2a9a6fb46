"""Spares a suite two costs that come from having a whole server in its process."""

from __future__ import annotations

import gc
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

import pytest

# `-p no:apiserver-gc` turns the HeapFreezer off.
FREEZER_NAME = "apiserver-gc"
_SERVER = "apiserver.testing.api_server"


class PlainImports:
    """Imports the server's modules from their usual bytecode.

    pytest rewrites the `assert`s of every module in a plugin's package. In a new environment, as in each CI run, that
    would compile some 350 modules again.
    """

    def install(self, config: pytest.Config) -> None:
        sys.meta_path.insert(0, self)
        config.add_cleanup(self._remove)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path, target) if name.startswith("apiserver.") else None

    def _remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


@contextmanager
def _without_rewriting() -> Iterator[None]:
    """For the server's libraries. pytest would match each of their 250 modules against its patterns for test files."""
    hooks = [(place, each) for place, each in enumerate(sys.meta_path) if type(each).__module__.startswith("_pytest.")]
    for _, hook in hooks:
        sys.meta_path.remove(hook)
    try:
        yield
    finally:
        for place, hook in hooks:
            sys.meta_path.insert(place, hook)


class HeapFreezer:
    """Keeps Python's garbage collector from searching the suite's modules again and again.

    A cluster that has ended is garbage, and every few of them make Python search all the objects of the process.
    Nearly all of those are modules, classes and functions, which stay anyway. So what exists before the setup of the
    first test that uses a cluster is frozen.
    """

    def __init__(self, config: pytest.Config, fixtures: Container[str]) -> None:
        self._fixtures = fixtures
        self._is_first_test = True
        self._has_frozen = False
        # Clean-ups run in reverse, so this one follows pytest's own collections.
        config.add_cleanup(self._unfreeze)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        is_first_test, self._is_first_test = self._is_first_test, False
        if self._has_frozen or not gc.isenabled():
            return
        if _SERVER in sys.modules or any(name in self._fixtures for name in getattr(item, "fixturenames", ())):
            # Garbage must not be frozen. Before any test there is little, and a full search would not pay.
            gc.collect(1 if is_first_test else 2)
            self._import_and_freeze()

    def _import_and_freeze(self) -> None:
        gc.disable()
        try:
            with _without_rewriting():
                import_module(_SERVER)
            gc.freeze()
            self._has_frozen = True
        except Exception:
            pass  # The fixture imports it again, and so reports the error with the test that needs it.
        finally:
            gc.enable()

    def _unfreeze(self) -> None:
        if self._has_frozen:
            gc.unfreeze()
