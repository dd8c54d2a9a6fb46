"""The built-in resources of a release, indexed once for all the servers that have them."""

from functools import lru_cache

from apiserver.catalog.release import Release
from apiserver.catalog.resources import Catalog, Resource, metrics_resources


class BuiltIns:
    """It never changes."""

    def __init__(self, installed: tuple[Resource, ...], served: tuple[Resource, ...]) -> None:
        self.served = frozenset(served)
        self.catalog = Catalog()
        # The versions under each key prefix, the stored one first.
        self.versions: dict[str, list[Resource]] = {}
        # By their plurals and full names, those that the release does not serve included.
        self.named: dict[str, Resource] = {}
        for resource in installed:
            self.versions.setdefault(resource.key_prefix, []).append(resource)
            self.named.setdefault(resource.name, resource)
            self.named.setdefault(resource.plural, resource)
            if resource in self.served:
                self.catalog.add(resource)


@lru_cache(maxsize=32)
def built_ins_of(release: Release, *, has_metrics: bool) -> BuiltIns:
    metrics = metrics_resources(release.minor) if has_metrics else ()
    return BuiltIns(release.installed + metrics, release.served + metrics)
