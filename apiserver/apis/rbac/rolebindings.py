"""RoleBindings."""

from apiserver.apis.rbac import escalation
from apiserver.auth.rbac import GROUP
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, each, even_if_absent, fields, one_of, required, unless_empty
from apiserver.meta.problems import Problems, invalid
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Cell, Column, Table
from apiserver.registry.validation import Validation

_PERSON = fields(apiGroup=even_if_absent("", one_of(GROUP)))
_BY_KIND = {
    "User": _PERSON,
    "Group": _PERSON,
    "ServiceAccount": fields(name=unless_empty(names.dns_subdomain), apiGroup=one_of("")),
}
_SUBJECT = fields(
    lambda subject: _BY_KIND[subject["kind"]](subject) if subject["kind"] in _BY_KIND else (),
    kind=one_of(*_BY_KIND),
    name=required(),
)


def binding_to(*role_kinds: str) -> Check:
    role = fields(apiGroup=one_of(GROUP), kind=one_of(*role_kinds), name=required(names.path_segment))
    return fields(roleRef=role, subjects=each(_SUBJECT))


def _subjects(kind: str) -> Cell:
    def show(subject: Object) -> str:
        return f"{subject.get('namespace', '')}/{subject['name']}" if kind == "ServiceAccount" else subject["name"]

    return lambda obj, _: ", ".join(show(subject) for subject in obj.get("subjects", ()) if subject["kind"] == kind)


def binding_validation(check: Check) -> Validation:
    def check_update(obj: Object, old: Object) -> Problems:
        yield from check(obj)
        if obj["roleRef"] != old["roleRef"]:
            yield invalid("roleRef", obj["roleRef"], "cannot change roleRef")

    return Validation(check, check_update, check_name=names.path_segment, authorize=escalation.check_binding)


class RoleBindings(Strategy):
    creates_on_update = True
    table = Table(
        NAME,
        Column("Role", lambda obj, _: f"{obj['roleRef']['kind']}/{obj['roleRef']['name']}"),
        AGE,
        *(Column(f"{kind}s", _subjects(kind), priority=1) for kind in _BY_KIND),
    )
    validation = binding_validation(binding_to("Role", "ClusterRole"))

    def default(self, obj: Object) -> None:
        obj["roleRef"]["apiGroup"] = obj["roleRef"]["apiGroup"] or GROUP
        for subject in obj.get("subjects", ()):
            if subject["kind"] in ("User", "Group"):
                subject.setdefault("apiGroup", GROUP)


STRATEGY = RoleBindings
