"""ValidatingAdmissionPolicies."""

import asyncio
import re

from apiserver.apis.admissionregistration import criteria, parameters
from apiserver.apis.conditions import conditions
from apiserver.apis.shared.admission import REASONS, is_identifier, scope_of
from apiserver.apis.shared.expressions import Scope, refusal
from apiserver.attributes import Attributes
from apiserver.codec.jsonpath import Path
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, at, each, fields, holds, one_of, required, unique
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation

_MOST_ANNOTATIONS = 20
_LONGEST_ANNOTATION_EXPRESSION = 5 * 1024


def _is_api_version(text: str) -> bool:
    group, _, version = text.rpartition("/")
    return not (group and names.dns_subdomain(group)) and not names.dns_1035_label(version)


def _has_a_purpose(spec: Object) -> Problems:
    if "validations" not in spec and "auditAnnotations" not in spec:
        for field in ("validations", "auditAnnotations"):
            yield missing(field, "validations or auditAnnotations must contain at least one item")


_not_blank = holds(str.strip, "must not be blank")
_SPEC = fields(
    _has_a_purpose,
    failurePolicy=criteria.failure_policy,
    paramKind=fields(
        apiVersion=required(holds(_is_api_version, "must be a version, or a group and a version")),
        kind=required(lambda kind: names.dns_1035_label(kind.lower())),
    ),
    matchConstraints=required(criteria.match_resources, fields(resourceRules=required())),
    validations=each(
        fields(
            message=all_of(_not_blank, holds(lambda text: not {*"\r\n"} & {*text.strip()}, "must be a single line")),
            reason=one_of(*REASONS),
        )
    ),
    auditAnnotations=all_of(
        unique("key"), holds(lambda items: len(items) <= _MOST_ANNOTATIONS, f"at most {_MOST_ANNOTATIONS} are allowed")
    ),
)


def _field_reference(text: str) -> Problems:
    if not text.strip():
        return [missing("")]
    try:
        # Here a word needs no dot before it, as in `spec.validations[0]`.
        Path(re.sub(r"(?<!\S)(?=[^\W\d]|[-+]?\d+[^\W\d]*$)", ".", text))
    except ValueError as error:
        return [invalid("", text, f"invalid JSONPath: {error}")]
    return ()


_STATUS = fields(
    conditions=conditions,
    typeChecking=fields(
        expressionWarnings=each(
            fields(warning=required(), fieldRef=_field_reference),
        )
    ),
)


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


def _expressions(policy: str, spec: Object) -> Check:
    scope = scope_of(spec)
    message = scope.yields("string", has_authorizer=False)
    annotation = scope.yields("string", "null")

    def annotation_expression(source: str) -> Problems:
        if len(source.strip().encode()) > _LONGEST_ANNOTATION_EXPRESSION:
            return [missing("", f"must not exceed {_LONGEST_ANNOTATION_EXPRESSION} bytes")]
        return annotation(source)

    return fields(
        lambda _: _variable_problems(spec, scope),
        matchConditions=criteria.match_conditions(Scope(has_params="paramKind" in spec).yields("bool")),
        validations=each(
            fields(
                expression=scope.yields("bool"),
                messageExpression=lambda source: _not_blank(source) or message(source),
            )
        ),
        auditAnnotations=each(
            fields(key=lambda key: names.qualified_name(f"{policy}/{key}"), valueExpression=annotation_expression)
        ),
    )


def _param_kind(obj: Object, now: float) -> str:
    kind = obj["spec"].get("paramKind")
    return "<unset>" if kind is None else f"{kind.get('apiVersion', '')}/{kind.get('kind', '')}"


async def _authorize(context: Context, attributes: Attributes) -> None:
    assert attributes.new is not None
    # Compiling is slow, so it happens off the event loop first, and `validate` then finds it done.
    problems = await asyncio.to_thread(_validate, attributes.new)
    kind = at(attributes.new, "spec", "paramKind")
    if not problems and kind and kind != at(attributes.old, "spec", "paramKind"):
        await parameters.confirm_readable(context, attributes, "spec.paramKind", kind, {})


def _validate(obj: Object) -> Problems:
    spec = obj["spec"]
    return under("spec", [*_SPEC(spec), *_expressions(obj["metadata"].get("name", ""), spec)(spec)])


class ValidatingAdmissionPolicies(Strategy):
    updates_unconditionally = False
    generation_fields = ("spec",)
    table = Table(
        NAME,
        Column("Validations", lambda obj, _: len(obj["spec"].get("validations", ())), type="integer"),
        Column("ParamKind", _param_kind),
        AGE,
    )
    subresources = {
        "status": Status(_STATUS, keeps_metadata=("labels", "annotations", "finalizers", "ownerReferences"))
    }
    validation = Validation(_validate, authorize=_authorize)

    def default(self, obj: Object) -> None:
        obj["spec"].setdefault("failurePolicy", "Fail")
        if "matchConstraints" in obj["spec"]:
            criteria.default_selection(obj["spec"]["matchConstraints"])


STRATEGY = ValidatingAdmissionPolicies
