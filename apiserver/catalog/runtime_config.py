"""Which APIs --runtime-config turns on and off. The rules follow upstream's resourceconfig.MergeAPIResourceConfigs."""

from collections.abc import Iterable, Mapping

from apiserver.catalog.resources import Resource

BY_MATURITY = ("api/all", "api/ga", "api/beta", "api/alpha")
_CORE_SPELLINGS = {"v1": "/v1", "api/v1": "/v1"}


class RuntimeConfig:
    def __init__(self, settings: Mapping[str, bool]) -> None:
        self._settings = {_CORE_SPELLINGS.get(name, name): value for name, value in settings.items()}

    def enables(self, resource: Resource) -> bool:
        """Without a setting, only stable versions are on."""
        setting = self.setting_for(f"{resource.group}/{resource.version}", resource.plural)
        return self._settings[setting] if setting else _maturity(resource.version) == "ga"

    def setting_for(self, group_version: str, plural: str) -> str:
        """The most specific key of --runtime-config that covers the resource, or ""."""
        maturity = _maturity(group_version.rpartition("/")[2])
        names = (f"{group_version}/{plural}", group_version, f"api/{maturity}", "api/all")
        return next((name for name in names if name in self._settings), "")

    def turns_on(self, setting: str) -> bool:
        return self._settings.get(setting, False)

    def absent(self, known: Iterable[Resource]) -> list[str]:
        """The settings that turn on what this server lacks."""
        present = {"api/ga"}
        for resource in known:
            group_version = f"{resource.group}/{resource.version}"
            present.update((group_version, f"{group_version}/{resource.plural}"))
        return [name for name, is_on in self._settings.items() if is_on and name not in present]


def _maturity(version: str) -> str:
    return next((word for word in ("alpha", "beta") if word in version), "ga")
