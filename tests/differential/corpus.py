"""The valid objects that mutations start from.

`{run}` in a sample stands for four hex digits that are unique to the run. A sample's `status` is written through
/status. One marked `dryRunOnly` is never stored, since that would affect the reference's other users. A definition
marked `servesSamples` is no sample itself: it defines the kind of those that follow. `onlyWith` names, for a feature
gate, the fields that the sample must leave out to be valid while that gate is off. One with `needsGate` is left out
altogether.
"""

import copy
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import yaml

from apiserver.catalog.custom import compile_schema
from apiserver.catalog.resources import Resource, known_resources
from tests.differential.mutations import Mutation

FOLDER = Path(__file__).parent / "samples"


class CustomResource:
    """As much of a `Resource` as a trial needs."""

    is_custom = True
    namespaced = True

    def __init__(self, definition):
        spec = definition["spec"]
        (version,) = spec["versions"]
        self.definition = definition
        self.group = spec["group"]
        self.api_version = f"{self.group}/{version['name']}"
        self.kind = spec["names"]["kind"]
        self.plural = self.name = spec["names"]["plural"]
        self.subresources = version["subresources"]
        self.schema = compile_schema(version["schema"]["openAPIV3Schema"], is_resource=True)


@dataclass
class Sample:
    resource: Resource | CustomResource
    manifest: dict
    status: dict | None
    dry_run_only: bool

    @property
    def name(self):
        return self.manifest["metadata"]["name"]


def new_run():
    return f"{random.randrange(0xA000, 0x10000):x}"


def load(run, release):
    """The samples of each resource that the release serves. A beta version has those of the stable one."""
    resources = {(resource.api_version, resource.kind): resource for resource in known_resources(release.minor)}
    samples = defaultdict(list)
    for file in sorted(FOLDER.glob("*.yaml")):
        for manifest in yaml.load_all(file.read_text().replace("{run}", run), yaml.CSafeLoader):
            if manifest.pop("servesSamples", False):
                custom = CustomResource(manifest)
                resources[custom.api_version, custom.kind] = custom
                continue
            if (gate := manifest.pop("needsGate", None)) and not release.has(gate):
                continue
            for gate, paths in manifest.pop("onlyWith", {}).items():
                for path in () if release.has(gate) else paths:
                    Mutation("drop", tuple(int(s) if s.isdigit() else s for s in path.split("."))).apply(manifest)
            resource = resources[manifest["apiVersion"], manifest["kind"]]
            status, dry_run_only = manifest.pop("status", None), manifest.pop("dryRunOnly", False)
            for served in [resource] if resource.is_custom else _served_versions(resource, release):
                versioned = {**manifest, "apiVersion": served.api_version}
                if served.api_version == "resource.k8s.io/v1beta1":
                    versioned = _as_v1beta1(versioned)
                samples[served].append(Sample(served, versioned, status, dry_run_only))
    return samples


def _as_v1beta1(manifest):
    """It has no `exactly`, and has `basic`."""
    manifest = copy.deepcopy(manifest)
    spec = manifest["spec"].get("spec", manifest["spec"])
    if manifest["kind"] == "ResourceSlice":
        spec["devices"] = [{"name": device.pop("name"), "basic": device} for device in spec.get("devices", ())]
    elif "devices" in spec:
        for request in spec["devices"]["requests"]:
            request.update(request.pop("exactly", {}))
    return manifest


def _served_versions(resource, release):
    alike = (each for each in release.served if each.name == resource.name)
    return [each for each in alike if each.api_version == resource.api_version or "beta" in each.version]
