"""Runs a test once for each version of Kubernetes that its marker, the command line or the suite names."""

from __future__ import annotations

from typing import Any, NamedTuple

import pytest


class Version(NamedTuple):
    """A fixture's parameter. It has a type of its own, since a suite may give the fixture other parameters."""

    name: str


def parametrize(metafunc: pytest.Metafunc) -> None:
    """A test with a single version keeps its name."""
    if "apiserver" in metafunc.fixturenames:
        _parametrize(metafunc, "apiserver", _of_test(metafunc.definition), "function")
    if "apiserver_session" in metafunc.fixturenames:
        _parametrize(metafunc, "apiserver_session", of_suite(metafunc.config), "session")


def chosen(request: pytest.FixtureRequest) -> dict[str, Any]:
    """ApiServer's argument, for the run that is being set up."""
    parameter = getattr(request, "param", None)
    if isinstance(parameter, Version):
        return {"kubernetes_version": parameter.name}
    versions = _of_test(request.node) if request.scope == "function" else of_suite(request.config)
    if len(versions) > 1:
        raise pytest.UsageError("to run once for each version, a test must name the fixture among its arguments")
    return {"kubernetes_version": versions[0]} if versions else {}


def of_suite(config: pytest.Config) -> list[str]:
    text = config.getoption("apiserver_versions") or config.getini("apiserver_kubernetes_version")
    return list(dict.fromkeys(text.replace(",", " ").split()))


def _of_test(node: Any) -> list[str]:
    """The nearest marker wins over the command line, since the test may need its version."""
    for marker in node.iter_markers("apiserver"):
        if "kubernetes_version" in marker.kwargs:
            given = marker.kwargs["kubernetes_version"]
            return list(given) if isinstance(given, (list, tuple)) else [given]
    return of_suite(node.config)


def _parametrize(metafunc: pytest.Metafunc, fixture: str, versions: list[str], scope: Any) -> None:
    if len(versions) > 1:
        names = list(map(str, versions))
        metafunc.parametrize(fixture, list(map(Version, versions)), indirect=True, ids=names, scope=scope)
