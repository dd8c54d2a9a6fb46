"""What the server says about itself: its version, its paths, and its groups and their resources."""

import hashlib
import platform
import sys
from functools import partial

from apiserver.aggregation.aggregator import Aggregator
from apiserver.catalog.release import Release
from apiserver.endpoints import groups
from apiserver.endpoints.encoders import encode, serialise
from apiserver.endpoints.messages import JSON, Pages, Request, Response
from apiserver.endpoints.negotiation import AGGREGATED, YAML, Format, Offer, negotiate
from apiserver.meta import Object, errors
from apiserver.registry.registry import Registry
from apiserver.turns import in_a_thread

_OTHER_PATHS = [
    "/api",
    "/apis",
    "/apis/",
    "/debug/cachers",
    "/healthz",
    "/livez",
    "/metrics",
    "/openapi/v2",
    "/openapi/v3",
    "/readyz",
    "/version",
]
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Discovery:
    def __init__(self, registry: Registry, aggregator: Aggregator, address: str) -> None:
        self._registry = registry
        self._aggregator = aggregator
        self._address = address
        self._generations = (-1, -1)
        self._groups: groups.Groups = {}
        # Each document in each format that was asked for, with its ETag, until the groups change.
        self._encoded: dict[tuple[str, Format], tuple[bytes, str]] = {}

    def pages(self) -> dict[str, Pages]:
        return {"": self.index, "api": self.core, "apis": self.named, "openapi": self.openapi, "version": self.version}

    async def index(self, request: Request, rest: list[str]) -> Response | None:
        paths = set(_OTHER_PATHS)
        for name, versions in self._served().items():
            root = f"/apis/{name}" if name else "/api"
            paths.update([root], (f"{root}/{version}" for version in versions))
        return encode(request, JSON, {"paths": sorted(paths)})

    async def version(self, request: Request, rest: list[str]) -> Response | None:
        if rest:
            return None
        form = _format(request, Offer.ONLY_JSON)._replace(pretty=True)
        machine = _ARCHITECTURES.get(platform.machine(), platform.machine().lower())
        runtime = {"compiler": sys.implementation.name, "platform": f"{sys.platform}/{machine}"}
        return Response(200, serialise(form, {**_version_info(self._registry.release), **runtime}))

    async def openapi(self, request: Request, rest: list[str]) -> Response | None:
        from apiserver.endpoints import openapi

        return await openapi.answer(request, rest, self._registry, self._aggregator, self._served())

    async def core(self, request: Request, rest: list[str]) -> Response | None:
        if len(rest) > 1:
            # It has an empty segment in place of a resource.
            raise errors.no_such_path()
        return await self._answer(request, "", *rest)

    async def named(self, request: Request, rest: list[str]) -> Response | None:
        return None if "" in rest else await self._answer(request, *rest)

    def _served(self) -> groups.Groups:
        generations = (self._registry.catalog.generation, self._aggregator.generation)
        if generations != self._generations:
            self._generations = generations
            self._groups = groups.arrange(self._registry.catalog, self._aggregator)
            self._encoded = {}
        return self._groups

    async def _answer(self, request: Request, group: str | None = None, version: str | None = None) -> Response | None:
        """No group stands for the list of named groups."""
        served = self._served()
        if group is not None and (group not in served or (version is not None and not served[group].get(version))):
            if any(resource.group == group for resource in self._registry.release.served):
                raise errors.no_such_path()
            return None
        if group or version:
            offer = Offer.UNSHAPED
        elif self._registry.release.has("AggregatedDiscoveryRemoveBetaType"):
            offer = Offer.DISCOVERY_ROOT
        else:
            offer = Offer.DISCOVERY_ROOT_WITH_BETA
        # As upstream, only /apis and /apis/GROUP answer HEAD.
        form = _format(request, offer, takes_head=group != "" and not version)
        key = (f"{group}/{version}" if group is not None else "", form)
        encoded = self._encoded
        if key not in encoded:
            document = self._aggregated(group, form.shape_version) if form.shape else self._legacy(group, version)
            write = partial(serialise, form, document)
            body = await in_a_thread(write) if form.media == YAML else write()
            encoded[key] = body, f'"{hashlib.sha256(body).hexdigest().upper()}"'
        body, etag = encoded[key]
        if not form.shape:
            return Response(200, body, form.media)
        media = f"{form.media};g=apidiscovery.k8s.io;v={form.shape_version.partition('/')[2]};as={AGGREGATED}"
        headers = [("ETag", etag), ("Vary", "Accept")]
        is_known = request.headers.get("if-none-match") == etag
        return Response(304, b"", media, headers) if is_known else Response(200, body, media, headers)

    def _aggregated(self, group: str | None, api_version: str) -> Object:
        names = [name for name in self._groups if bool(name) == (group is None)]
        items = [groups.aggregated(name, self._groups[name], self._aggregator) for name in names]
        return {"kind": AGGREGATED, "apiVersion": api_version, "metadata": {}, "items": items}

    def _legacy(self, group: str | None, version: str | None) -> Object:
        if group is None:
            listed = [groups.summary(name, versions) for name, versions in self._groups.items() if name]
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": listed}
        if version:
            return groups.resource_list(self._groups[group][version], self._registry)
        if group:
            return {"kind": "APIGroup", "apiVersion": "v1", **groups.summary(group, self._groups[group])}
        addresses = [{"clientCIDR": "0.0.0.0/0", "serverAddress": self._address}]
        return {"kind": "APIVersions", "versions": list(self._groups[""]), "serverAddressByClientCIDRs": addresses}


def _format(request: Request, offer: Offer, *, takes_head: bool = False) -> Format:
    if request.method != "GET" and not (takes_head and request.method == "HEAD"):
        raise errors.method_not_allowed()
    return negotiate(request, offer)


def _version_info(release: Release) -> Object:
    info = {"major": "1", "minor": str(release.minor)}
    if release.minor >= 33:
        info |= {
            "emulationMajor": "1",
            "emulationMinor": str(release.minor),
            "minCompatibilityMajor": "1",
            "minCompatibilityMinor": str(release.minor - 1),
        }
    # These describe a build of the Go program. Clients' models require them all the same.
    build = {"gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": ""}
    return {**info, "gitVersion": release.git_version, **build}
