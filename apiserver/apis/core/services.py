"""Services. `apiserver.apis.shared.service` has the details."""

from collections.abc import Iterable
from contextlib import suppress

from apiserver.apis.core.service_allocation import Allocator
from apiserver.apis.shared.service import spec as facts
from apiserver.apis.shared.service.validation import (
    balancer_warnings,
    check_service,
    check_spec_change,
    check_status,
    service_warnings,
)
from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object, names
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import Problems, under
from apiserver.meta.selectors import selector_text
from apiserver.registry.backend import Backend
from apiserver.registry.decoding import Decoding
from apiserver.registry.deletion import Deletion
from apiserver.registry.strategy import Strategy, text_at
from apiserver.registry.subresources import Status
from apiserver.registry.tables import AGE, NAME, NONE, Column, Table, value_at
from apiserver.registry.validation import Validation


def balancer_addresses(obj: Object) -> list[str]:
    ingresses = obj["status"]["loadBalancer"].get("ingress", ())
    return sorted({address for ingress in ingresses if (address := ingress.get("ip") or ingress.get("hostname"))})


def _external_cell(service: Object, _: float) -> str:
    spec = service["spec"]
    if not facts.has_cluster_ip(spec):
        return str(spec.get("externalName", ""))
    if facts.is_load_balancer(spec):
        return ",".join([*balancer_addresses(service), *spec.get("externalIPs", ())]) or "<pending>"
    return ",".join(spec.get("externalIPs", ())) or NONE


def _ports_cell(service: Object, _: float) -> str:
    def show(port: Object) -> str:
        node_port = f":{port['nodePort']}" if port.get("nodePort", 0) > 0 else ""
        return f"{port['port']}{node_port}/{port['protocol']}"

    return ",".join(map(show, service["spec"].get("ports", ()))) or NONE


def _selector_cell(service: Object, _: float) -> str:
    return selector_text({"matchLabels": service["spec"].get("selector", {})}) or NONE


class ServiceStatus(Status):
    def validate(self, obj: Object, old: Object) -> Problems:
        return check_status(obj)

    def warnings(self, obj: Object, old: Object) -> Iterable[str]:
        return balancer_warnings(obj)


def _validate_update(obj: Object, old: Object) -> Problems:
    return [*under("spec", check_spec_change(obj["spec"], old["spec"])), *check_service(obj)]


def _warnings(obj: Object, old: Object | None) -> Iterable[str]:
    return service_warnings(obj)


class _Decoding(Decoding):
    def restore(self, stored: Object) -> Object:
        obj = super().restore(stored)
        facts.follow_cluster_ip(obj["spec"], {})
        facts.drop_internal_policy_of_external_name(obj["spec"])
        return obj


class Services(Strategy):
    creates_on_update = True
    selectable_fields = {"spec.clusterIP": text_at("spec.clusterIP"), "spec.type": text_at("spec.type")}
    subresources = {"status": ServiceStatus()}
    table = Table(
        NAME,
        Column("Type", value_at("spec.type")),
        Column("Cluster-IP", lambda service, _: service["spec"].get("clusterIPs", [NONE])[0]),
        Column("External-IP", _external_cell),
        Column("Port(s)", _ports_cell),
        AGE,
        Column("Selector", _selector_cell, priority=1),
    )
    validation = Validation(check_service, _validate_update, check_name=names.service_name, warnings=_warnings)
    deletion = Deletion(returns_object=True)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        self.decoding = _Decoding(resource, self.default)
        self.allocation = self._allocator = Allocator(context, backend)

    def default(self, obj: Object) -> None:
        facts.default_service(obj)

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        facts.drop_internal_policy_of_external_name(obj["spec"])

    def prepare_update(self, obj: Object, old: Object, attributes: Attributes) -> None:
        facts.drop_what_no_longer_applies(obj, old)
        facts.drop_internal_policy_of_external_name(obj["spec"])

    async def committed(self, attributes: Attributes) -> None:
        if attributes.old is None:
            return
        if attributes.new is None:
            with suppress(ApiError):
                await self.context.client.delete("endpoints", attributes.name, attributes.namespace)
        await self._allocator.release_given_up(attributes.new, attributes.old)


STRATEGY = Services
