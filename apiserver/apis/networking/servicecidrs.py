"""ServiceCIDRs: the ranges that Service addresses come from."""

from apiserver.attributes import Attributes
from apiserver.catalog.resources import Resource
from apiserver.context import Context
from apiserver.meta import Object
from apiserver.meta.addresses import canonical_cidr, family, parse_cidr
from apiserver.meta.checks import each, fields, required
from apiserver.meta.problems import Problems, invalid, under
from apiserver.registry.backend import Backend
from apiserver.registry.strategy import Strategy
from apiserver.registry.tables import AGE, NAME, Column, Table
from apiserver.registry.validation import Validation


def _one_a_family(cidrs: list[str]) -> Problems:
    if len(cidrs) > 2:
        yield invalid("", cidrs, "may hold at most 2 values")
        return
    yield from each(canonical_cidr)(cidrs)
    if [family(parse_cidr(text)) for text in cidrs] in (["IPv4"] * 2, ["IPv6"] * 2):
        yield invalid("", cidrs, "may hold only one range of each IP family")


def _only_gains_a_family(cidrs: list[str], old: list[str]) -> Problems:
    if len(cidrs) != len(old) and (len(old), len(cidrs)) != (1, 2):
        return [invalid("", cidrs, "field is immutable")]
    changed = [invalid(f"[{i}]", cidrs[i], "field is immutable") for i, text in enumerate(old) if cidrs[i] != text]
    return changed or _one_a_family(cidrs)


_SERVICE_CIDR = fields(spec=fields(cidrs=required(_one_a_family)))


def _validate_update(obj: Object, old: Object) -> Problems:
    return under("spec.cidrs", _only_gains_a_family(obj["spec"].get("cidrs", []), old["spec"].get("cidrs", [])))


class ServiceCIDRs(Strategy):
    keeps_status_on_create = True
    table = Table(NAME, Column("CIDRs", lambda obj, _: ",".join(obj["spec"].get("cidrs", ()))), AGE)
    validation = Validation(_SERVICE_CIDR, _validate_update)

    def __init__(self, resource: Resource, context: Context, backend: Backend) -> None:
        super().__init__(resource, context, backend)
        self.lets_writers_own_status = not context.release.has("ServiceCIDRStatusFieldWiping")

    def prepare_create(self, obj: Object, attributes: Attributes) -> None:
        if self.context.release.has("ServiceCIDRStatusFieldWiping"):
            obj["status"] = {}


STRATEGY = ServiceCIDRs
