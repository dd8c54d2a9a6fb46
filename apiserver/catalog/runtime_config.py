"""Which APIs --runtime-config turns on and off. The rules follow upstream's resourceconfig.MergeAPIResourceConfigs."""

from collections.abc import Iterable, Mapping

from apiserver.catalog.resources import Resource

_BY_MATURITY = ("api/all", "api/ga", "api/beta", "api/alpha")
_CORE_SPELLINGS = {"v1": "/v1", "api/v1": "/v1"}


class RuntimeConfig:
    def __init__(self, settings: Mapping[str, bool]) -> None:
        self._settings = {_CORE_SPELLINGS.get(name, name): value for name, value in settings.items()}

    def enables(self, resource: Resource) -> bool:
        """The most specific setting counts. Without one, only stable versions are on."""
        group_version = f"{resource.group}/{resource.version}"
        maturity = "beta" if "beta" in resource.version else "ga"
        for name in (f"{group_version}/{resource.plural}", group_version, f"api/{maturity}", "api/all"):
            if name in self._settings:
                return self._settings[name]
        return maturity == "ga"

    def absent(self, served: Iterable[Resource]) -> list[str]:
        """The group versions and resources that are turned on by name, and are not served."""
        present = set(_BY_MATURITY)
        for resource in served:
            group_version = f"{resource.group}/{resource.version}"
            present.update((group_version, f"{group_version}/{resource.plural}"))
        return [name for name, is_on in self._settings.items() if is_on and name not in present]
