"""IngressClasses."""

from apiserver.meta import Object, names
from apiserver.meta.checks import all_of, fields, immutable, matches, max_bytes, one_of, required
from apiserver.meta.problems import Problems, forbidden, invalid, missing, under
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

_http_path = matches(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", "must consist of the characters that a URL's path may have")


def _domain_and_path(text: str) -> Problems:
    domain, _, path = text.partition("/")
    if not domain or not path:
        return [invalid("", text, 'must be a domain-prefixed path, such as "acme.io/foo"')]
    return [*names.dns_subdomain(domain), *_http_path(path)]


def _namespace_fits_scope(parameters: Object) -> Problems:
    if parameters["scope"] == "Namespace":
        namespace = parameters.get("namespace")
        return under("namespace", [missing("")] if namespace is None else names.dns_label(namespace))
    if parameters["scope"] == "Cluster" and "namespace" in parameters:
        return [forbidden("namespace", "may not be set when `scope` is 'Cluster'")]
    return ()


local_reference = fields(
    apiGroup=names.dns_subdomain, kind=required(names.path_segment), name=required(names.path_segment)
)
_CLASS = fields(
    spec=fields(
        controller=required(max_bytes(250), _domain_and_path),
        parameters=all_of(local_reference, fields(_namespace_fits_scope, scope=one_of("Cluster", "Namespace"))),
    )
)
_FIXED = immutable("spec.controller")


def _parameters_cell(obj: Object, _: float) -> str:
    if not (parameters := obj["spec"].get("parameters")):
        return NONE
    group = f".{parameters['apiGroup']}" if "apiGroup" in parameters else ""
    return f"{parameters['kind']}{group}/{parameters['name']}"


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*_CLASS(obj), *_FIXED(obj, old)]


class IngressClasses(Strategy):
    generation_fields = ("spec",)
    table = Table(NAME, Column("Controller", value_at("spec.controller")), Column("Parameters", _parameters_cell), AGE)
    validation = Validation(_CLASS, _validate_update)

    def default(self, obj: Object) -> None:
        parameters = obj["spec"].get("parameters")
        if parameters and parameters.get("scope") is None:
            parameters["scope"] = "Cluster"


STRATEGY = IngressClasses
