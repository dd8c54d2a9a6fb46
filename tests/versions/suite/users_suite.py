"""A user's suite, which run.sh runs under old pytests against the installed wheel."""

import sys

import pytest


def test_without_the_fixture_nothing_of_the_server_is_imported():
    assert "apiserver.server" not in sys.modules


@pytest.mark.apiserver(nodes=2)
def test_with_the_fixture(apiserver):
    assert len(apiserver.list("nodes")) == 2
    assert apiserver.get("cm", "settings")["kind"] == "ConfigMap"
