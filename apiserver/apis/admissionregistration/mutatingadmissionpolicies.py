"""MutatingAdmissionPolicies."""

from apiserver.apis.admissionregistration import policies
from apiserver.apis.shared.admission import scope_of
from apiserver.apis.shared.expressions import Scope
from apiserver.meta import Object
from apiserver.meta.checks import Check, each, fields, one_of, required
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.registry.tables import AGE, NAME, Column, Table

# For each patchType, the field that holds the expression, and the type that it must have.
_PATCH_TYPES = {"ApplyConfiguration": ("applyConfiguration", "Object"), "JSONPatch": ("jsonPatch", "list(JSONPatch)")}
_patch_type = fields(patchType=required(one_of(*_PATCH_TYPES)))
_SPEC = fields(
    policies.common_fields,
    mutations=required(),
    reinvocationPolicy=required(one_of("IfNeeded", "Never")),
    matchConstraints=policies.no_deletes,
)


def _mutation(scope: Scope) -> Check:
    def check(mutation: Object) -> Problems:
        yield from _patch_type(mutation)
        if mutation["patchType"] not in _PATCH_TYPES:
            return
        own, result_type = _PATCH_TYPES[mutation["patchType"]]
        if own in mutation:
            expression = scope.expression_check(result_type, has_patch_types=True)
            yield from under(f"{own}.expression", expression(mutation[own].get("expression", "").strip()))
        else:
            yield missing(own, f"must be specified when patchType is {mutation['patchType']}")
        for other in mutation.keys() - {"patchType", own}:
            yield invalid(other, mutation[other], f"must not be specified when patchType is {mutation['patchType']}")

    return check


def _validate(obj: Object) -> Problems:
    spec = obj["spec"]
    scope = scope_of(spec)
    mutations = fields(mutations=each(_mutation(scope)))
    return under("spec", [*_SPEC(spec), *policies.common_expressions(spec, scope), *mutations(spec)])


class MutatingAdmissionPolicies(policies.Policies):
    table = Table(
        NAME,
        Column("Mutations", lambda obj, _: len(obj["spec"].get("mutations", ())), type="integer"),
        policies.PARAM_KIND,
        AGE,
    )
    validation = policies.validation(_validate)


STRATEGY = MutatingAdmissionPolicies
