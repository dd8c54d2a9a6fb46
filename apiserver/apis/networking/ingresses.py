"""Ingresses."""

from collections.abc import Iterable

from apiserver.apis.core.services import balancer_addresses
from apiserver.apis.networking.ingressclasses import local_reference
from apiserver.apis.shared.classes import (
    INGRESS_CLASS_ANNOTATION,
)
from apiserver.apis.shared.service.validation import balancer_ingress, balancer_warnings, not_an_ip
from apiserver.meta import Object, addresses, names
from apiserver.meta.checks import all_of, at, each, fields, required
from apiserver.meta.problems import Problems, invalid, missing, under, unsupported
from apiserver.registry.strategy import Strategy
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation

_PATH_TYPES = ("Exact", "ImplementationSpecific", "Prefix")
_HOSTS_SHOWN = 3


def _host(host: str) -> Problems:
    """A DNS name, whose first label may be `*`."""
    if "*" not in host:
        return names.dns_subdomain(host)
    if host.startswith("*.") and not names.dns_subdomain(f"x{host[1:]}"):
        return ()
    return [invalid("", host, "a wildcard must be '*.' followed by a lowercase RFC 1123 subdomain")]


_service_name = fields(name=required(names.service_name))
_service_port = fields(name=addresses.port_name, number=addresses.port_number)


def _backend(backend: Object) -> Problems:
    if ("service" in backend) == ("resource" in backend):
        yield invalid("", "", "needs either a service or a resource")
    elif "resource" in backend:
        yield from under("resource", local_reference(backend["resource"]))
    else:
        yield from under("service", _service_name(backend["service"]))
        port = backend["service"]["port"]
        if not port:
            yield missing("", "port name or number is required")
        elif len(port) > 1:
            yield invalid("", "", "cannot set both a port's name and its number")
        else:
            yield from under("service.port", _service_port(port))


def _path(entry: Object) -> Problems:
    path = entry.get("path", "")
    path_type = entry["pathType"]
    if path_type is None:
        yield missing("pathType", "pathType must be specified")
        return
    is_matched_by_segment = path_type in ("Exact", "Prefix")
    if path_type not in _PATH_TYPES:
        yield unsupported("pathType", path_type, _PATH_TYPES)
    elif (path or is_matched_by_segment) and not path.startswith("/"):
        yield invalid("path", path, "must be an absolute path")
    if is_matched_by_segment:
        for part in ("//", "/./", "/../", "%2f", "%2F"):
            if part in path:
                yield invalid("path", path, f"must not contain '{part}'")
        if path.endswith(("/..", "/.")):
            yield invalid("path", path, "cannot end with '/.' or '/..'")
    yield from under("backend", _backend(entry["backend"]))


def _leads_somewhere(spec: Object) -> Problems:
    if "rules" not in spec and "defaultBackend" not in spec:
        yield invalid("", None, "either `defaultBackend` or `rules` must be specified")


_INGRESS = fields(
    spec=fields(
        _leads_somewhere,
        ingressClassName=names.dns_subdomain,
        defaultBackend=_backend,
        rules=each(fields(host=all_of(not_an_ip, _host), http=fields(paths=required(each(_path))))),
        tls=each(fields(hosts=each(_host), secretName=names.dns_subdomain)),
    )
)


def _hosts_cell(ingress: Object, _: float) -> str:
    rules = ingress["spec"].get("rules", [])
    shown = [(index, rule["host"]) for index, rule in enumerate(rules) if "host" in rule][:_HOSTS_SHOWN]
    has_more = len(shown) == _HOSTS_SHOWN and shown[-1][0] < len(rules) - 1
    hosts = ",".join(host for _, host in shown) or "*"
    return f"{hosts} + {len(rules) - _HOSTS_SHOWN} more..." if has_more else hosts


class IngressStatus(Status):
    def warnings(self, obj: Object, old: Object) -> Iterable[str]:
        return balancer_warnings(obj)


def _validate(obj: Object) -> Problems:
    yield from _INGRESS(obj)
    annotated = at(obj, "metadata", "annotations", INGRESS_CLASS_ANNOTATION)
    if annotated is not None and obj["spec"].get("ingressClassName", annotated) != annotated:
        yield invalid(f"annotations.{INGRESS_CLASS_ANNOTATION}", annotated, "must match `ingressClassName`")


def _validate_update(obj: Object, old: Object) -> Problems:
    return _INGRESS(obj)


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    is_annotated = INGRESS_CLASS_ANNOTATION in obj["metadata"].get("annotations", ())
    if old is None and is_annotated and "ingressClassName" not in obj["spec"]:
        yield f'annotation "{INGRESS_CLASS_ANNOTATION}" is deprecated: use spec.ingressClassName'


class Ingresses(Strategy):
    generation_fields = ("spec",)
    subresources = {"status": IngressStatus(fields(loadBalancer=fields(ingress=each(balancer_ingress))))}
    table = Table(
        NAME,
        Column("Class", value_at("spec.ingressClassName", NONE)),
        Column("Hosts", _hosts_cell),
        Column("Address", lambda obj, _: ",".join(balancer_addresses(obj))),
        Column("Ports", lambda obj, _: "80, 443" if "tls" in obj["spec"] else "80"),
        AGE,
    )
    validation = Validation(_validate, _validate_update, warnings=_warnings)


STRATEGY = Ingresses
