"""What validating and mutating policies have in common."""

import asyncio

from apiserver.apis.admissionregistration import criteria, parameters
from apiserver.apis.shared.admission import is_identifier
from apiserver.apis.shared.expressions import Scope, refusal
from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, at, fields, holds, one_of, required
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import Column
from apiserver.registry.validation import Validation


def _is_api_version(text: str) -> bool:
    group, _, version = text.rpartition("/")
    return not (group and names.dns_subdomain(group)) and not names.dns_1035_label(version)


common_fields = fields(
    failurePolicy=criteria.failure_policy,
    paramKind=fields(
        apiVersion=required(holds(_is_api_version, "must be a version, or a group and a version")),
        kind=required(lambda kind: names.dns_1035_label(kind.lower())),
    ),
    matchConstraints=required(criteria.match_resources, fields(resourceRules=required())),
)


_mutating_operation = one_of("*", "CONNECT", "CREATE", "UPDATE")


def no_deletes(resources: Object) -> Problems:
    """For a mutating policy, since a DELETE has no object to change."""
    for rule in resources.get("resourceRules", ()):
        for operation in rule.get("operations", ()):
            yield from under("resourceRules.operations", _mutating_operation(operation))


def _variable_problems(spec: Object, scope: Scope) -> Problems:
    programs = iter(scope.variables)
    for index, variable in enumerate(spec.get("variables", ())):
        name = variable["name"]
        source = variable["expression"]
        path = f"variables[{index}]"
        program = next(programs)[1] if is_identifier(name) else scope.compile(source)
        if not name.strip():
            yield missing(f"{path}.name")
        elif not is_identifier(name):
            yield invalid(f"{path}.name", name, "must be a CEL identifier")
        if not source.strip():
            yield missing(f"{path}.expression")
        elif why := refusal(program):
            yield invalid(f"{path}.expression", source, why)


def common_expressions(spec: Object, scope: Scope) -> Problems:
    conditions = criteria.match_conditions(Scope(has_params="paramKind" in spec).expression_check("bool"))
    return [*_variable_problems(spec, scope), *fields(matchConditions=conditions)(spec)]


def _param_kind(obj: Object, now: float) -> str:
    kind = obj["spec"].get("paramKind")
    return "<unset>" if kind is None else f"{kind.get('apiVersion', '')}/{kind.get('kind', '')}"


PARAM_KIND = Column("ParamKind", _param_kind)


def validation(check: Check) -> Validation:
    async def authorize(context: Context, attributes: Attributes) -> None:
        # Compiling is slow, so it happens off the event loop first, and the pipeline's check then finds it done.
        problems = await asyncio.to_thread(context.release.run, check, attributes.new)
        kind = at(attributes.new, "spec", "paramKind")
        if not problems and kind and kind != at(attributes.old, "spec", "paramKind"):
            await parameters.confirm_readable(context, attributes, "spec.paramKind", kind, {})

    return Validation(check, authorize=authorize)


class Policies(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)

    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("failurePolicy", "Fail")
        if "matchConstraints" in obj["spec"]:
            criteria.default_selection(obj["spec"]["matchConstraints"])
