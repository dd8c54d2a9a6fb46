"""Services. `apiserver.apis.shared.service` has the details."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from apiserver.apis.shared.service import spec as facts
from apiserver.apis.shared.service import validation
from apiserver.meta import Object, errors, names
from apiserver.meta.errors import ApiError
from apiserver.meta.problems import Problems, under
from apiserver.meta.selectors import selector_text
from apiserver.registry.calls import Attempt, Call
from apiserver.registry.strategy import Context, Finish, Strategy, text_at
from apiserver.registry.subresources import Connecter, Status
from apiserver.registry.tables import AGE, NAME, NONE, Column, value_at

if TYPE_CHECKING:
    from apiserver.apis.core.service_allocation import Allocator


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
        return validation.check_status(obj)

    def warnings(self, obj: Object, old: Object) -> Iterable[str]:
        return validation.balancer_warnings(obj)


class Proxy(Connecter):
    async def open(self, parent: Object, query: Mapping[str, str], call: Call, context: Context) -> bytes:
        raise errors.unavailable(
            f'no endpoints available for service "{call.name}": this server does not proxy to pods'
        )


class Services(Strategy):
    returns_deleted = True
    creates_on_update = True
    selectable_fields = {"spec.clusterIP": text_at("spec.clusterIP"), "spec.type": text_at("spec.type")}
    subresources = {"status": ServiceStatus(), "proxy": Proxy()}
    columns = (
        NAME,
        Column("Type", value_at("spec.type")),
        Column("Cluster-IP", lambda service, _: service["spec"].get("clusterIPs", [NONE])[0]),
        Column("External-IP", _external_cell),
        Column("Port(s)", _ports_cell),
        AGE,
        Column("Selector", _selector_cell, priority=1),
    )

    @cached_property
    def _allocator(self) -> "Allocator":
        # Every start loads this module, for the `kubernetes` Service.
        from apiserver.apis.core.service_allocation import Allocator

        return Allocator(self.context)

    def check_name(self, name: str) -> Problems:
        return names.dns_1035_label(name)

    def default(self, obj: Object) -> None:
        facts.default_service(obj)

    def restore(self, stored: Object) -> Object:
        obj = super().restore(stored)
        facts.follow_cluster_ip(obj["spec"], {})
        facts.drop_internal_policy_of_external_name(obj["spec"])
        return obj

    def prepare_create(self, obj: Object, call: Call) -> None:
        facts.drop_internal_policy_of_external_name(obj["spec"])

    def prepare_update(self, obj: Object, old: Object, call: Call) -> None:
        facts.drop_what_no_longer_applies(obj, old)
        facts.drop_internal_policy_of_external_name(obj["spec"])

    def validate(self, obj: Object) -> Problems:
        return validation.check_service(obj)

    def validate_update(self, obj: Object, old: Object) -> Problems:
        return [*under("spec", validation.check_spec_change(obj["spec"], old["spec"])), *self.validate(obj)]

    def warnings(self, obj: Object, old: Object | None) -> Iterable[str]:
        return validation.service_warnings(obj)

    async def begin(self, attempt: Attempt) -> Finish:
        assert attempt.new is not None
        # An IPAddress cannot refer to a Service without a proper name, and that write is bound to be refused.
        is_doomed = self.context.config.read_only or not attempt.name or bool(names.path_segment(attempt.name))
        old = attempt.old["spec"] if attempt.old else {}
        reserved = await self._allocator.reserve(attempt.new, old, dry_run=attempt.call.dry_run or is_doomed)

        async def finish(stored: bool | None) -> None:
            # An update that lifts the last finalizer removes the Service, and leaves `new` empty.
            if stored is False or attempt.new is None:
                await self._allocator.release(reserved)

        return finish

    async def committed(self, call: Call, new: Object | None, old: Object | None) -> None:
        if old is None:
            return
        if new is None:
            with suppress(ApiError):
                await self.context.client.delete("endpoints", old["metadata"]["name"], call.namespace)
        await self._allocator.release_given_up(new, old)


STRATEGY = Services
