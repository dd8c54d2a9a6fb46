"""What the server says about itself: its version, its groups and their resources."""

import platform
import sys

from apiserver.catalog.resources import Resource
from apiserver.http.messages import JSON, Pages, Request, Response
from apiserver.http.presenting import encode
from apiserver.meta import Object
from apiserver.registry.registry import Registry


class Discovery:
    def __init__(self, registry: Registry, address: str) -> None:
        self._catalog, self._address = registry.catalog, address

    def pages(self) -> dict[str, Pages]:
        return {"": self.index, "api": self.core, "apis": self.groups, "version": self.version}

    async def index(self, request: Request, rest: list[str]) -> Response | None:
        return encode(request, JSON, {"paths": ["/api", "/apis", "/healthz", "/livez", "/readyz", "/version"]})

    async def version(self, request: Request, rest: list[str]) -> Response | None:
        unknown = dict.fromkeys(("gitCommit", "gitTreeState", "buildDate", "goVersion"), "")
        runtime = {"compiler": sys.implementation.name, "platform": f"{sys.platform}/{platform.machine()}"}
        return (
            None
            if rest
            else encode(request, JSON, {"major": "1", "minor": "34", "gitVersion": "v1.34.3", **unknown, **runtime})
        )

    async def core(self, request: Request, rest: list[str]) -> Response | None:
        if rest:
            return self._resources(request, rest[0])
        addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": self._address}]
        return encode(
            request,
            JSON,
            {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": addresses},
        )

    async def groups(self, request: Request, rest: list[str]) -> Response | None:
        if len(rest) == 2:
            return self._resources(request, "/".join(rest))
        groups = {name: self._group(name) for name in dict.fromkeys(r.group for r in self._catalog if r.group)}
        if not rest:
            return encode(request, JSON, {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(groups.values())})
        return (
            encode(request, JSON, {"kind": "APIGroup", "apiVersion": "v1", **groups[rest[0]]})
            if rest[0] in groups
            else None
        )

    def _group(self, name: str) -> Object:
        served = dict.fromkeys(resource.version for resource in self._catalog if resource.group == name)
        versions = [{"groupVersion": f"{name}/{version}", "version": version} for version in served]
        return {"name": name, "versions": versions, "preferredVersion": versions[0]}

    def _resources(self, request: Request, api_version: str) -> Response | None:
        entries = [entry for r in self._catalog if r.api_version == api_version for entry in _entries(r)]
        listing = {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": api_version,
            "resources": entries,
        }
        return encode(request, JSON, listing) if entries else None


def _entries(resource: Resource) -> list[Object]:
    common = {"singularName": "", "namespaced": resource.namespaced}
    main = {"name": resource.plural, **common, "singularName": resource.singular, "kind": resource.kind}
    entries: list[Object] = [
        {
            **main,
            "verbs": resource.verbs,
            "shortNames": resource.short_names,
            "categories": resource.categories,
        }
    ]
    for sub in resource.subresources.values():
        entries.append({"name": f"{resource.plural}/{sub.name}", **common, "kind": sub.kind, "verbs": sub.verbs})
    return entries
