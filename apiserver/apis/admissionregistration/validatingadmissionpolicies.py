"""ValidatingAdmissionPolicies."""

import re

from apiserver.apis.admissionregistration import policies
from apiserver.apis.conditions import conditions
from apiserver.apis.shared.admission import REASONS, scope_of
from apiserver.codec.jsonpath import Path
from apiserver.meta import Object, names
from apiserver.meta.checks import Check, all_of, each, fields, holds, one_of, required, unique
from apiserver.meta.problems import Problems, invalid, missing, under
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, Column, Table

_MOST_ANNOTATIONS = 20
_LONGEST_ANNOTATION_EXPRESSION = 5 * 1024


def _has_a_purpose(spec: Object) -> Problems:
    if "validations" not in spec and "auditAnnotations" not in spec:
        for field in ("validations", "auditAnnotations"):
            yield missing(field, "validations or auditAnnotations must contain at least one item")


_not_blank = holds(str.strip, "must not be blank")
_SPEC = fields(
    _has_a_purpose,
    policies.common_fields,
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


def _expressions(policy: str, spec: Object) -> Check:
    scope = scope_of(spec)
    message = scope.expression_check("string", has_authorizer=False)
    annotation = scope.expression_check("string", "null")

    def annotation_expression(source: str) -> Problems:
        if len(source.strip().encode()) > _LONGEST_ANNOTATION_EXPRESSION:
            return [missing("", f"must not exceed {_LONGEST_ANNOTATION_EXPRESSION} bytes")]
        return annotation(source)

    return fields(
        lambda _: policies.common_expressions(spec, scope),
        validations=each(
            fields(
                expression=scope.expression_check("bool"),
                messageExpression=lambda source: _not_blank(source) or message(source),
            )
        ),
        auditAnnotations=each(
            fields(key=lambda key: names.qualified_name(f"{policy}/{key}"), valueExpression=annotation_expression)
        ),
    )


def _validate(obj: Object) -> Problems:
    spec = obj["spec"]
    return under("spec", [*_SPEC(spec), *_expressions(obj["metadata"].get("name", ""), spec)(spec)])


class ValidatingAdmissionPolicies(policies.Policies):
    table = Table(
        NAME,
        Column("Validations", lambda obj, _: len(obj["spec"].get("validations", ())), type="integer"),
        policies.PARAM_KIND,
        AGE,
    )
    subresources = {
        "status": Status(_STATUS, keeps_metadata=("labels", "annotations", "finalizers", "ownerReferences"))
    }
    validation = policies.validation(_validate)


STRATEGY = ValidatingAdmissionPolicies
