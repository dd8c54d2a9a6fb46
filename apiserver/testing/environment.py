"""Keeps code under test away from the developer's real cluster.

Client libraries remember where they first looked, so setting KUBECONFIG is not enough. None of them is imported
here: one that the suite has not loaded has nothing to forget.

Servers end in any order, since fixtures of different scopes overlap. The process points to the newest one that is
still running, and to the developer's own cluster again only when the last has ended.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from apiserver.meta.client_variables import IN_CLUSTER, OVERRIDES
from apiserver.private_parts import private_part

_VARIABLES = ("KUBECONFIG", *IN_CLUSTER, *OVERRIDES)
GENERATED_CLIENTS = ("kubernetes", "kubernetes.aio", "kubernetes_asyncio")


class _Settings(msgspec.Struct, frozen=True):
    """The settings that decide which cluster the process's clients connect to."""

    # None for a variable that is not set.
    variables: dict[str, str | None]
    # What the generated clients' classes keep in `_default`.
    defaults: dict[Any, Any]


class _Redirection(msgspec.Struct, eq=False):
    kubeconfig: Path
    url: str
    authority_file: Callable[[], Path]
    token: str
    # What it has replaced: the developer's own settings for the oldest, and an older server's for the others.
    replaced: _Settings


_lock = threading.Lock()
# Oldest first.
_active: list[_Redirection] = []


@contextmanager
def redirected(kubeconfig: Path, url: str, authority_file: Callable[[], Path], token: str) -> Iterator[None]:
    """Raises StartupError, and changes nothing, if a client library cannot be redirected."""
    _check_client_hooks()
    with _lock:
        redirection = _Redirection(kubeconfig, url, authority_file, token, _current_settings())
        _active.append(redirection)
        _apply(_settings_for(redirection))
    try:
        yield
    finally:
        with _lock:
            _end(redirection)


def redirect_again(developers_kubeconfig: str | None) -> None:
    """Undoes the harm of another fixture, such as `monkeypatch`, that has put the developer's KUBECONFIG back."""
    with _lock:
        if _active and (_is_astray() or os.environ.get("KUBECONFIG") == developers_kubeconfig):
            _apply(_settings_for(_active[-1]))


def developers_kubeconfigs() -> tuple[Path, ...]:
    """What KUBECONFIG named before any server was started."""
    with _lock:
        value = _active[0].replaced.variables["KUBECONFIG"] if _active else os.environ.get("KUBECONFIG")
    return tuple(Path(path) for path in (value or "").split(os.pathsep) if path)


def _check_client_hooks() -> None:
    """Without these, an assignment in `_apply` would do nothing, and a test could reach the developer's cluster."""

    def need(owner: object, name: str, library: str) -> Any:
        return private_part(owner, name, library=library, needed_for="keeping tests away from your real cluster")

    for package in GENERATED_CLIENTS:
        if client := _imported(f"{package}.client"):
            need(client.Configuration, "_default", package)
            # An older ApiClient has no default.
            if hasattr(client.ApiClient, "set_default"):
                need(client.ApiClient, "_default", package)
        if config := _imported(f"{package}.config"):
            need(need(config, "kube_config", package), "KUBE_CONFIG_DEFAULT_LOCATION", package)
    if _imported("kr8s"):
        need(need(sys.modules.get("kr8s._api"), "Api", "kr8s"), "_instances", "kr8s")


def _imported(name: str) -> Any:
    """None if the suite has not loaded it. Waits if another thread is in the middle of that."""
    return import_module(name) if sys.modules.get(name) else None


def _is_astray() -> bool:
    kubeconfig = os.environ.get("KUBECONFIG")
    return not kubeconfig or kubeconfig == _active[0].replaced.variables["KUBECONFIG"]


def _end(redirection: _Redirection) -> None:
    position = _active.index(redirection)
    del _active[position]
    if position < len(_active):
        # A newer server stays in force. When it ends, it must not lead back to this one.
        _active[position].replaced = redirection.replaced
    elif not _active:
        _apply(redirection.replaced)
    else:
        # A client library that was imported meanwhile has no default to put back, and gets the older server's.
        ours = _settings_for(_active[-1])
        _apply(_Settings(redirection.replaced.variables, {**ours.defaults, **redirection.replaced.defaults}))
        if _is_astray():
            _apply(ours)


def _current_settings() -> _Settings:
    variables = {name: os.environ.get(name) for name in _VARIABLES}
    return _Settings(variables, {holder: getattr(holder, "_default", None) for holder in _holders_of_defaults()})


def _settings_for(redirection: _Redirection) -> _Settings:
    """Code that called `load_kube_config()` on import has left its cluster as the default for new clients."""
    defaults = {}
    for holder in _holders_of_defaults():
        if holder.__name__ == "Configuration":
            configuration = holder()
            configuration.host = redirection.url
            configuration.ssl_ca_cert = str(redirection.authority_file())
            configuration.api_key = dict.fromkeys(("authorization", "BearerToken"), f"Bearer {redirection.token}")
            defaults[holder] = configuration
    return _Settings({**dict.fromkeys(_VARIABLES), "KUBECONFIG": str(redirection.kubeconfig)}, defaults)


def _holders_of_defaults() -> Iterator[Any]:
    for package in GENERATED_CLIENTS:
        for module, name in (("configuration", "Configuration"), ("api_client", "ApiClient")):
            if loaded := sys.modules.get(f"{package}.client.{module}"):
                yield getattr(loaded, name)


def _apply(settings: _Settings) -> None:
    for name, value in settings.variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    for holder in _holders_of_defaults():
        holder._default = settings.defaults.get(holder)
    location = settings.variables["KUBECONFIG"] or os.path.expanduser("~/.kube/config")
    for package in GENERATED_CLIENTS:
        for name in (f"{package}.config", f"{package}.config.kube_config"):
            if module := sys.modules.get(name):
                vars(module)["KUBE_CONFIG_DEFAULT_LOCATION"] = location
    if kr8s := sys.modules.get("kr8s._api"):
        kr8s.Api._instances.clear()
