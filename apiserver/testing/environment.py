"""Keeps code under test away from the developer's real cluster.

Client libraries remember where they first looked, so setting KUBECONFIG is not enough. None of them is imported
here: one that the suite has not loaded has nothing to forget.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

_IN_CLUSTER = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS")
# These outrank a kubeconfig, for kubectl and helm.
_OVERRIDES = ("KUBERNETES_MASTER", "HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN", "HELM_KUBECAFILE")
_GENERATED_CLIENTS = ("kubernetes", "kubernetes.aio", "kubernetes_asyncio")


@contextmanager
def redirected(kubeconfig: Path, url: str, authority: Path, token: str) -> Iterator[None]:
    wanted = {**dict.fromkeys((*_IN_CLUSTER, *_OVERRIDES)), "KUBECONFIG": str(kubeconfig)}
    before = {name: os.environ.get(name) for name in wanted}
    with ExitStack() as stack:
        _point(wanted)
        stack.callback(_point, before)
        for package in _GENERATED_CLIENTS:
            stack.enter_context(_default_client(package, url, authority, token))
        yield


def _point(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    location = variables["KUBECONFIG"] or os.path.expanduser("~/.kube/config")
    for package in _GENERATED_CLIENTS:
        for name in (f"{package}.config", f"{package}.config.kube_config"):
            if module := sys.modules.get(name):
                vars(module)["KUBE_CONFIG_DEFAULT_LOCATION"] = location
    if kr8s := sys.modules.get("kr8s._api"):
        kr8s.Api._instances.clear()


@contextmanager
def _default_client(package: str, url: str, authority: Path, token: str) -> Iterator[None]:
    """Code that called `load_kube_config()` on import has left its cluster as the default for new clients."""

    def holders() -> list[Any]:
        named = ((f"{package}.client.configuration", "Configuration"), (f"{package}.client.api_client", "ApiClient"))
        return [getattr(sys.modules[module], name) for module, name in named if module in sys.modules]

    before = {holder: getattr(holder, "_default", None) for holder in holders()}
    for holder in before:
        holder._default = None
        if holder.__name__ == "Configuration":
            ours = holder()
            ours.host, ours.ssl_ca_cert = url, str(authority)
            ours.api_key = dict.fromkeys(("authorization", "BearerToken"), f"Bearer {token}")
            holder._default = ours
    try:
        yield
    finally:
        for holder in holders():
            holder._default = before.get(holder)
