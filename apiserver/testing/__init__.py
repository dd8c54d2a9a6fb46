"""An API server for tests: the `apiserver` pytest fixture, and the same thing as a context manager."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apiserver.inspection.history import Change
    from apiserver.inspection.rights import Rights
    from apiserver.journal import Exchange
    from apiserver.meta.errors import ApiError
    from apiserver.testing.api_server import ApiServer
    from apiserver.testing.cachers import CacherHandle
    from apiserver.testing.faults import FaultHandle, Faults
    from apiserver.testing.scripts import ContainerCall, ScriptHandle

_HOMES = {
    "ApiError": "meta.errors",
    "ApiServer": "testing.api_server",
    "CacherHandle": "testing.cachers",
    "Change": "inspection.history",
    "ContainerCall": "testing.scripts",
    "Exchange": "journal",
    "FaultHandle": "testing.faults",
    "Faults": "testing.faults",
    "Rights": "inspection.rights",
    "ScriptHandle": "testing.scripts",
}
__all__ = [
    "ApiError",
    "ApiServer",
    "CacherHandle",
    "Change",
    "ContainerCall",
    "Exchange",
    "FaultHandle",
    "Faults",
    "Rights",
    "ScriptHandle",
]


def __getattr__(name: str) -> Any:
    # pytest imports this package for every suite, and one that does not use the fixture should pay nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"apiserver.{_HOMES[name]}"), name)
