"""What a server answers as: one version of Kubernetes, with its feature gates and the resources that it serves."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from apiserver.catalog.absent_apis import API_GATES, PRERELEASE_VERSIONS
from apiserver.catalog.builtin import DEFAULT_MINOR, types_of
from apiserver.catalog.gated_fields import GatedFields
from apiserver.catalog.gates import Effect, all_gates, wanted_gates
from apiserver.catalog.resources import Resource, known_resources
from apiserver.catalog.runtime_config import BY_MATURITY, RuntimeConfig
from apiserver.config import Config, StartupError
from apiserver.meta.features import Features

# Each minor version that a server can answer as, with the patch release that it follows.
PATCHES = {32: 3, 33: 4, 34: 3, 35: 6, 36: 2, 37: 2}
# What follows the minor version is ignored, so that setup-envtest's "1.36.x" and "1.36.0" can be passed on.
_VERSION = re.compile(r"v?1\.(\d{1,3})(\.(\d+|x))?", re.ASCII)


class Release(Features):
    """It never changes, so servers with the same settings share one, and all that is compiled for it."""

    def __init__(self, minor: int, feature_gates: Mapping[str, bool], runtime_config: Mapping[str, bool]) -> None:
        wanted = wanted_gates(minor, feature_gates)
        actual = {name: all_gates()[name].actual(value) for name, value in wanted.items()}
        super().__init__(minor, actual)
        self.version = f"1.{minor}"
        self.git_version = f"v1.{minor}.{PATCHES[minor]}"
        self.types = types_of(minor)
        # The gates for which this server does the opposite of a real cluster with these settings.
        self.unfollowed_gates = {name: value for name, value in wanted.items() if value != actual[name]}
        self.runtime_config = RuntimeConfig(runtime_config)
        self._known = tuple(map(self._with_enabled_subresources, known_resources(minor)))
        self.served = tuple(filter(self._is_served, self._known))
        self._served_names = {resource.name for resource in self.served}
        self.installed = self._with_unserved()
        self._disabled_fields: dict[Resource, GatedFields] = {}
        self._inert_fields: dict[Resource, GatedFields] = {}

    @cached_property
    def shortfalls(self) -> list[str]:
        """What a real cluster with these settings has and this server lacks, in sentences for the user."""
        told = []
        for name in self.runtime_config.absent(known_resources(self.minor)):
            if name in BY_MATURITY:
                prereleases = dict.fromkeys(each.api_version for each in self.served if "beta" in each.version)
                has = f"only {', '.join(prereleases)}" if prereleases else "none"
                told.append(f"--runtime-config has {name}=true. Of the alpha and beta APIs, this server serves {has}")
            else:
                told.append(f"--runtime-config turns on {name}, which this server lacks as Kubernetes {self.version}")
        if self.unfollowed_gates:
            gates = ", ".join(f"{name}={str(value).lower()}" for name, value in self.unfollowed_gates.items())
            told.append(
                f"Kubernetes {self.version} has these feature gates, which this server does not follow: {gates}"
            )
        return told

    def why_absent(self, group: str, version: str, plural: str) -> str:
        """Explains why an API is not served. Returns "" if a real cluster with these settings would lack it too."""
        group_version = f"{group}/{version}"
        api = f"{plural} in {group_version}" if plural else group_version
        known = [each for each in known_resources(self.minor) if each.api_version == group_version]
        if any(plural in ("", each.plural) for each in known):
            return ""
        for gate, resources in API_GATES.items():
            if self.unfollowed_gates.get(gate) and f"{plural}.{group}" in resources:
                return f"apiserver lacks {api}, which the feature gate {gate} turns on"
        setting = self.runtime_config.setting_for(group_version, plural)
        is_real = group_version in PRERELEASE_VERSIONS or (not known and setting not in BY_MATURITY)
        if is_real and self.runtime_config.turns_on(setting):
            return f"apiserver lacks {api}, which --runtime-config turns on with {setting}"
        return ""

    def serves(self, resource: str) -> bool:
        """Whether a built-in resource, named as in `deployments.apps`, is served in some API version."""
        return resource in self._served_names

    def disabled_fields(self, resource: Resource) -> GatedFields:
        """Of a built-in resource, the fields whose gates are off."""
        if resource not in self._disabled_fields:
            self._disabled_fields[resource] = GatedFields(resource.schema, lambda gate: not self.has(gate))
        return self._disabled_fields[resource]

    def inert_fields(self, resource: Resource) -> GatedFields:
        """Of a built-in resource, the fields that are stored, and on which nothing acts."""
        if resource not in self._inert_fields:
            self._inert_fields[resource] = GatedFields(resource.schema, self._is_inert)
        return self._inert_fields[resource]

    def _is_inert(self, gate: str) -> bool:
        return self.has(gate) and all_gates()[gate].effect is Effect.STORED

    def _with_enabled_subresources(self, resource: Resource) -> Resource:
        enabled = {name: each for name, each in resource.subresources.items() if not each.gate or self.has(each.gate)}
        return resource if enabled == resource.subresources else replace(resource, subresources=enabled)

    def _is_served(self, resource: Resource) -> bool:
        if self.minor not in resource.minors or (resource.gate and not self.has(resource.gate)):
            return False
        return self.runtime_config.enables(resource)

    def _with_unserved(self) -> tuple[Resource, ...]:
        """The resources that are served, and those that are not but must exist inside the server.

        The latter are the stored version of whatever is served, and the stable resources of the default version.
        So controllers can watch these without first checking the version, and find them empty.
        """
        served_prefixes = {resource.key_prefix for resource in self.served}
        stored: dict[str, Resource] = {}
        for resource in self._known:
            stored.setdefault(resource.key_prefix, resource)

        def is_needed(resource: Resource) -> bool:
            if DEFAULT_MINOR in resource.minors and "beta" not in resource.version:
                return True
            return resource.key_prefix in served_prefixes and stored[resource.key_prefix] is resource

        return tuple(each for each in self._known if each in self.served or is_needed(each))


def release_for(config: Config) -> Release:
    """Raises StartupError."""
    gates = frozenset(config.feature_gates.items())
    return _shared(minor_of(config.kubernetes_version), gates, frozenset(config.runtime_config.items()))


def minor_of(version: str) -> int:
    """34 for "1.34", "v1.34.1" and "1.34.x". Raises StartupError."""
    parts = _VERSION.fullmatch(version)
    if not parts or int(parts[1]) not in PATCHES:
        raise StartupError(f"the Kubernetes version must be from 1.{min(PATCHES)} to 1.{max(PATCHES)}, not {version!r}")
    return int(parts[1])


@lru_cache(maxsize=32)
def _shared(minor: int, gates: frozenset[tuple[str, bool]], runtime_config: frozenset[tuple[str, bool]]) -> Release:
    return Release(minor, dict(sorted(gates)), dict(sorted(runtime_config)))
