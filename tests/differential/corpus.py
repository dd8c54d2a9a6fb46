"""The valid objects that mutations start from.

`{run}` in a sample stands for four hex digits that are unique to the run. A sample's `status` is written through
/status. One marked `dryRunOnly` is never stored, since that would affect the reference's other users.
"""

import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import yaml

from apiserver.catalog.resources import Resource, builtin_resources

FOLDER = Path(__file__).parent / "samples"


@dataclass
class Sample:
    resource: Resource
    manifest: dict
    status: dict | None
    dry_run_only: bool

    @property
    def name(self):
        return self.manifest["metadata"]["name"]


def new_run():
    return f"{random.randrange(0xA000, 0x10000):x}"


def load(run):
    """Each resource's samples."""
    resources = {(resource.api_version, resource.kind): resource for resource in builtin_resources()}
    samples = defaultdict(list)
    for file in sorted(FOLDER.glob("*.yaml")):
        for manifest in yaml.load_all(file.read_text().replace("{run}", run), yaml.CSafeLoader):
            resource = resources[manifest["apiVersion"], manifest["kind"]]
            status, dry_run_only = manifest.pop("status", None), manifest.pop("dryRunOnly", False)
            samples[resource].append(Sample(resource, manifest, status, dry_run_only))
    return samples
