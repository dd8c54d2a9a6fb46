"""Checks that another library still has the private parts that we use.

A new release of the library may drop one. An override would then never be called, and an assignment would do nothing.
"""

from typing import Any

from apiserver.config import StartupError


def private_part(owner: object, name: str, *, library: str, needed_for: str) -> Any:
    """An attribute that the library does not promise to keep. Raises StartupError if it has gone."""
    if not hasattr(owner, name):
        raise StartupError(
            f"this version of {library} lacks `{name}`, which apiserver needs for {needed_for}: "
            f"update apiserver, or use an older {library}"
        )
    return getattr(owner, name)
