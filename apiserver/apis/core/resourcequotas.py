"""ResourceQuotas. `admission.resource_quota` enforces them."""

from collections.abc import Iterable

from apiserver.apis.shared.claim_spec import round_quantities
from apiserver.apis.shared.pod.resources import resource_amount, resource_name
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.checks import at, each, fields
from apiserver.meta.features import minor_version
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.registry.backend import Backend
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Cell, Column, Table
from apiserver.registry.validation import Validation

_OF_PODS = {"pods", *(side + name for side in ("", "requests.", "limits.") for name in ("cpu", "memory"))}
# The standard resources that each scope can limit.
_SCOPES = {
    "Terminating": _OF_PODS,
    "NotTerminating": _OF_PODS,
    "BestEffort": {"pods"},
    "NotBestEffort": _OF_PODS,
    "CrossNamespacePodAffinity": _OF_PODS,
    "PriorityClass": _OF_PODS,
    "VolumeAttributesClass": {"persistentvolumeclaims", "requests.storage"},
}
_SCOPES_WITH_VALUES = ("PriorityClass", "VolumeAttributesClass")
_OPPOSITE_SCOPES = ({"BestEffort", "NotBestEffort"}, {"Terminating", "NotTerminating"})


def _is_standard(name: str) -> bool:
    return "/" not in name and name != "storage" and not resource_name(name)


def _amounts(stated: dict[str, str]) -> Problems:
    for name, text in stated.items():
        yield from under(f"[{name}]", [*resource_name(name), *resource_amount(name, text)])
        if "/" not in name and not _is_standard(name):
            yield invalid(f"[{name}]", name, "must be a standard resource for quota")


def _scope_problems(scopes: list[str], hard: Iterable[str], path: str, name_path: str) -> Problems:
    limited = set(filter(_is_standard, hard))
    for scope in dict.fromkeys(scopes):
        if scope not in _SCOPES or (scope == "VolumeAttributesClass" and minor_version() < 33):
            yield invalid(name_path, scope, "unsupported scope")
        elif not limited <= _SCOPES[scope]:
            yield invalid(path, scope, f"unsupported scope applied to resource {min(limited - _SCOPES[scope])}")
    if any(pair <= set(scopes) for pair in _OPPOSITE_SCOPES):
        yield invalid(path, scopes, "conflicting scopes")


def _scopes_suit_resources(spec: Object) -> Problems:
    hard = spec.get("hard", ())
    path = "scopeSelector.matchExpressions"
    selected = [term["scopeName"] for term in at(spec, "scopeSelector", "matchExpressions") or ()]
    yield from _scope_problems(spec.get("scopes", []), hard, "scopes", "scopes")
    yield from _scope_problems(selected, hard, path, f"{path}.scopeName")


def _operator_suits_scope(term: Object) -> Problems:
    scope = term["scopeName"]
    operator = term["operator"]
    if scope in _SCOPES and scope not in _SCOPES_WITH_VALUES and operator != "Exists":
        yield invalid("operator", operator, f"must be 'Exists' for the scope {scope}")
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        yield invalid("operator", operator, "not a valid selector operator")
    elif operator in ("In", "NotIn") and "values" not in term:
        yield missing("values", f"{operator} needs at least one value")
    elif operator in ("Exists", "DoesNotExist") and "values" in term:
        yield invalid("values", term["values"], f"{operator} takes no values")


_selector = fields(matchExpressions=each(_operator_suits_scope, indexed=False))
_QUOTA = fields(spec=fields(_scopes_suit_resources, hard=_amounts, scopeSelector=_selector))


def _use(*, of_limits: bool) -> Cell:
    def cell(obj: Object, _: float) -> str:
        hard = obj["status"].get("hard", {})
        used = obj["status"].get("used", {})
        shown = [name for name in sorted(hard) if name.startswith("limits.") == of_limits]
        return ", ".join(f"{name}: {used.get(name, 0)}/{hard[name]}" for name in shown)

    return cell


def _validate_update(obj: Object, old: Object) -> Problems:
    yield from _QUOTA(obj)
    scopes = obj["spec"].get("scopes", [])
    if set(scopes) != set(old["spec"].get("scopes", [])):
        yield invalid("spec.scopes", scopes, "field is immutable")


_USE = (Column("Request", _use(of_limits=False)), Column("Limit", _use(of_limits=True)))


class ResourceQuotas(Strategy):
    table = Table(NAME, *_USE, AGE)
    subresources = {"status": Status(fields(hard=_amounts, used=_amounts))}
    validation = Validation(_QUOTA, _validate_update)
    deletion = Deletion(returns_object=True)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        if context.release.minor < 33:
            self.table = Table(NAME, AGE, *_USE)

    def default(self, obj: Object) -> None:
        round_quantities(obj["spec"], "hard")
        round_quantities(obj["status"], "hard", "used")


STRATEGY = ResourceQuotas
