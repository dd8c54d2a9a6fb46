"""SubjectAccessReviews: whether a user may make a request."""

import re

from apiserver.attributes import Attributes
from apiserver.context import Context
from apiserver.meta import Object, errors
from apiserver.meta.checks import Check, at, each, fields, holds, required
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import Problems, invalid, missing
from apiserver.meta.requests import RequestInfo
from apiserver.meta.selectors import label_requirement, parse_fields, parse_labels, selector_text
from apiserver.meta.users import User
from apiserver.meta.well_known import LABEL_OPERATORS
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Action

_REQUEST_FIELDS = ("verb", "path", "resource", "group", "subresource", "namespace", "name")
_FIELD_OPERATORS = {"In": "=", "NotIn": "!="}


def _selector(term: Check) -> Check:
    def has_one_form(selector: Object) -> Problems:
        if not selector:
            yield missing("requirements", "a selector needs requirements or rawSelector")
        elif len(selector) > 1:
            yield invalid("rawSelector", selector["rawSelector"], "may not be given together with requirements")

    return fields(has_one_form, requirements=each(term))


def _requirement_check_except(*unchecked: str) -> Check:
    """Checks a selector's requirement, but drops the errors of the fields that start with one of `unchecked`."""
    return lambda term: [p for p in label_requirement(term) if not p.field.startswith(unchecked)]


def _asks_one_thing(spec: Object) -> Problems:
    if "resourceAttributes" in spec and "nonResourceAttributes" in spec:
        yield invalid("nonResourceAttributes", spec["nonResourceAttributes"], "may not go with resourceAttributes")
    elif "resourceAttributes" not in spec and "nonResourceAttributes" not in spec:
        yield invalid("resourceAttributes", None, "either this or nonResourceAttributes is needed")


def _is_bare(metadata: Object) -> bool:
    # Before 1.34, a creationTimestamp that is not set is null.
    return {name for name, value in metadata.items() if value is not None} <= {"namespace", "managedFields"}


# An operator that is unknown here may be known to a newer client, so it is let through.
_REVIEW = fields(
    metadata=holds(_is_bare, "must be empty"),
    spec=fields(
        _asks_one_thing,
        resourceAttributes=fields(
            labelSelector=_selector(_requirement_check_except("operator")),
            fieldSelector=_selector(fields(_requirement_check_except("operator", "key", "values["), key=required())),
        ),
    ),
)


def _field_selector(attributes: Object) -> str:
    """The field selector as text, without the requirements that its syntax cannot express."""
    selector = attributes.get("fieldSelector") or {}
    terms = []
    for term in selector.get("requirements", ()):
        if term["operator"] in _FIELD_OPERATORS and len(term["values"]) == 1:
            escaped = [re.sub(r"[\\,=]", r"\\\g<0>", part) for part in (term["key"], *term["values"])]
            terms.append(_FIELD_OPERATORS[term["operator"]].join(escaped))
    return str(selector.get("rawSelector") or ",".join(terms))


def _label_selector(attributes: Object) -> str:
    selector = attributes.get("labelSelector") or {}
    terms = [term for term in selector.get("requirements", ()) if term["operator"] in LABEL_OPERATORS]
    return str(selector.get("rawSelector") or selector_text({"matchExpressions": terms}))


def _ignored_selectors(attributes: Object) -> str:
    """RBAC ignores selectors, but a review's `evaluationError` still names those that are invalid."""
    notes = []
    for name, parse, operators in (
        ("fieldSelector", parse_fields, _FIELD_OPERATORS),
        ("labelSelector", parse_labels, LABEL_OPERATORS),
    ):
        terms = at(attributes, name, "requirements") or ()
        usable = [t["operator"] in operators and (name == "labelSelector" or len(t["values"]) == 1) for t in terms]
        try:
            parse(at(attributes, name, "rawSelector") or "")
        except ApiError:
            usable = [False]
        if not all(usable):
            how = "partially ignored" if any(usable) else "ignored"
            notes.append(f"spec.resourceAttributes.{name} {how} due to parse error")
    return "; ".join(notes)


class AccessReview(Action):
    def subject(self, spec: Object, attributes: Attributes) -> User:
        return User(spec.get("user", ""), tuple(spec.get("groups", ())), spec.get("uid", ""), spec.get("extra", {}))

    def validate(self, body: Object, attributes: Attributes) -> Problems:
        yield from _REVIEW(body)
        user = self.subject(body["spec"], attributes)
        if not user.name and not user.groups:
            yield invalid("spec.user", "", "a user or a group is needed")

    async def run(self, body: Object, attributes: Attributes, context: Context) -> Object:
        if problems := await attributes.compute(list, self.validate(body, attributes)):
            refusal = errors.invalid(attributes.kind.group, attributes.kind.kind, "", problems)
            # Upstream's details name no kind here.
            (refusal.details or {}).pop("kind")
            raise refusal
        spec = body["spec"]
        asked = spec.get("resourceAttributes") or spec.get("nonResourceAttributes") or {}
        info = RequestInfo(**{field: asked.get(field, "") for field in _REQUEST_FIELDS})
        info.field_selector = await attributes.compute(_field_selector, asked)
        info.label_selector = await attributes.compute(_label_selector, asked)
        info.version = asked.get("version") or "*"
        decision = await context.access.decide(self.subject(spec, attributes), info)
        ignored = await attributes.compute(_ignored_selectors, asked)
        optional = {
            "denied": decision.denied,
            "reason": decision.reason,
            "evaluationError": "; ".join(filter(None, (decision.error, ignored))),
        }
        status = {"allowed": decision.allowed, **{field: value for field, value in optional.items() if value}}
        return {**body, "status": status}


class SubjectAccessReviews(Strategy):
    action = AccessReview()


STRATEGY = SubjectAccessReviews
