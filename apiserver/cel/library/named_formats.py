"""Kubernetes' format library: `format.dns1123Label().validate(text)` gives the complaints, if there are any."""

from dataclasses import dataclass
from functools import partial

from apiserver.catalog.custom_formats import FORMATS
from apiserver.cel.budget import spend
from apiserver.cel.library.table import define, opaque
from apiserver.cel.values import NONE, Optional
from apiserver.meta import names
from apiserver.meta.checks import Check, holds


def _as_prefix(check: Check) -> Check:
    return lambda text: check(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


_NAMES = {
    "dns1123Label": names.dns_label,
    "dns1123Subdomain": names.dns_subdomain,
    "dns1035Label": names.dns_1035_label,
}
_CHECKS: dict[str, Check] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(check) for name, check in _NAMES.items()},
    **{name: holds(FORMATS[name], f"invalid {name}") for name in ("uri", "uuid", "byte", "date", "datetime")},
    "qualifiedName": names.qualified_name,
    "labelValue": names.label_value,
}


@opaque
@dataclass(frozen=True)
class Format:
    name: str

    def validate(self, text: str) -> Optional:
        spend(10 + len(text) // 10)
        complaints = [problem.detail for problem in _CHECKS[self.name](text)]
        return Optional(complaints) if complaints else NONE


define("format.named(string): optional<Format>", lambda name: Optional(Format(name)) if name in _CHECKS else NONE)
define("Format .validate(string): optional<list<string>>", Format.validate)
for name in _CHECKS:
    define(f"format.{name}(): Format", partial(Format, name))
