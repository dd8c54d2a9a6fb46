"""An API server for tests: the `apiserver` pytest fixture, and the same thing as a context manager."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apiserver.testing.handles import ApiServer, CacherHandle

__all__ = ["ApiServer", "CacherHandle"]


def __getattr__(name: str) -> Any:
    # pytest imports this package for every suite, and one that does not use the fixture should pay nothing.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from apiserver.testing import handles

    return getattr(handles, name)
