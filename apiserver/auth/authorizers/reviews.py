"""A request as the spec of a SubjectAccessReview: for a webhook, and for its match conditions."""

from functools import cache, lru_cache

from apiserver.cel.programs import Environment, Program
from apiserver.cel.shapes import Shape
from apiserver.meta import Object
from apiserver.meta.errors import ApiError
from apiserver.meta.requests import RequestInfo
from apiserver.meta.selectors import label_requirements, parse_fields
from apiserver.meta.users import User
from apiserver.meta.well_known import LABEL_OPERATORS

_RESOURCE_FIELDS = ("namespace", "verb", "group", "version", "resource", "subresource", "name")


def review_spec(user: User, info: RequestInfo) -> Object:
    """With its empty fields too, as match conditions see it."""
    spec: Object = {"user": user.name, "groups": list(user.groups), "uid": user.uid, "extra": user.extra}
    if info.path and not info.resource:
        return {**spec, "nonResourceAttributes": {"path": info.path, "verb": info.verb}}
    attributes = {field: getattr(info, field) for field in _RESOURCE_FIELDS}
    for field, requirements in (("fieldSelector", _field_terms(info)), ("labelSelector", _label_terms(info))):
        if requirements:
            attributes[field] = {"requirements": requirements}
    return {**spec, "resourceAttributes": attributes}


def _field_terms(info: RequestInfo) -> list[Object]:
    """A selector only narrows a request, so one that cannot be read is left out."""
    try:
        terms = sorted(parse_fields(info.field_selector))
    except ApiError:
        return []
    return [{"key": term.field, "operator": "In" if term.equal else "NotIn", "values": [term.value]} for term in terms]


def _label_terms(info: RequestInfo) -> list[Object]:
    try:
        terms = sorted(label_requirements(info.label_selector), key=lambda term: term.key)
    except ApiError:
        return []
    usable = [term for term in terms if term.operator in LABEL_OPERATORS]
    return [{"key": term.key, "operator": term.operator, "values": sorted(term.values)} for term in usable]


@lru_cache(maxsize=1024)
def condition_program(source: str) -> Program:
    """Its variable `request` is a review's spec. Raises CompileError."""
    return _environment().compile(source)


@cache
def _environment() -> Environment:
    def record(**fields: Shape) -> Shape:
        return Shape("object", fields={name: (name, shape) for name, shape in fields.items()})

    text = Shape("string")
    texts = Shape("list", items=text)
    requirement = record(key=text, operator=text, values=texts)
    selector = record(rawSelector=text, requirements=Shape("list", items=requirement))
    resource = record(**dict.fromkeys(_RESOURCE_FIELDS, text), fieldSelector=selector, labelSelector=selector)
    request = record(
        user=text,
        groups=texts,
        uid=text,
        extra=Shape("map", items=texts),
        resourceAttributes=resource,
        nonResourceAttributes=record(path=text, verb=text),
    )
    return Environment({"request": request})
