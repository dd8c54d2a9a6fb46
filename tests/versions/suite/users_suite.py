"""A user's suite, which run.sh runs under old pytests against the installed wheel."""

import sys

import pytest

LOADED_AT_COLLECTION = set(sys.modules)


def test_the_plugin_alone_imports_nothing_of_the_server():
    assert "apiserver.testing.plugin" in LOADED_AT_COLLECTION
    assert "apiserver.server" not in LOADED_AT_COLLECTION


@pytest.mark.apiserver(nodes=2)
def test_with_the_fixture(apiserver):
    assert len(apiserver.list("nodes")) == 2
    assert apiserver.get("cm", "settings")["kind"] == "ConfigMap"
