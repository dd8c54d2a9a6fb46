"""The pytest plugin."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from apiserver.testing.handles import ApiServer


@pytest.fixture
def apiserver() -> Iterator["ApiServer"]:
    """A new Kubernetes API server for this test."""
    from apiserver.testing.handles import ApiServer

    with ApiServer() as server:
        yield server
